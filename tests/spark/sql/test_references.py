import pytest

from invaract_dagster.spark.sql.references import SqlReferences


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("select o.id from a.b.c o, d.e join f on o.x = f.y", "read a.b.c, read d.e, read f"),
        (
            "SELECT * FROM (a.b JOIN c.d USING (id)), (SELECT x, y FROM e)",
            "read a.b, read c.d, read e",
        ),
        ("SELECT extract(year FROM t.day), x IS DISTINCT FROM t.a.b FROM t", "read t"),
        ("SELECT * FROM t LATERAL VIEW explode(t.a) e AS k, v GROUP BY k, v", "read t"),
        ("SELECT * FROM range(3), VALUES (1), (2) -- FROM a.b\n WHERE s = 'FROM c.d'", ""),
        (
            "WITH x AS (TABLE a.b) INSERT INTO TABLE c.d (id, n) SELECT * FROM x",
            "read a.b, change c.d",
        ),
        ("INSERT OVERWRITE a.b PARTITION (d) SELECT 1, d FROM history", "change a.b, read history"),
        (
            "MERGE INTO a.b t USING c.d s ON t.id = s.id WHEN MATCHED THEN UPDATE SET x = 1, y = 2",
            "change rows a.b, read c.d",
        ),
        ("DELETE FROM a.b WHERE id IN (SELECT id FROM c)", "change rows a.b, read c"),
        ("UPDATE a.b SET x = 1; OPTIMIZE c.d", "change rows a.b, change rows c.d"),
        ("CREATE TABLE IF NOT EXISTS a.`b c` LIKE d.e", "create a.b c, read d.e"),
        ("CREATE OR REPLACE TEMP VIEW v AS SELECT * FROM a.b WHERE x LIKE y", "read a.b"),
        ("DROP TABLE IF EXISTS a.b; ALTER TABLE c RENAME TO d", "change a.b, change c, create d"),
        ("WITH t AS (SELECT * FROM t), u AS (TABLE t) SELECT * FROM t, u", "read t"),
        ("WITH c (id, n) AS (SELECT * FROM a.b) SELECT * FROM c", "read a.b"),
        ("WITH RECURSIVE c AS (TABLE t UNION ALL SELECT * FROM c) TABLE c", "read t"),
        ("SELECT stream s, max(update) u, x AS view FROM a.b; UPDATE c", "read a.b, change rows c"),
        (
            "FROM t INSERT INTO a.b SELECT clone INSERT INTO c SELECT 1",
            "read t, change a.b, change c",
        ),
        ("SELECT * FROM IDENTIFIER(:db || '.t') JOIN IDENTIFIER(:unknown)", "read a.b.t"),
        ("SELECT * FROM IDENTIFIER('') JOIN IDENTIFIER(", ""),
        ("DESCRIBE HISTORY a.b.c", "change a.b.c"),
        ("DESC NAMESPACE EXTENDED a.b", "namespace a.b"),
        ("SHOW TABLE EXTENDED IN a.b LIKE '*'", "namespace a.b"),
        ("CREATE SCHEMA IF NOT EXISTS a.b; SHOW TABLES IN c.d", "new namespace a.b, namespace c.d"),
    ],
)
def test_a_name_has_the_role_of_its_place_in_the_statement(sql, expected):
    found = [name for name in SqlReferences(sql, {"db": "a.b"}).names() if name.role != "other"]
    assert ", ".join(f"{name.role} {'.'.join(name.parts)}" for name in found) == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("CREATE TEMP VIEW v USING org.apache.spark.sql.jdbc", ["org.apache.spark.sql.jdbc"]),
        ("create table t using `kafka` as select * from a join b using (id)", ["kafka"]),
        ("INSERT OVERWRITE DIRECTORY '/x' USING csv SELECT 1", ["csv"]),
        ("MERGE INTO t USING jdbc ON true WHEN NOT MATCHED THEN INSERT *", []),
    ],
)
def test_the_data_sources_of_a_statement(sql, expected):
    assert list(SqlReferences(sql).providers()) == expected
