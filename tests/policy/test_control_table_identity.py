import pytest

from invaract_dagster.lint import lint_contracts
from invaract_dagster.policy import parse_policy
from tests.support.lint import contract, dataset


def levels(policy_type, location, role, registered="ctl.marks", **keys):
    document = {
        "version": "1",
        "policies": [{"id": "p", "type": policy_type, "scope": "inputs", **keys}],
        "controlTables": [{"location": registered, "owner": "platform"}],
    }
    result = lint_contracts(
        [contract("job", reads=dataset(location, role))], parse_policy(document)
    )
    return [each.level for each in result.findings if each.check == "policy/p"]


@pytest.mark.parametrize(
    ("registered", "location", "as_control", "as_data"),
    [
        ("ctl.marks", "CTL.`Marks`", [], ["FAIL"]),
        ("ctl.marks_*", "ctl.marks_eu", [], ["FAIL"]),
        ("ctl.marks", "ctl/marks", ["WARN"], ["WARN"]),
        ("ctl/marks", "ctl.marks", ["WARN"], ["WARN"]),
        ("ctl.marks", "ctl.*", ["FAIL"], ["WARN"]),
        ("ctl/marks", "ctl/Marks", ["FAIL"], []),
    ],
)
def test_a_control_table_is_known_in_any_spelling(registered, location, as_control, as_data):
    assert levels("require_control_registration", location, "CONTROL", registered) == as_control
    assert levels("require_registered_control_type", location, "SOURCE", registered) == as_data


@pytest.mark.parametrize(
    ("location", "found"),
    [("`MAIN`.gold.orders", []), ("main/gold/orders", []), ("mainly.gold", ["FAIL"])],
)
def test_a_listed_catalog_is_known_in_any_spelling(location, found):
    assert levels("require_absolute_location", location, "SOURCE", catalogs=["main"]) == found
