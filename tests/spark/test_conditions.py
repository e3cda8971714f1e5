"""Which conditions select every row, whether they come as text or as a Connect `Column`."""

import pytest

from invaract_dagster.plan.tautologies import is_always_true
from invaract_dagster.spark.condition_text import parse_condition
from tests.support.spark import spark_is_before

ALWAYS = """true; (TRUE); 1 = 1; 2 > 1; 1.5 >= -1; 'a' = 'a'; 1 <> 2; NOT false; ! (1 = 0); :all
x OR true; (x = 1 AND y = 2) OR (1 == 1); NOT (x = 1 AND false); x OR NOT x; x = x; `X` <=> x
x IS NULL OR x IS NOT NULL; x != 'a' OR x != 'b'; x < 10 OR 5 < x; x <= y OR y < x; x LIKE '%'
x IN (1, 2) OR x NOT IN (1); x = 1 OR 'full' = 'full'; 2 BETWEEN 1 AND 3; 'a' IS NOT NULL
current_date > DATE '2020-01-01' - INTERVAL 3 DAYS; CAST(1 AS boolean); length('x OR y') > 0
CASE WHEN 1 = 1 THEN true ELSE false END; x = 1 OR /* all */ true"""
SOMETIMES = """x; x = 1; false; 1 = 0; NULL; 2 > 1 AND x = 1; x = 1 OR 1 > 2; x = 'a OR true'
x = 1 OR x = 2; x <> 1 OR y <> 2; x < 5 OR x > 5; x IS NOT NULL; t.x = s.x; x BETWEEN 1 AND 2
day >= current_date() - INTERVAL 3 DAYS; date = DATE '2026-01-01'; year(day) = 2026; `end` > 1
x IN (1, 2) OR x NOT IN (1, 3); x = 1 OR 'daily' = 'full'; NOT (x OR true); x LIKE 'a%'; (a, b)
CASE WHEN x = 1 OR true THEN y ELSE false END; f(x, 1) OR NOT f(x, 2); CAST(x AS int) > 0; x = ?
lower(x) <> 'a' OR upper(x) <> 'B'; x = 'A' OR NOT x = 'a'; x IN (SELECT 1); x ="""


def listed(conditions):
    return conditions.replace("\n", "; ").split("; ")


@pytest.mark.parametrize("condition", listed(ALWAYS))
def test_a_condition_that_tells_no_rows_apart_is_always_true(condition):
    assert is_always_true(parse_condition(condition))


@pytest.mark.parametrize("condition", listed(SOMETIMES))
def test_any_other_condition_is_not(condition):
    assert not is_always_true(parse_condition(condition))


def test_a_list_of_thousands_of_keys_is_a_condition():
    keys = " OR ".join(f"(id = {key} AND day = '{key}')" for key in range(2000))
    assert not is_always_true(parse_condition(keys))


@pytest.mark.skipif(spark_is_before("4.0"), reason="Spark Connect is tested on Spark 4")
def test_a_column_of_spark_connect_is_judged_alike():
    from pyspark.sql.connect.functions import col, expr, lit, lower

    from invaract_dagster.spark.connect.plans.conditions import condition_of

    def judged(*columns):
        return {is_always_true(condition_of(column._expr.to_plan(None))) for column in columns}

    x = col("x")
    always = lit(True), lit(2) > 1, (x == 1) | lit(True), (x != "a") | (x != "b"), expr("2 > 1")
    assert judged(*always, x.isNull() | x.isNotNull(), lit("1").cast("boolean")) == {True}
    others = x == 1, lit(False), x.cast("int") > 0, lower(x).isin("a", "b"), x["a"] == x["b"]
    assert judged(*others, (x == 1) | (lit(1) > 2)) == {False}
