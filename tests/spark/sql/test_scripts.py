"""What the tokens of a statement or a script show. No JVM is needed."""

import pytest

from invaract_dagster.spark.sql import scripts
from invaract_dagster.spark.sql.statement import SqlStatement


def found_in(sql, find):
    script = SqlStatement(sql)
    texts = [script, *scripts.possible_pieces(script)]
    return [".".join(name) for text in texts for name in find(text)]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("BEGIN call/**/ice.`a.b`.p ('t'); END", ["ice.a.b.p"]),
        ("BEGIN INSERT INTO t VALUES ('call me(maybe)'); END -- CALL p()", []),
        ("BEGIN EXECUTE IMMEDIATE 'EXPLAIN ' || 'CALL\\np(\\'t\\')'; END", ["p"]),
        ("""BEGIN EXECUTE IMMEDIATE "SET a = '" || x || "'; CALL p()"; END""", ["p"]),
    ],
)
def test_a_string_holds_a_call_only_in_a_script_that_can_run_it(sql, expected):
    assert found_in(sql, scripts.called_procedures) == expected


@pytest.mark.parametrize(
    ("target", "expected"),
    [("a.b t", "a.b"), ("a.b ", "a.b"), ("a.b", ""), ("a. ", ""), ("t_${day} t", "")],
)
def test_a_name_that_may_go_on_is_no_known_target(target, expected):
    sql = f"EXECUTE IMMEDIATE 'MERGE ' || 'WITH SCHEMA EVOLUTION INTO {target}' || rest"
    assert found_in(sql, scripts.evolving_tables) == [expected]


@pytest.mark.parametrize(
    ("value", "is_hidden"),
    [("'CALL p(' || x", False), ("'CALL ' || x", True), ("'/* '", True), ("(SELECT x)", True)],
)
def test_a_text_must_show_which_procedure_it_calls(value, is_hidden):
    script = SqlStatement(f"BEGIN DECLARE s = {value}; EXECUTE IMMEDIATE s; END")
    starts = scripts.possible_starts(script, lambda _: None)
    assert list(map(scripts.hides_statement, starts)) == [is_hidden]


def test_comments_and_strings_hold_no_keywords():
    assert SqlStatement("/* /* */ */ show /**/ table extended LIKE '*'").lists_tables()
    assert SqlStatement("BEGIN DECLARE EXIT /**/ HANDLER FOR x SELECT 1; END").handles_errors()
    assert not SqlStatement("INSERT INTO t VALUES ('exit handler')").handles_errors()
    assert SqlStatement("-- a\nINSERT INTO t TABLE s").is_one_write()
    assert not SqlStatement("merge : BEGIN INSERT INTO t TABLE s; END").is_one_write()
