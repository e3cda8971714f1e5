"""Each violation type has an aspect, and can be found where it is raised."""

import pickle
import re
from pathlib import Path

import pytest

import invaract_dagster
from invaract_dagster.verify import ViolationType
from invaract_dagster.verify.findings import Aspect


@pytest.mark.parametrize("kind", ViolationType)
def test_the_aspect_agrees_with_the_name(kind):
    by_name = Aspect.INPUTS if "INPUT" in kind.name else Aspect.OUTPUT
    assert kind.aspect is (Aspect.ROLES if kind.name.startswith("ROLE_") else by_name)
    assert pickle.loads(pickle.dumps(kind)) is ViolationType(kind.name) is kind


def test_every_type_is_spelled_out_in_the_source():
    files = Path(invaract_dagster.__file__).parent.rglob("*.py")
    source = "".join(file.read_text() for file in files)
    assert set(re.findall(r"ViolationType\.([A-Z_]+)", source)) == set(ViolationType.__members__)
