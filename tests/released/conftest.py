import json
from pathlib import Path

import pytest

from tests.released.folders import RELEASES


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def released(request, monkeypatch):
    """Enter the folder of each release in turn, and read its JSON files by name."""
    monkeypatch.chdir(request.param)
    return lambda name: json.loads(Path(f"{name}.json").read_text())
