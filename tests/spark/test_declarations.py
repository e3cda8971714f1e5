"""Catalogs, partitions, CSV options, references and rules, on real writes."""

import pytest

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.policy import parse_policy
from invaract_dagster.spark import enforce
from tests.support.spark import judged, refused
from tests.support.writes import CAL, ORDERS, contract, types_of


def outcome(lake, against, write, **options):
    with enforce(lake.spark, against, mode="warn", **options) as guard:
        write()
    (report,) = guard.reports
    return types_of(report)


IDENTITY = {
    "technology": "In-Memory",
    "catalogName": "spark_catalog",
    "namespace": ["default"],
    "table": "Registered",
}


@pytest.mark.parametrize(
    ("declared", "violations"),
    [
        (IDENTITY, 0),
        ({"technology": "iceberg"}, 1),
        ({"catalogName": "main", "namespace": ["gold"], "table": "other"}, 3),
        ({"required": False, "table": "other"}, 0),
    ],
)
def test_the_catalog_of_an_output(lake, declared, violations):
    against = contract(location="registered", catalog={"required": True, **declared})
    found = outcome(
        lake, against, lambda: lake.orders.write.saveAsTable("registered", mode="overwrite")
    )
    assert found == ["OUTPUT_CATALOG_MISMATCH"] * violations


def test_a_bare_path_is_no_catalog_table(lake, out):
    required = {"catalog": {"required": True}}
    against = contract([{**ORDERS, **required}], **required)
    assert outcome(lake, against, lambda: lake.orders.write.parquet(out)) == [
        "MISSING_INPUT_CATALOG_REGISTRATION",
        "MISSING_OUTPUT_CATALOG_REGISTRATION",
    ]


@pytest.mark.parametrize(
    ("folder", "keys", "used", "declared", "conforms"),
    [
        ("", ["day", "cust"], "static", None, True),
        ("", ["DAY", "cust"], "dynamic", "dynamic", True),
        ("/day=2026-01-01", ["cust"], "static", None, True),
        ("", ["cust", "day"], "static", None, False),
        ("", ["day"], "static", None, False),
        ("", [], "static", "dynamic", False),
        ("", ["day", "cust"], "dynamic", None, False),
        ("", ["day", "cust"], "static", "dynamic", False),
    ],
)
def test_partition_keys_and_overwrite_mode(lake, out, folder, keys, used, declared, conforms):
    fields = [
        {"name": "id", "type": "long"},
        {"name": "cust", "type": "string", "partitioned": True},
        {"name": "day", "type": "date", "partitioned": True, "partitionKeyPosition": 1},
    ]
    against = contract(schema={"fields": fields}, partitionOverwriteMode=declared)
    writer = lake.orders.write.option("partitionOverwriteMode", used).partitionBy(*keys)
    found = outcome(lake, against, lambda: writer.parquet(out + folder, "overwrite"))
    assert found == ([] if conforms else ["OUTPUT_PARTITIONING_MISMATCH"])


@pytest.mark.parametrize(
    ("declared", "used", "mismatches"),
    [
        ({"delimiter": "\t", "encoding": "utf8"}, {"sep": "\\t"}, 0),
        ({"sep": ";", "header": True}, {"delimiter": ";", "HEADER": "TRUE"}, 0),
        ({"header": False, "quote": '"', "nullValue": "", "dateFormat": "yyyy-MM-dd"}, {}, 0),
        ({"header": True, "delimiter": "|"}, {}, 2),
        ({"encoding": "UTF-8"}, {"encoding": "ISO-8859-1"}, 1),
    ],
)
def test_csv_options_are_compared_by_meaning(lake, out, tmp_path, declared, used, mismatches):
    csv = {"format": "csv", "csv": declared}
    found = outcome(lake, contract(**csv), lambda: lake.orders.write.options(**used).csv(out))
    assert found == ["OUTPUT_CSV_OPTIONS_MISMATCH"] * mismatches

    reading = contract([{"name": "in", "location": out, **csv}])
    report = judged(lambda: lake.spark.read.options(**used).csv(out), reading)
    assert types_of(report) == ["INPUT_CSV_OPTIONS_MISMATCH"] * mismatches


def test_references_are_resolved_from_a_mapping_a_file_or_the_session(lake, out, tmp_path):
    against = contract([{**ORDERS, "location": "ref://raw"}], location="ref://gold")
    places = {"raw": "lake/orders", "gold": out}
    file = tmp_path / "prod.properties"
    file.write_text(f"raw = lake/orders\ngold={out}\n")

    def write():
        lake.orders.write.parquet(out, "overwrite")

    assert outcome(lake, against, write, locations=places) == []
    assert outcome(lake, against, write, locations=file) == []
    lake.spark.conf.set("spark.invaract.locationMap", str(file))
    try:
        assert outcome(lake, against, write) == []
    finally:
        lake.spark.conf.unset("spark.invaract.locationMap")
    with pytest.raises(ConfigurationError, match=r"ref://gold\. Did you mean 'golds'"):
        enforce(lake.spark, against, locations={"raw": "a", "golds": "b"})


JOIN = "SELECT id FROM orders o JOIN cal c ON "
RULES = [
    ("required_group_by cust day", "SELECT cust FROM orders GROUP BY day, cust, id", True),
    ("required_group_by cust day", "SELECT DISTINCT cust, day FROM orders", True),
    ("required_group_by day", "SELECT count(*) n FROM orders GROUP BY year(day)", True),
    ("required_group_by cust day", "SELECT cust FROM orders GROUP BY ROLLUP (cust, day)", True),
    ("required_group_by cust day", "SELECT cust FROM orders GROUP BY cust", False),
    ("required_group_by cust", "SELECT cust FROM orders", False),
    ("forbid_cross_join", JOIN + "o.day > c.day", True),
    ("forbid_cross_join", "SELECT id FROM orders", True),
    ("forbid_cross_join", "SELECT id FROM orders o CROSS JOIN cal c ON o.day = c.day", False),
    ("forbid_cross_join", "SELECT id FROM orders o, cal c WHERE o.day = c.day", False),
    ("forbid_cross_join", "SELECT 1 a WHERE EXISTS (SELECT 1 FROM orders, cal)", False),
    ("required_join_columns day id", JOIN + "o.day <=> c.day AND o.id = c.batch", True),
    ("required_join_columns batch", JOIN + "NOT (o.id != c.batch OR o.amt > 1)", True),
    ("required_join_columns day", "SELECT id FROM orders JOIN cal USING (day)", True),
    ("required_join_columns day id", JOIN + "o.day = c.day", False),
    ("required_join_columns day", JOIN + "o.day = c.day OR o.id = c.batch", False),
    ("required_join_columns day", JOIN + "o.day >= c.day", False),
    ("required_join_columns id", JOIN + "o.id = o.id", False),
    ("required_join_columns cust", JOIN + "o.cust = CAST(c.batch AS string)", False),
    ("required_filter_columns day id", "SELECT id FROM orders WHERE day IS NULL OR id > 1", True),
    ("required_filter_columns day id", "SELECT id FROM orders WHERE id > 1", False),
    ("required_filter_columns day", JOIN + "o.day = c.day", False),
    ("merge_condition id", "SELECT id FROM orders", True),
    ("allowed_update_columns cust", "SELECT id FROM orders", True),
    ("forbid_unconditional_delete", "SELECT id FROM orders", True),
]
VIOLATIONS = {
    "required_group_by": "RULE_REQUIRED_GROUP_BY_VIOLATION",
    "forbid_cross_join": "RULE_CROSS_JOIN_VIOLATION",
    "required_join_columns": "RULE_REQUIRED_JOIN_COLUMNS_VIOLATION",
    "required_filter_columns": "RULE_REQUIRED_FILTER_COLUMNS_VIOLATION",
}


@pytest.mark.parametrize(("rule", "query", "conforms"), RULES)
def test_rules(lake, rule, query, conforms):
    name, *columns = rule.split()
    against = contract([], rules=[{"type": name, **({"columns": columns} if columns else {})}])
    report = judged(lambda: lake.sql(query), against)
    assert types_of(report) == ([] if conforms else [VIOLATIONS[name]])


def test_a_rule_sees_through_a_checkpoint(lake):
    against = contract([ORDERS, CAL], rules=[{"type": "forbid_cross_join"}])
    report = judged(lambda: lake.orders.crossJoin(lake.cal).localCheckpoint().select("id"), against)
    assert types_of(report) == ["RULE_CROSS_JOIN_VIOLATION"]


def test_emptying_a_whole_table_is_an_unconditional_delete(lake):
    lake.orders.write.partitionBy("cust").saveAsTable("emptied")
    rules = [{"type": "forbid_unconditional_delete"}]
    with enforce(lake.spark, contract(location="emptied", saveMode="overwrite", rules=rules)):
        for statement in ("TRUNCATE TABLE emptied", "DROP TABLE emptied"):
            report = refused(lambda statement=statement: lake.sql(statement))
            assert types_of(report) == ["RULE_UNCONDITIONAL_DELETE"]
        lake.sql("TRUNCATE TABLE emptied PARTITION (cust = 'ann')")
    assert lake.spark.table("emptied").count() == 1


def test_a_rule_that_a_policy_injects_blocks_even_in_warn_mode(lake, out):
    policy = parse_policy("{version: '1', inject: {rules: [{type: forbid_cross_join}]}}")
    crossed = lake.orders.crossJoin(lake.cal).select("id")
    with enforce(lake.spark, contract(), org_policy=policy, mode="warn"):
        assert types_of(refused(lambda: crossed.write.parquet(out))) == [
            "RULE_CROSS_JOIN_VIOLATION"
        ]


def test_a_policy_set_on_the_session_applies_too(lake, out, tmp_path):
    file = tmp_path / "policy.yaml"
    file.write_text("{version: '1', policies: [{id: typed, type: require_dataset_type}]}")
    lake.spark.conf.set("spark.invaract.orgPolicy", str(file))
    try:
        with enforce(lake.spark, contract(), mode="warn"):
            report = refused(lambda: lake.orders.write.parquet(out))
    finally:
        lake.spark.conf.unset("spark.invaract.orgPolicy")
    assert types_of(report) == ["ORG_POLICY_VIOLATION"]
