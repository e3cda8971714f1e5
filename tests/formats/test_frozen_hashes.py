"""The hashes of MERGE, UPDATE and DELETE do not move while `HASH_VERSION` stays."""

from invaract_dagster.spark import enforce
from tests.released.frozen_hashes import assert_frozen
from tests.support.format_tables import DELTA, ICEBERG, ICEBERG_DELTAS, on
from tests.support.spark import refused
from tests.support.writes import ORDERS, contract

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
    # The wrong format has each statement refused, so that none has to run.
    terms = contract([{**ORDERS, "optional": True}], location=table.location, format="csv")
    for name, statement in STATEMENTS.items():
        with enforce(table.spark, terms, compute_fingerprint=True):
            write = refused(lambda statement=statement: table.run(statement)).write
        assert_frozen(f"{table.kind}: {name}", write.fingerprints)
