"""The hashes of MERGE, UPDATE and DELETE do not move while `HASH_VERSION` stays."""

from tests.released.frozen_hashes import assert_frozen
from tests.support.format_tables import DELTA, ICEBERG, ICEBERG_DELTAS, on

STATEMENTS = {
    "upsert": """MERGE INTO {t} t USING orders s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
    "merge with every clause": """MERGE INTO {t} t USING orders s ON t.id = s.id
        WHEN MATCHED AND s.id > 90 THEN DELETE WHEN MATCHED THEN UPDATE SET cust = upper(s.cust)
        WHEN NOT MATCHED AND s.id > 1 THEN INSERT (id, cust) VALUES (s.id, 'new')
        WHEN NOT MATCHED BY SOURCE THEN UPDATE SET cust = 'gone'""",
    "update": "UPDATE {t} SET cust = concat(cust, 'a') WHERE id > 90",
    "delete": "DELETE FROM {t} WHERE id % 100 = 90",
}


@on(DELTA, ICEBERG, ICEBERG_DELTAS)
def test_each_change_to_rows_keeps_its_hashes(table):
    table.create()
    for name, statement in STATEMENTS.items():
        write = table.unrun_report(statement, compute_fingerprint=True).write
        assert_frozen(f"{table.kind}: {name}", write.fingerprints)
