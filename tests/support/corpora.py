"""Outside test data, kept beside the repository.

Where a corpus is absent, the tests that need it skip. If `CI` is set, they fail.
"""

import csv
import os
import warnings
from pathlib import Path

import pytest

CORPORA = Path(__file__).resolve().parents[3] / "shared" / "corpora"


def has_corpus(name):
    """Return whether the corpus is there. If it is not, warn or, in CI, fail."""
    if any((CORPORA / name).glob("*")):
        return True
    if os.environ.get("CI"):
        pytest.fail(_absence(name), pytrace=False)
    warnings.warn(_absence(name), stacklevel=1)
    return False


def corpus(name):
    """Return the folder of a corpus, or else end the test."""
    if not has_corpus(name):
        pytest.skip(_absence(name))
    return CORPORA / name


def expected_outcomes(name, kind):
    """Return `(path, expected)` parameters for the files of one kind in a corpus's EXPECTED.tsv."""
    if not has_corpus(name):
        return [pytest.param(None, None, marks=pytest.mark.skip(reason=_absence(name)))]
    table = CORPORA / name / "EXPECTED.tsv"
    rows = csv.DictReader(table.read_text(encoding="utf-8").splitlines(), delimiter="\t")
    cases = [
        pytest.param(table.parent / row["file"], row["expected"], id=row["file"])
        for row in rows
        if row["kind"] == kind
    ]
    assert cases, f"{table} lists no {kind}"
    return cases


def _absence(name):
    return f"the {name} corpus is not at ../shared/corpora"
