"""The update and delete rules, and not-null fields, hold for each clause of a MERGE."""

from tests.support.format_tables import DELTA, ICEBERG, ICEBERG_DELTAS, any_spark, on

PLANS = (DELTA, ICEBERG, ICEBERG_DELTAS)
MERGE = "MERGE INTO {t} t USING orders s ON t.id = s.id "
CUST_IS_NOT_NULL = {"fields": [{"name": "cust", "type": "string", "nullable": False}]}
NO_FULL_DELETE = {"type": "forbid_unconditional_delete"}


def may_update(*columns):
    return {"type": "allowed_update_columns", "columns": list(columns)}


@on(*PLANS)
def test_an_update_clause_assigns_only_allowed_columns(table):
    table.create()
    for clause in (
        "WHEN MATCHED THEN UPDATE SET *",
        "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET cust = 'gone'",
    ):
        found = table.blocked(MERGE + clause, rules=[may_update("id")])
        assert found == ["RULE_DISALLOWED_UPDATE_COLUMN"]
    moved = MERGE + "WHEN MATCHED THEN UPDATE SET id = s.id + 1"
    assert table.blocked(moved, rules=[may_update("cust")]) == ["RULE_DISALLOWED_UPDATE_COLUMN"]
    upsert = """MERGE INTO {t} t USING (SELECT int(id) id, cust FROM orders) s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
    table.assert_passes(upsert, rules=[may_update("cust"), NO_FULL_DELETE])


@on(*PLANS)
def test_a_delete_clause_needs_a_condition_or_a_match(table):
    table.create()
    for merge in (
        MERGE + "WHEN NOT MATCHED BY SOURCE THEN DELETE",
        "MERGE INTO {t} t USING orders s ON 1 = 1 WHEN MATCHED THEN DELETE",
    ):
        assert table.blocked(merge, rules=[NO_FULL_DELETE]) == ["RULE_UNCONDITIONAL_DELETE"]
    merge = MERGE + "WHEN MATCHED THEN DELETE WHEN NOT MATCHED BY SOURCE AND t.id > 5 THEN DELETE"
    table.assert_passes(merge, rules=[NO_FULL_DELETE])


@on(*PLANS)
def test_no_clause_may_leave_a_not_null_column_null(table):
    table.create()
    inserts = "WHEN NOT MATCHED THEN INSERT "
    merges = [
        f"WHEN MATCHED THEN UPDATE SET cust = NULL {inserts} *",
        f"WHEN MATCHED THEN UPDATE SET * {inserts} (id, cust) VALUES (s.id, NULL)",
        f"WHEN MATCHED THEN UPDATE SET * {inserts} (id) VALUES (s.id)",
    ]
    for clauses in merges:
        found = table.blocked(MERGE + clauses, schema=CUST_IS_NOT_NULL)
        assert found == ["OUTPUT_FIELD_NULLABILITY_MISMATCH"]


@any_spark
@on(*PLANS)
def test_a_slowly_changing_dimension_and_a_soft_delete_pass(table):
    table.create().run("ALTER TABLE {t} ADD COLUMNS (ended date, tags struct<a: int>)")
    merge = """MERGE INTO {t} t USING (
            SELECT id key, * FROM orders UNION ALL SELECT NULL key, * FROM orders WHERE id = 1
        ) s ON t.id = s.key AND t.ended IS NULL
        WHEN MATCHED AND t.cust <> s.cust THEN UPDATE SET ended = current_date()
        WHEN NOT MATCHED THEN INSERT (id, cust, ended, tags) VALUES (s.id, s.cust, NULL, NULL)
        WHEN NOT MATCHED BY SOURCE THEN UPDATE SET ended = current_date()"""
    table.assert_passes(merge, rules=[may_update("ended"), NO_FULL_DELETE], schema=CUST_IS_NOT_NULL)
