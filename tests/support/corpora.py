"""Outside test data, kept beside the repository. Tests that need it skip where it is absent."""

import csv
from pathlib import Path

import pytest

CORPORA = Path(__file__).resolve().parents[3] / "shared" / "corpora"


def corpus(name):
    """The folder of that corpus, or a skip."""
    if not (CORPORA / name).is_dir():
        pytest.skip(f"the {name} corpus is not at ../shared/corpora")
    return CORPORA / name


def expected_outcomes(name, kind):
    """`(path, expected)` parameters for the files of one kind in a corpus's EXPECTED.tsv."""
    table = CORPORA / name / "EXPECTED.tsv"
    if not table.is_file():
        skip = pytest.mark.skip(reason=f"the {name} corpus is not at ../shared/corpora")
        return [pytest.param(None, None, marks=skip)]
    rows = csv.DictReader(table.read_text(encoding="utf-8").splitlines(), delimiter="\t")
    return [
        pytest.param(table.parent / row["file"], row["expected"], id=row["file"])
        for row in rows
        if row["kind"] == kind
    ]
