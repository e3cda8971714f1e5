"""Mode `append` in formats that replace rows by their key, which needs no session to describe."""

from invaract_dagster.spark.upserts import with_effect_of_append
from invaract_dagster.verify import verify
from tests.support.writes import cases, contract, observed, result_of, with_target

OPERATION, KEY = "hoodie.datasource.write.operation", "hoodie.datasource.write.recordkey.field"
MISMATCH = "OUTPUT_SAVE_MODE_MISMATCH"


def appended(options, table_format="hudi", settings=()):
    write = with_target(observed(save_mode="append"), format=table_format)
    return with_effect_of_append(write, options, dict(settings))


@cases(
    ("write", "result"),
    {
        "a record key": (appended({KEY: "id"}), MISMATCH),
        "upsert": (appended({OPERATION: "UPSERT"}), MISMATCH),
        "delete": (appended({OPERATION: "delete"}), MISMATCH),
        "insert_overwrite": (appended({OPERATION: "insert_overwrite"}), MISMATCH),
        "insert_overwrite_table": (appended({OPERATION: "insert_overwrite_table"}), MISMATCH),
        "insert": (appended({KEY: "id", OPERATION: "insert"}), "passes"),
        "dropped duplicates": (
            appended({KEY: "id", "hoodie.datasource.write.insert.drop.duplicates": "true"}),
            "passes",
        ),
        "no option": (appended({}), "unproven"),
        "a setting": (appended({KEY: "id"}, settings={OPERATION: "insert"}), "unproven"),
        "Cassandra": (appended({}, "org.apache.spark.sql.cassandra"), "unproven"),
        "Parquet": (appended({OPERATION: "upsert"}, "parquet"), "passes"),
    },
)
def test_an_append_is_held_to_what_it_does(write, result):
    assert result_of(verify(contract(saveMode="append"), write)) == result


def test_an_upsert_is_a_merge_on_its_record_key():
    declared = contract(rules=[{"type": "merge_condition", "columns": ["id"]}])
    assert result_of(verify(declared, appended({KEY: "id, day"}))) == "passes"
    assert result_of(verify(declared, appended({KEY: "day"}))) == "RULE_MERGE_CONDITION_VIOLATION"
