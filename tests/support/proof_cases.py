"""Queries with a promise about their column `x`, and the right verdict.

`t` is any dataset with the columns below. `known` has the same, and is an input with `ASSUMED`.
"""

from typing import NamedTuple

from tests.support.proofs import NOT_NULL, between, length, one_of, rule

COLUMNS = {
    "i": "int",
    "j": "int",
    "n": "bigint",
    "d": "double",
    "f": "float",
    "m": "decimal(10,2)",
    "s": "string",
    "c": "string",
    "b": "boolean",
    "day": "date",
    "st": "struct<a:int,b:string>",
    "arr": "array<struct<a:int>>",
}
ASSUMED = {
    "i": NOT_NULL | between(0, 100),
    "j": rule("fieldRange", gte="i"),
    "d": between(0, 1),
    "m": NOT_NULL | between(0, 1000),
    "s": NOT_NULL | length(exact=3),
    "c": one_of("GBP", "USD", "EUR"),
    "st.a": NOT_NULL | between(1, 9),
    "arr.a": between(1, 9),
}
YES, NO, UNPROVED, OPAQUE = "Guaranteed", "Violated", "NotGuaranteed", "NotStaticallyVerifiable"
PERCENT, POSITIVE = between(0, 100), between(0)
FROM_Y = rule("fieldRange", gte="y")


class Case(NamedTuple):
    sql: str
    promise: dict
    verdict: str
    field: str = "x"
    ansi: bool = False
    on_connect: str | None = None
    """The verdict on Spark Connect, where the plan's text shows too little for the same one."""


def given(fields, verdict=YES):
    return f"{verdict} given {fields}"


def of(expression, promise, verdict, where="true", source="t", **more):
    return Case(f"SELECT {expression} x FROM {source} WHERE {where}", promise, verdict, **more)


def of_known(expression, promise, verdict, where="true", **more):
    return of(expression, promise, verdict, where, "known", **more)


LITERALS = [
    of("i", NOT_NULL, UNPROVED),
    of("i", PERCENT, UNPROVED),
    of("7", PERCENT, YES),
    of("101", PERCENT, NO),
    of("0", rule("range", gt=0), NO),
    of("0.1D", rule("range", lte=0.1), YES),
    of("0.1F", rule("equals", value=0.1), YES),
    of("1.50", rule("equals", value=1.5), YES),
    of("'GBP'", rule("equals", value="GBP"), YES),
    of("'gbp'", one_of("GBP", "USD"), NO),
    of("true", rule("equals", value=True), YES),
    of("DATE'2026-01-31'", rule("equals", value="2026-01-31"), YES),
    of("CAST(NULL AS int)", NOT_NULL, NO),
    of("CAST(NULL AS int)", PERCENT, YES),
    of("'😀'", length(exact=1), YES),
    of("'e\u0301'", length(exact=1), NO),
]
FILTERS = [
    of("i", NOT_NULL, YES, "i IS NOT NULL"),
    of("i", NOT_NULL, YES, "NOT (i IS NULL)"),
    of("i", NOT_NULL, YES, "i > j"),
    of("i", NOT_NULL, YES, "i + 1 <> 3"),
    of("i", NOT_NULL, YES, "i <=> 3"),
    of("i", NOT_NULL, UNPROVED, "i <=> j"),
    of("i", NOT_NULL, UNPROVED, "i IS NOT NULL OR j IS NOT NULL"),
    of("i", NOT_NULL, UNPROVED, "coalesce(i, 0) >= 0"),
    of("i", NOT_NULL, UNPROVED, "NOT (i > 0 AND j > 0)"),
    of("s", NOT_NULL, YES, "s LIKE 'a%'"),
    of("s", NOT_NULL, YES, "length(trim(s)) > 0"),
    of("b", NOT_NULL, YES, "b"),
    of("day", NOT_NULL, YES, "day >= '2026-01-01'"),
    of("i", PERCENT, YES, "i >= 0 AND i <= 100"),
    of("i", PERCENT, YES, "i BETWEEN 0 AND 100"),
    of("i", PERCENT, YES, "NOT (i < 0 OR 100 < i)"),
    of("i", PERCENT, YES, "i > -1 AND i < 101"),
    of("i", PERCENT, YES, "i = 1 OR i = 99"),
    of("i", PERCENT, YES, "i IS NULL OR i IN (1, 2)"),
    of("i", PERCENT, UNPROVED, "i >= 0"),
    of("i", PERCENT, UNPROVED, "i >= 0 OR i <= 100"),
    of("i", rule("range", gt=0), UNPROVED, "i >= 0"),
    of("i", rule("range", gt=0), YES, "i >= 0 AND i <> 0"),
    of("i", one_of(1, 2, 3), YES, "i > 0 AND i < 4"),
    of("n", PERCENT, YES, "n >= 0 AND n <= 100"),
    of("m", rule("range", gt=0), YES, "m > 0"),
    of("m", PERCENT, YES, "m >= 0 AND m <= 99.5"),
    of("c", one_of("GBP", "USD"), YES, "c IN ('GBP', 'USD')"),
    of("c", one_of("GBP", "USD"), YES, "c = 'GBP'"),
    of("c", one_of("GBP", "USD"), UNPROVED, "c IN ('GBP', 'EUR')"),
    of("c", one_of("GBP", "USD"), UNPROVED, "c NOT IN ('GBP', 'USD')"),
    of("c", one_of("GBP"), UNPROVED, "upper(c) = 'GBP'"),
    of("s", length(min=1), YES, "s <> ''"),
    of("s", length(min=2, max=5), YES, "length(s) BETWEEN 2 AND 5"),
    Case("SELECT * FROM t WHERE i > 0", NOT_NULL, YES, "i"),
    Case("SELECT j i FROM (SELECT * FROM t WHERE i > 0)", NOT_NULL, UNPROVED, "i"),
    Case("SELECT i x, j y FROM t WHERE i >= j", FROM_Y, YES),
    Case("SELECT i x, j y FROM t WHERE j < i", FROM_Y, YES),
    Case("SELECT n x, j y FROM t WHERE n >= j", FROM_Y, YES),
    Case("SELECT i x, j y FROM t WHERE i >= j", rule("fieldRange", gt="y"), UNPROVED),
    Case("SELECT i x, j y FROM t WHERE i > 5 AND j < 5", FROM_Y, YES),
    Case("SELECT greatest(i, j) x, j y FROM t", FROM_Y, YES),
]
# Spark puts NaN above every number, and NaN breaks every constraint.
NAN = [
    of("d", POSITIVE, UNPROVED, "d >= 0"),
    of("d", POSITIVE, YES, "d >= 0 AND NOT isnan(d)"),
    of("d", PERCENT, YES, "d >= 0 AND d <= 100"),
    of("d", between(0, 0.5), YES, "d >= 0 AND d <= 0.5"),
    of("f", PERCENT, YES, "f >= 0 AND f <= 100"),
    of("abs(d)", POSITIVE, UNPROVED),
    of("greatest(d, 0D)", POSITIVE, UNPROVED),
    of("least(greatest(d, 0D), 100D)", PERCENT, YES),
    of("d * 0", between(0, 0), UNPROVED, "NOT isnan(d)"),
    Case("SELECT d x, d y FROM t", FROM_Y, UNPROVED),
    *(
        Case(f"SELECT greatest(r, 0D) x FROM ({rows})", POSITIVE, OPAQUE)
        for rows in (
            "SELECT r FROM (SELECT sqrt(d) r FROM t) WHERE r IS NOT NULL",
            "SELECT r FROM t LEFT JOIN (SELECT sqrt(d) r FROM t) ON b",
            "SELECT max(sqrt(d)) r FROM t",
            "SELECT CASE WHEN b THEN sqrt(d) END r FROM t",
        )
    ),
    Case(
        "SELECT greatest(r, 0D) x FROM (SELECT sqrt(d) r FROM t) WHERE NOT isnan(r)",
        POSITIVE,
        YES,
        on_connect=OPAQUE,
    ),
]


def kept(expression, verdict, promise=NOT_NULL, where="x IS NOT NULL", **more):
    return Case(
        f"SELECT x FROM (SELECT {expression} x FROM t) WHERE {where}", promise, verdict, **more
    )


# Spark may compute a column once for a filter, and again for the write.
CALLS = "SELECT any_int(i) x, j FROM t"
UNREPEATABLE = [
    kept("any_int(i)", OPAQUE),
    kept("any_int(1) + j", OPAQUE),
    kept("CASE WHEN any_int(i) > 0 THEN 1 END", UNPROVED),
    kept("transform(array(i), v -> v + rand())[0]", OPAQUE),
    kept("reflect('java.lang.System', 'getenv', s)", OPAQUE),
    kept("(SELECT max(any_int(i)) FROM t)", OPAQUE),
    kept("explode(array(any_int(i)))", OPAQUE),
    kept("rand()", OPAQUE, between(0, 0.5), "x >= 0 AND x <= 0.5"),
    kept("datediff(current_date(), day)", UNPROVED, POSITIVE, "x >= 0", on_connect=OPAQUE),
    kept("to_date(s, 'yyyy-MM')", YES),
    kept("from_json(s, 'a decimal(4,1), b array<int>').a", YES),
    kept("transform(array(i), v -> v + 1)[0]", YES),
    kept("first(i) OVER (ORDER BY j)", YES),
    kept("stddev(i) OVER (ORDER BY j)", YES),
    Case(f"SELECT x FROM ({CALLS}) JOIN t ON x = i", NOT_NULL, OPAQUE),
    Case(f"SELECT i x FROM ({CALLS}) JOIN t ON x = i WHERE i > 0", POSITIVE, YES),
    Case(f"WITH w AS ({CALLS}) SELECT x FROM w WHERE x > 0", POSITIVE, OPAQUE),
    Case(f"SELECT x FROM (SELECT i x, j FROM t UNION {CALLS}) WHERE x > 0", POSITIVE, OPAQUE),
    Case(f"SELECT x FROM ({CALLS}) GROUP BY x HAVING x > 0", POSITIVE, OPAQUE),
    Case(f"SELECT if(x IS NULL, 0, x) x FROM ({CALLS})", NOT_NULL, OPAQUE),
    Case(f"SELECT coalesce(x, 0) x FROM ({CALLS})", NOT_NULL, YES),
    Case(f"SELECT x, x y FROM ({CALLS})", FROM_Y, OPAQUE),
    Case(f"SELECT j x, x y FROM ({CALLS}) WHERE j >= x", FROM_Y, OPAQUE),
    Case(f"SELECT greatest(x, j) x, j y FROM ({CALLS})", FROM_Y, YES),
]
JOINS = [
    Case("SELECT a.i x FROM t a JOIN t b ON a.i = b.j", NOT_NULL, YES),
    Case("SELECT i x FROM t a JOIN t b USING (i)", NOT_NULL, YES),
    Case("SELECT a.i x FROM t a JOIN t b ON a.i <=> b.j", NOT_NULL, UNPROVED),
    Case("SELECT a.j x FROM t a JOIN known b ON a.j = b.i", PERCENT, given("i")),
    Case("SELECT a.i x FROM t a LEFT JOIN t b ON a.i = b.j", NOT_NULL, UNPROVED),
    Case("SELECT b.i x FROM t a LEFT JOIN known b ON a.i = b.i", NOT_NULL, UNPROVED),
    Case("SELECT b.i x FROM t a LEFT JOIN known b ON a.i = b.i", PERCENT, given("i")),
    Case("SELECT b.j x FROM t a LEFT JOIN t b ON b.j >= 0", POSITIVE, YES),
    Case("SELECT a.j x FROM t a LEFT JOIN t b ON a.j >= 0", POSITIVE, UNPROVED),
    Case("SELECT a.i x FROM known a RIGHT JOIN t b ON a.i = b.i", NOT_NULL, UNPROVED),
    Case("SELECT a.i x FROM known a FULL JOIN known b ON a.i = b.i", NOT_NULL, UNPROVED),
    Case("SELECT a.j x FROM t a FULL JOIN t b ON a.j >= 0", POSITIVE, UNPROVED),
    Case("SELECT a.i x FROM t a SEMI JOIN t b ON a.i = b.j", NOT_NULL, YES),
    Case("SELECT a.i x FROM t a ANTI JOIN t b ON a.i = b.j", NOT_NULL, UNPROVED),
    Case("SELECT a.i x, b.i y FROM t a CROSS JOIN t b", FROM_Y, UNPROVED),
    Case("SELECT b.x FROM t LEFT JOIN (SELECT -1 x FROM t) b ON i > 0", POSITIVE, UNPROVED),
]
OPERATORS = [
    Case("SELECT 1 x FROM t UNION ALL SELECT i FROM t WHERE i > 0", POSITIVE, YES),
    Case("SELECT 1 x FROM t UNION ALL SELECT i FROM t", NOT_NULL, UNPROVED),
    Case("SELECT 1 x FROM t UNION SELECT -1 FROM t", POSITIVE, UNPROVED),
    Case("SELECT i x FROM known UNION ALL SELECT i FROM t", PERCENT, UNPROVED),
    Case("SELECT 'a' x FROM t UNION SELECT 'b' FROM t", one_of("a", "b"), YES),
    Case("SELECT i x, i y FROM t UNION ALL SELECT i, j FROM t WHERE i > j", FROM_Y, YES),
    Case("SELECT i x, i y FROM t UNION ALL SELECT i, j FROM t", FROM_Y, UNPROVED),
    Case("SELECT i x FROM t WHERE i > 0 EXCEPT SELECT j FROM t", POSITIVE, YES),
    Case("SELECT DISTINCT i x FROM t WHERE i > 0 ORDER BY 1 LIMIT 5", POSITIVE, YES),
    Case("WITH w AS (SELECT i FROM t WHERE i > 0) SELECT i x FROM w", POSITIVE, YES),
    Case("WITH w AS (SELECT i FROM t) SELECT a.i x, b.i y FROM w a, w b", FROM_Y, UNPROVED),
    Case(
        "WITH w AS (FROM t SELECT i) SELECT a.i x FROM w a, w b WHERE b.i > 0", POSITIVE, UNPROVED
    ),
    Case("SELECT id x FROM range(101)", PERCENT, YES),
    Case("SELECT id x FROM range(102)", PERCENT, UNPROVED),
    Case("SELECT explode(array(1, 2)) x FROM t", PERCENT, YES),
    Case("SELECT explode_outer(arr) x FROM t WHERE arr IS NOT NULL", NOT_NULL, UNPROVED),
    Case("SELECT i x, explode(arr) FROM t WHERE i > 0", POSITIVE, YES),
    Case("SELECT i x FROM known GROUP BY ROLLUP (i)", NOT_NULL, UNPROVED),
    Case("SELECT i x FROM known GROUP BY ROLLUP (i)", PERCENT, given("i")),
    of("(SELECT max(i) FROM known)", NOT_NULL, OPAQUE),
]
CHOICES = [
    of("CASE WHEN i < 0 THEN 0 WHEN i > 100 THEN 100 ELSE i END", PERCENT, YES),
    of("CASE WHEN i < 0 THEN 0 WHEN i > 100 THEN 100 ELSE i END", NOT_NULL, UNPROVED),
    of("CASE WHEN i >= 0 THEN i ELSE 0 END", NOT_NULL, YES),
    of("CASE WHEN i IS NULL THEN 0 ELSE i END", NOT_NULL, YES),
    of("CASE WHEN i > 0 AND i < 50 THEN i * 2 ELSE 0 END", PERCENT, YES),
    of("CASE WHEN i < 0 AND j < 0 THEN 0 ELSE i END", POSITIVE, UNPROVED),
    of("CASE WHEN i < j THEN 0 ELSE i END", POSITIVE, UNPROVED, "j IS NULL OR j > 0"),
    of("CASE WHEN b THEN 'a' WHEN i > 0 THEN 'b' END", one_of("a", "b"), YES),
    of("CASE WHEN b THEN 'a' END", NOT_NULL, UNPROVED),
    of("CASE WHEN b THEN 'a' ELSE 'z' END", one_of("a", "b"), UNPROVED),
    of("if(i > 0, i, 0)", POSITIVE, YES),
    of("coalesce(i, 0)", NOT_NULL, YES),
    of("coalesce(i, j)", NOT_NULL, UNPROVED),
    of("coalesce(i, j)", NOT_NULL, YES, "j > 0"),
    of("coalesce(s, 'none')", NOT_NULL, YES),
    of("coalesce(d, 0)", NOT_NULL, YES),
    of("nvl(i, j)", NOT_NULL, YES, "j > 0", on_connect=OPAQUE),
    of_known("coalesce(c, 'GBP')", one_of("GBP", "USD", "EUR"), given("c")),
    of_known("nullif(i, 0)", NOT_NULL, UNPROVED, on_connect=OPAQUE),
    of("greatest(i, 0)", POSITIVE, YES),
    of("greatest(i, j)", POSITIVE, UNPROVED, "j IS NULL OR j > 0"),
    of("least(greatest(n, 0), 100)", PERCENT, YES),
    of("least(greatest(m, 0), 100)", PERCENT, YES),
    of("least(i, 100)", PERCENT, UNPROVED),
]
ARITHMETIC = [
    of_known("i + 1", between(1, 101), given("i")),
    of_known("100 - i", PERCENT, given("i")),
    of_known("i * i", between(0, 10000), given("i")),
    of_known("-i", between(-100, 0), given("i")),
    of_known("abs(i)", PERCENT, given("i")),
    of_known("i / 100", between(0, 1), given("i")),
    of_known("i / 100", NOT_NULL, given("i")),
    of_known("100 / i", NOT_NULL, UNPROVED),
    of_known("m * 1.2", between(0, 1200), given("m")),
    of_known("m + m", NOT_NULL, given("m")),
    of_known("round(d * 100)", PERCENT, given("d")),
    of_known("floor(d * 100)", PERCENT, given("d")),
    of("pmod(i, 10)", between(0, 9), YES),
    of("i % 10", between(0, 9), UNPROVED),
    of("abs(i)", PERCENT, UNPROVED),
    of("abs(i)", POSITIVE, UNPROVED),
    of("abs(i)", POSITIVE, YES, ansi=True, on_connect=UNPROVED),
    of("abs(m)", POSITIVE, YES),
    of("i + 1", POSITIVE, UNPROVED, "i >= 0"),
    of("i + 1", POSITIVE, YES, "i >= 0", ansi=True, on_connect=UNPROVED),
    of("try_add(i, 1)", NOT_NULL, UNPROVED, "i >= 0", ansi=True, on_connect=OPAQUE),
    of("try_divide(i, j)", NOT_NULL, UNPROVED, "i > 0 AND j >= 0", ansi=True, on_connect=OPAQUE),
    Case("SELECT i + 1 x, i y FROM known", FROM_Y, given("i")),
    Case("SELECT i + 1 x, i y FROM t", FROM_Y, UNPROVED),
]
CASTS = [
    of_known("CAST(i AS bigint)", PERCENT, given("i")),
    of_known("CAST(i AS double)", PERCENT, given("i")),
    of_known("CAST(i AS decimal(5,2))", NOT_NULL, given("i")),
    of_known("CAST(i AS decimal(3,1))", NOT_NULL, UNPROVED),
    of_known("CAST(i AS string)", length(min=1, max=3), given("i")),
    of_known("CAST(m AS int)", between(0, 1000), given("m")),
    of("CAST(n AS int)", POSITIVE, UNPROVED, "n >= 0"),
    of("CAST(n AS int)", POSITIVE, YES, "n >= 0", ansi=True, on_connect=UNPROVED),
    of("try_cast(n AS int)", NOT_NULL, UNPROVED, "n >= 0", ansi=True),
    of("CAST(m AS int)", rule("range", gt=0), UNPROVED, "m > 0"),
    of("CAST(b AS int)", one_of(0, 1), YES),
    of_known("CAST(s AS int)", NOT_NULL, UNPROVED),
    of_known("to_date(s)", NOT_NULL, OPAQUE),
]
TEXTS = [
    of_known("length(s)", between(3, 3), given("s")),
    of_known("upper(s)", length(exact=3), UNPROVED),
    of_known("lower(s)", length(exact=3), UNPROVED),
    of_known("upper(s)", NOT_NULL, given("s")),
    of_known("lower(c)", one_of("gbp", "usd", "eur"), given("c")),
    of("upper('ß')", length(exact=1), UNPROVED),
    of_known("trim(s)", length(exact=3), UNPROVED),
    of_known("trim(s)", length(max=3), given("s")),
    of("substring(s, 1, 2)", length(max=2), YES),
    of("substring(s, 1, 2)", length(exact=2), UNPROVED),
    of_known("substring(s, 2, 2)", length(exact=2), given("s")),
    of("left(s, 2)", length(max=2), YES),
    of_known("concat(s, '-', s)", length(exact=7), given("s")),
    of_known("concat(s, c)", NOT_NULL, UNPROVED),
    of("concat_ws('-', s, c)", NOT_NULL, YES),
    of("lpad(s, 8, '0')", length(exact=8), YES),
    of("lpad(s, 8, '')", length(exact=8), UNPROVED),
    of("sha2(s, 256)", length(exact=64), YES),
    of("md5(s)", length(exact=32), YES),
    of("replace(s, 'a', 'b')", NOT_NULL, YES, "s IS NOT NULL"),
    of("month(day)", between(1, 12), YES),
    of("soundex(s)", length(max=4), OPAQUE),
]
AGGREGATES = [
    Case("SELECT count(i) x FROM t", POSITIVE, YES),
    Case("SELECT count(*) x FROM t", between(1), UNPROVED),
    Case("SELECT count(*) x FROM t GROUP BY c", between(1), YES),
    Case("SELECT count(i) x FROM t GROUP BY c", between(1), UNPROVED),
    Case("SELECT count(DISTINCT i) x FROM known GROUP BY c", between(1), given("i")),
    Case("SELECT count(*) FILTER (WHERE b) x FROM t GROUP BY c", between(1), UNPROVED),
    Case("SELECT count(*) x FROM t GROUP BY c HAVING x > 5", between(6), YES),
    Case("SELECT max(i) x FROM known", PERCENT, given("i")),
    Case("SELECT max(i) x FROM known", NOT_NULL, UNPROVED),
    Case("SELECT min(i) x FROM known GROUP BY c", NOT_NULL, given("i")),
    Case("SELECT max(-1) x FROM t", POSITIVE, UNPROVED),
    Case("SELECT avg(i) x FROM known GROUP BY c", PERCENT, given("i")),
    Case("SELECT sum(m) x FROM known GROUP BY c", POSITIVE, given("m")),
    Case("SELECT sum(i) x FROM known GROUP BY c", NOT_NULL, given("i")),
    Case("SELECT sum(i) x FROM known", POSITIVE, given("i")),
    Case("SELECT sum(i) x FROM known GROUP BY c", PERCENT, UNPROVED),
    Case("SELECT sum(n) x FROM t WHERE n > 0", POSITIVE, UNPROVED),
    Case("SELECT sum(n) x FROM t WHERE n > 0", POSITIVE, YES, ansi=True, on_connect=UNPROVED),
    Case(
        "SELECT try_sum(n) x FROM t WHERE n > 0 GROUP BY c",
        NOT_NULL,
        UNPROVED,
        ansi=True,
        on_connect=OPAQUE,
    ),
    Case("SELECT c x FROM t WHERE c IS NOT NULL GROUP BY c", NOT_NULL, YES),
    Case("SELECT min(j) x, max(i) y FROM known", FROM_Y, UNPROVED),
    Case("SELECT stddev(i) x FROM known GROUP BY c", NOT_NULL, OPAQUE),
    of("row_number() OVER (ORDER BY i)", between(1), YES),
    of("percent_rank() OVER (ORDER BY i)", between(0, 1), YES),
    of_known("lag(i) OVER (ORDER BY j)", NOT_NULL, UNPROVED),
    of_known("lag(i, 1, 0) OVER (ORDER BY j)", NOT_NULL, given("i")),
    of_known("lead(i, 1, -1) OVER (ORDER BY j)", PERCENT, UNPROVED),
    of_known("max(i) OVER (PARTITION BY c)", PERCENT, given("i")),
    of_known(
        "max(i) OVER (ORDER BY j ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING)", NOT_NULL, UNPROVED
    ),
]
ASSUMPTIONS = [
    of_known("i", PERCENT, given("i")),
    of_known("i", between(0, 50), UNPROVED),
    of_known("i", NOT_NULL, YES, "i IS NOT NULL"),
    of_known("i", between(200), given("i", NO)),
    of_known("c", one_of("GBP"), YES, "c = 'GBP'"),
    of_known("c", one_of("GBP", "USD"), given("c"), "c <> 'EUR'"),
    of_known("c", one_of("GBP", "USD"), UNPROVED),
    of_known("c", one_of("JPY"), UNPROVED),
    of_known("i + length(s)", between(3, 103), given("i, s")),
    Case("SELECT * FROM known", PERCENT, given("i"), "i"),
    Case("SELECT j x, i y FROM known", FROM_Y, given("i, j")),
    Case("SELECT a.j x, b.i y FROM known a, known b", FROM_Y, UNPROVED),
]
NESTED = [
    of("named_struct('a', 1, 'b', s)", PERCENT, YES, field="x.a"),
    of("named_struct('a', -1, 'b', s)", PERCENT, NO, field="x.a"),
    of("named_struct('a', i, 'b', s)", NOT_NULL, YES, "i > 0", field="x.a"),
    of("named_struct('a', i, 'b', s)", NOT_NULL, UNPROVED, "i > 0", field="x.b"),
    of("if(b, named_struct('a', -1), NULL)", PERCENT, UNPROVED, field="x.a", on_connect=OPAQUE),
    of("array(named_struct('a', i))", POSITIVE, YES, "i > 0", field="x.a"),
    of("st", POSITIVE, YES, "st.a > 0", field="x.a"),
    of("st.a", NOT_NULL, YES, "st.a > 0"),
    of_known("st", PERCENT, given("st.a"), field="x.a"),
    of_known("st", NOT_NULL, given("st.a"), field="x.a"),
    of_known("st.a", PERCENT, given("st.a")),
    of_known("st.a", NOT_NULL, UNPROVED),
    of_known("arr", PERCENT, given("arr.a"), field="x.a"),
    Case("SELECT e.a x FROM known LATERAL VIEW explode(arr) v AS e", PERCENT, given("arr.a")),
    Case("SELECT named_struct('x', i, 'y', j) p FROM t WHERE i > j", FROM_Y, YES, "p.x"),
    Case(
        "SELECT greatest(0, p.a) x, i y FROM (SELECT i, if(b, struct(i a), NULL) p FROM t)",
        *(FROM_Y, UNPROVED),
        on_connect=OPAQUE,
    ),
    Case("SELECT greatest(0, if(i IS NULL, i, NULL)) x, i y FROM t", FROM_Y, UNPROVED),
    Case("SELECT st.a x, i y FROM t WHERE st.a >= i", FROM_Y, YES),
]
NO_ROWS = [
    of("-1", POSITIVE, YES, "1 = 0"),
    Case("SELECT CAST(NULL AS int) x FROM t LIMIT 0", NOT_NULL, YES),
    Case("SELECT -1 x FROM t WHERE false UNION ALL SELECT 1 FROM t", POSITIVE, YES),
    of("-1", POSITIVE, YES, "i > 5 AND i < 3"),
    of_known("-1", POSITIVE, given("i"), "i > 100"),
    of_known("j", NOT_NULL, given("i"), "i IS NULL AND j IS NULL"),
    of("CASE WHEN i > 5 AND i < 3 THEN -1 ELSE 1 END", POSITIVE, YES),
    Case("SELECT -1 x FROM range(0)", POSITIVE, YES),
    Case("SELECT -1 x FROM t a JOIN t b ON a.i > 1 AND a.i < 1", POSITIVE, YES),
    Case("SELECT -1 x FROM (SELECT count(*) FROM t WHERE false)", POSITIVE, NO),
    Case("SELECT -1 x FROM (SELECT 2147483647 + 1 y FROM t)", POSITIVE, NO, ansi=True),
    of("i", NOT_NULL, NO, "i IS NULL"),
    of("i", POSITIVE, NO, "i < 0"),
]
# Spark Connect prints each of these literals with no quotes and no type.
LOOKALIKES = [
    of("'null'", NOT_NULL, YES),
    of("'null'", one_of("a"), NO, on_connect=OPAQUE),
    of("'01'", rule("equals", value="01"), YES),
    of("'(7)'", rule("equals", value="7"), NO, on_connect=OPAQUE),
    of("'upper(a)'", one_of("A", "a"), NO, on_connect=OPAQUE),
    of("length('count(1)')", between(8, 8), YES, on_connect=OPAQUE),
    of("'a#12'", rule("equals", value="a#12"), YES, on_connect=OPAQUE),
    of("'a' 'b'", one_of("a", "b"), NO, on_connect=OPAQUE),
    of("1 / 0", NOT_NULL, UNPROVED),
    of("c", one_of("a", "b"), NO, "c IN ('a,b') AND s IN ('a', 'b')", on_connect=OPAQUE),
    of("coalesce(s, 'a, b')", NOT_NULL, YES),
    of("s", length(max=1), UNPROVED, "s = 1"),
    of("d", between(0, 0.1), UNPROVED, "d >= 0 AND d <= 0.1F"),
    of("i", PERCENT, UNPROVED, "concat('(', s, ' AND ', 'i') = ') AND (i = 1'"),
    of("i", between(0, 39), YES, f"i IN ({', '.join(map(str, range(40)))})"),
    of("i", between(0, 38), UNPROVED, f"i IN ({', '.join(map(str, range(40)))})"),
]
CASES = [
    *(*LITERALS, *FILTERS, *NAN, *JOINS, *OPERATORS, *CHOICES, *ARITHMETIC, *CASTS, *TEXTS),
    *(*AGGREGATES, *ASSUMPTIONS, *NESTED, *NO_ROWS, *LOOKALIKES, *UNREPEATABLE),
]
