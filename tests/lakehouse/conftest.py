from tests.formats.conftest import lakehouse, pytest_itemcollected  # noqa: F401
