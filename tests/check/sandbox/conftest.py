import tempfile

import pytest

from tests.support.sandboxes import files_in


@pytest.fixture
def canary(tmp_path, monkeypatch):
    """A real file outside the temporary folder. The test fails if its folder changes."""
    for name in ("real", "temporary"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    (file := tmp_path / "real" / "canary").write_text("real data")
    yield file
    assert files_in(file.parent) == {file: b"real data"}
