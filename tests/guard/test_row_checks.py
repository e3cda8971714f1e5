"""An engine that cannot show its rows, as Beam cannot, under `runtime_data_quality`."""

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.guard import Guard
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.verify import VerificationOptions
from tests.support.writes import contract, observed, submit, types_of

SETTINGS = GuardSettings(VerificationOptions(runtime_data_quality=True))


def declaring(**keys):
    return contract(schema={"fields": [{"name": "id", "type": "long", **keys}]})


def test_it_is_refused_if_something_is_left_to_check():
    with Guard([declaring(nullable=False)], SETTINGS), pytest.raises(ContractViolationError) as it:
        submit([observed()])
    assert types_of(it.value.report) == ["UNSUPPORTED_CONTRACT_FEATURE"]
    assert "outside Spark" in str(it.value)


@pytest.mark.parametrize(
    ("keys", "facts"), [({}, {}), ({"nullable": False}, {"operation": "delete"})]
)
def test_it_passes_if_nothing_is(keys, facts):
    with Guard([declaring(**keys)], SETTINGS) as guard:
        submit([observed(**facts)])
    assert [each.passed for each in guard.reports] == [True]
