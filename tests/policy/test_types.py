from datetime import date

import pytest

from invaract_dagster.policy import parse_policy
from invaract_dagster.policy.built_in import POLICY_TYPES
from tests.support.policy import contract, policy

TODAY = date(2030, 6, 1)
REGISTER = """controlTables:
  - {location: "s3a://lake/ctl/", owner: ops, requiredFields: [day], reviewBy: 2030-06-01}
  - {location: ctl/old, owner: ops, requiredFields: [day], reviewBy: 2030-05-31}
"""


def field(name="a", type="int", more=""):
    return f"fields: [{{name: {name}, type: '{type}', {more}}}]"


def nested(more):
    return field(type="struct", more=f"properties: [{{type: int, {more}}}]")


def control(location, name="day"):
    return f"type: CONTROL, location: '{location}', {field(name)}"


def typed(wanted, good, bad):
    return f"require_field, name: a, fieldType: '{wanted}'", field(type=good), field(type=bad)


HIVE = "catalog: {required: true, technology: hive}"
SNAKE = "field_naming_convention, pattern: '[a-z_]+'"
PII = nested("name: b, sensitivityTags: [PII]")
DATASET_CASES = [
    ("require_catalog", HIVE, ""),
    ("require_catalog", HIVE, "catalog: {required: false}"),
    ("require_catalog, technology: hive", HIVE, HIVE.replace("hive", "Hive")),
    ("require_field, name: a", field(), field("A")),
    ("require_field, name: b", field("b"), nested("name: b")),
    typed("BIGINT", "long", "int"),
    typed("decimal", "decimal(9,2)", "double"),
    typed("decimal(9, 2)", "numeric(9,2)", "decimal"),
    typed("array<string>", "ARRAY<varchar(3)>", "array"),
    ("require_field, name: a, fieldType: 'struct<b:int>'", nested("name: b"), nested("name: c")),
    (SNAKE, field("a_b"), field("a_b1")),
    (SNAKE, nested("name: b"), nested("name: B")),
    (SNAKE, field(type="array<struct<b:int>>"), field(type="array<struct<B:int>>")),
    (r"field_naming_convention, pattern: '\p{Lower}[\p{Alnum}_]*\z'", field("aB"), field("Ab")),
    (r"field_naming_convention, pattern: '\w+'", field("e"), field("é")),
    ("require_format, formats: Delta", "format: DELTA", ""),
    ("require_format, formats: [delta, orc]", "format: orc", "format: csv"),
    ("require_dataset_description", "description: Orders", "description: ' '"),
    ("require_dataset_type", "type: CONTROL", ""),
    ("require_dataset_type, types: data_asset", "type: DATA_ASSET", "type: CONTROL"),
    ("require_absolute_location", "location: 's3://lake/a'", ""),
    ("require_absolute_location", r"location: 'C:\lake'", "location: ./lake"),
    ("require_absolute_location", "location: 'file:/lake'", "location: 'file:lake'"),
    ("require_absolute_location", "location: 'ref://orders'", "location: orders"),
    ("require_absolute_location, catalogs: main", "location: main/a/b", "location: mainly/a"),
    ("require_absolute_location, catalogs: [main]", "location: main.a.b", "location: a.b"),
    ("forbid_control_sensitivity_tags", PII, f"type: CONTROL, {PII}"),
    ("forbid_control_sensitivity_tags, tags: pii", "type: CONTROL", f"type: CONTROL, {PII}"),
    ("require_control_registration", control("s3://lake/ctl"), control("s3://b/ctl/old")),
    ("require_control_registration", "location: ctl/old", control("ctl/old")),
    ("require_control_registration", control("s3://lake/ctl"), control("s3://lake/ctl", "x")),
    (
        "require_control_registration, requireRegistration: false",
        control("elsewhere"),
        control("ctl/old", "x"),
    ),
    ("require_registered_control_type", control("ctl/old"), "location: ctl/old"),
    ("require_dataset_type, when: {sensitivityTag: PII}", PII.replace("PII", "pii"), PII),
]
IF_GOLD = "require_extension_if, ifKey: tier, ifValue: gold, thenKey: sla"
CONTRACT_CASES = [
    ("require_extension, key: owner", "owner: ops", "extensions: {owner: null}"),
    ("require_extension, key: v, value: 1.10", "v: 1.10", "v: 1.1"),
    ("require_extension, key: v, value: True", "v: True", "v: false"),
    (IF_GOLD, "tier: silver", "tier: gold"),
    (f"{IF_GOLD}, thenValue: 4", "tier: gold\nsla: 4", "tier: gold\nsla: 5"),
]


def test_every_type_has_a_case():
    assert {case[0].split(",")[0] for case in DATASET_CASES + CONTRACT_CASES} == set(POLICY_TYPES)


@pytest.mark.parametrize(("entry", "good", "bad"), DATASET_CASES)
def test_dataset_types(entry, good, bad):
    loaded = policy(f"{entry}, scope: outputs", REGISTER)
    for each in (loaded, parse_policy(loaded.to_documents())):
        assert each.findings(contract(good), TODAY) == ()
        (finding,) = each.findings(contract(bad), TODAY)
        assert (finding.dataset, finding.key_path[:2]) == ("out", ("outputs", 0))
        assert finding.enforced


@pytest.mark.parametrize(("entry", "good", "bad"), CONTRACT_CASES)
def test_contract_types(entry, good, bad):
    for each in (policy(entry), parse_policy(policy(entry).to_documents())):
        assert each.findings(contract(root=good)) == ()
        assert [finding.dataset for finding in each.findings(contract(root=bad))] == [None]


def test_types_required_everywhere_and_narrowed_for_outputs():
    both = parse_policy("""
version: "1.0"
policies:
  - {id: typed, type: require_dataset_type, mode: Warn}
  - {id: products, type: require_dataset_type, scope: outputs, types: [DATA_ASSET]}
""")
    found = both.findings(contract("type: CONTROL, location: 'sftp://me:secret@host/a'"))
    assert [(f.policy_id, f.location, f.enforced) for f in found] == [
        ("typed", "bronze/feed", False),
        ("products", "sftp://host/a", True),
    ]
    assert found[1].message == "output 'out' must have the type DATA_ASSET, but declares 'CONTROL'"


@pytest.mark.parametrize(
    ("entry", "dataset"),
    [
        ("require_field, name: day, scope: outputs", ""),
        ("require_control_registration", "type: CONTROL, location: 's3a://lake/ctl',"),
    ],
)
def test_a_demanded_field_that_an_output_need_not_write_is_a_warning(entry, dataset):
    def findings(keys):
        return policy(entry, REGISTER).findings(contract(dataset + field("day", more=keys)), TODAY)

    (finding,) = findings("required: false")
    assert (finding.message, finding.enforced) == (
        "output 'out' need not write the field 'day'",
        False,
    )
    assert not findings("")
