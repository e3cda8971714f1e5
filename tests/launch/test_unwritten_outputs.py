"""What the launcher says of an optional output that was not written."""

import pytest

from invaract_dagster.contract import parse_contract
from invaract_dagster.guard import Guard
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.launch.jobs import GuardedRun


@pytest.mark.parametrize(("optional", "status"), [(True, 0), (False, 1)])
def test_only_an_output_that_is_not_optional_can_be_missing(optional, status, capsys):
    outputs = [
        {"name": "late", "location": "late", "optional": True},
        {"name": "orders", "location": "orders", "optional": optional},
    ]
    contract = parse_contract({"id": "job", "version": "1.0", "outputs": outputs})
    job = GuardedRun(Guard([contract], GuardSettings(), engines=()), fail_on_missing_output=True)
    assert job.conclude(0) == status
    said = capsys.readouterr().err
    assert said.count("error[MISSING_OUTPUT]") == status
    assert "0 writes verified; optional, and not written: 'late'" in said
