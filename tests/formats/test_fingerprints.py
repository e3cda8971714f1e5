"""The fingerprints of MERGE, UPDATE and DELETE."""

from invaract_dagster.writes.fingerprints import compare
from tests.support.format_tables import DELTA, ICEBERG, ICEBERG_DELTAS, on

MERGE = """MERGE INTO {t} t USING orders s ON t.id = s.id WHEN MATCHED AND s.id > 90 THEN DELETE
WHEN MATCHED THEN UPDATE SET cust = upper(s.cust) WHEN NOT MATCHED THEN INSERT *"""
UPDATE = "UPDATE {t} SET cust = 'a' WHERE id > 90"
EDITS = {
    MERGE: {("", ""): "", ("upper", "lower"): "column 'cust'", ("90", "91"): "the row selection"},
    UPDATE: {("'a'", "'b'"): "column 'cust'", ("90", "91"): "the row selection"},
    "DELETE FROM {t} WHERE id % 100 = 90": {("90", "91"): "the row selection"},
}


@on(DELTA, ICEBERG, ICEBERG_DELTAS)
def test_assigned_values_and_conditions_each_move_their_own_hash(table):
    table.create()

    def fingerprints(statement):
        return table.unrun_report(statement, compute_fingerprint=True).write.fingerprints

    for statement, edits in EDITS.items():
        before = fingerprints(statement)
        for edit, expected in edits.items():
            assert str(compare(before, fingerprints(statement.replace(*edit)))) == expected
