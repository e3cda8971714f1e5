import pytest

from tests.support.shop import Shop


@pytest.fixture
def shop(new_instance):
    with new_instance() as instance:
        yield Shop(instance)
