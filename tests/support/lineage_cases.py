"""One query for each kind of operator and expression, with its right lineage. For any session.

A case lists the sources of each output column: `a.x` is proven, `?a.x` is possible, and `!` stands
for a source that cannot be seen into. The answers are model-written, from what each query means.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import pyspark
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from tests.support.tpcds import source_names

SPARK = tuple(int(part) for part in pyspark.__version__.split(".")[:2])
PAIR = "struct<p:long,q:long>"
TABLES = {
    "a": f"""id long, x long, y long, txt string, ts timestamp, s {PAIR}, xs array<long>,
        ps array<{PAIR}>, m map<string,long>, mp map<string,{PAIR}>""",
    "b": "id long, z long, w long, at timestamp",
}


# The text of these plans leaves out what lineage needs.
UNTRACED_OVER_CONNECT = {
    "as-of join",
    "bin by",
    "built fields",
    "nearest-by join",
    "recursive CTE",
    "recursive CTE that names itself in an inner CTE",
    "SQL function",
    "SQL function that reads a table",
    "withField where case matters",
    "zipWithIndex",
}


@dataclass(frozen=True)
class Case:
    name: str
    query: str | Callable
    columns: tuple[str, ...]
    since: tuple[int, int]
    settings: dict[str, str]

    def frame(self, tables):
        built = tables.sql(self.query) if isinstance(self.query, str) else self.query(tables)
        return built.toDF(*(f"c{n}" for n in range(len(self.columns))))

    @property
    def expected(self):
        return [set(column.split()) for column in self.columns]


def create_tables(spark, root):
    """`a` and `b`, as empty folders, DataFrames and temporary views; `ab` is their join."""
    frames = {}
    for name, schema in TABLES.items():
        (root / name).mkdir(parents=True)
        frames[name] = spark.read.schema(schema).parquet(str(root / name))
        frames[name].createOrReplaceTempView(name)
    frames["ab"] = frames["a"].join(frames["b"], "id")
    frames["ab"].createOrReplaceTempView("ab")
    return SimpleNamespace(spark=spark, sql=spark.sql, **frames)


def found(write):
    """An observed write's lineage, in the form of `Case.expected`."""
    return [
        source_names(write, column.sources)
        | {f"?{name}" for name in source_names(write, column.possible_sources)}
        | ({"!"} if column.opaque_sources else set())
        for column in write.lineage
    ]


CASES: list[Case] = []


def case(name, query, *columns, since=(3, 5), settings=None):
    CASES.append(Case(name, query, columns, since, settings or {}))


def selecting(name, sources_by_expression, **options):
    """Several expressions over the join of both tables, in one query."""
    query = f"SELECT {', '.join(sources_by_expression)} FROM ab"
    case(name, query, *sources_by_expression.values(), **options)


# Scalar functions

selecting(
    "conditionals",
    {
        "if(z > 0, x, y)": "a.x a.y b.z",
        "CASE z WHEN 1 THEN x END": "a.x b.z",
        "coalesce(x, z)": "a.x b.z",
        "nullif(x, z)": "a.x b.z",
        "nvl2(z, x, y)": "a.x a.y b.z",
        "x BETWEEN z AND w": "a.x b.z b.w",
        "x IN (z, 1)": "a.x b.z",
        "decode(z, 1, x, y)": "a.x a.y b.z",
        "try_add(x, z)": "a.x b.z",
    },
)
selecting(
    "no column's values",
    dict.fromkeys(["1", "rand()", "current_date()", "typeof(z)", "uuid()"], ""),
)
selecting(
    "text and parsing",
    {
        "concat_ws('-', txt, z)": "a.txt b.z",
        "to_json(struct(x, z))": "a.x b.z",
        "from_json(txt, 'p long, q long').p": "a.txt",
        "CAST(struct(x, z) AS string)": "a.x b.z",
        "txt LIKE ANY ('a%', 'b%')": "a.txt",
        "hash(s, z)": "a.s b.z",
    },
)
selecting(
    "variant",
    {
        "variant_get(parse_json(txt), '$.p', 'long')": "a.txt",
        "to_json(to_variant_object(struct(x, z)))": "a.x b.z",
        "CAST(CAST(z AS variant) AS long)": "b.z",
    },
    since=(4, 0),
)
case("lateral column alias", "SELECT z + 1 k, k * x j, y FROM ab", "b.z", "a.x b.z", "a.y")
case(
    "lateral column alias of an aggregate",
    "SELECT sum(z) k, k + max(x) j FROM ab GROUP BY w",
    "b.z",
    "a.x b.z",
)
case("swapped names", "SELECT x, z FROM (SELECT z x, x z FROM ab)", "b.z", "a.x")
case(
    "file metadata",
    lambda it: it.b.select("_metadata.file_path", "z"),
    "b._metadata.file_path",
    "b.z",
)

# Structs, arrays and maps

selecting(
    "stored fields",
    {
        "s": "a.s",
        "s.p": "a.s.p",
        "ps.q": "a.ps.q",
        "ps[z].p": "a.ps.p b.z",
        "element_at(ps, 1).q": "a.ps.q",
        "m[txt]": "a.m a.txt",
        "map_values(mp).p": "a.mp.p",
    },
)
selecting(
    "built fields",
    {
        "struct(x, z).x": "a.x",
        "named_struct('o', struct(x, z), 'y', y).o.z": "b.z",
        "array(struct(x p, z q), struct(y p, w q)).p": "a.x a.y",
        "map_keys(map(x, z))": "a.x",
        "map_values(map_from_arrays(array(x), array(z)))": "b.z",
        "map_entries(map(x, z)).key": "a.x",
        "map_keys(map_from_entries(array(struct(x, z))))": "a.x",
        "arrays_zip(xs, array(z)).xs": "a.xs",
        f"CAST(struct(z, x) AS {PAIR}).q": "a.x",
        "if(y > 0, struct(x p, z q), s).p": "a.x a.y a.s.p",
        "coalesce(s, struct(x p, z q)).p": "a.x a.s.p",
        "nvl(s, struct(x p, z q)).p": "a.x a.s.p",
        "array_insert(array(struct(x p, z q)), 1, struct(y p, w q)).p": "a.x a.y",
        "flatten(array(array(struct(x, z)))).x": "a.x",
        "get(array(struct(x, z)), 0).x": "a.x",
        "element_at(map_from_entries(array(struct(x, struct(z)))), 1).z": "a.x b.z",
        "if(z IS NULL, NULL, struct(x, w)).x": "a.x b.z",
    },
)
case("struct star", "SELECT t.* FROM (SELECT struct(z, x) t FROM ab)", "b.z", "a.x")
case(
    "withField and dropFields",
    lambda it: it.ab.select(
        F.col("s").withField("p", F.col("z")).withField("r", F.col("w")).alias("t"),
        F.struct("z", "x").dropFields("z").alias("u"),
        F.struct(F.struct("x", "y").alias("o")).withField("o.y", F.col("z")).alias("v"),
    ).select("t.*", "u", "v.o.x", "v.o.y"),
    *("b.z", "a.s.q", "b.w", "a.x", "a.x", "b.z"),
)
case(
    "dropFields after a nested cast",
    lambda it: it.ab.select(
        F.array(F.struct(F.struct("x", "z")))
        .cast("array<struct<o:struct<z:long,x:long>>>")[0]["o"]
        .dropFields("z")["x"]
    ),
    "b.z",
)
case(
    "dropFields of zipped arrays",
    lambda it: it.ab.select("xs", F.array("z").alias("zs")).select(
        F.arrays_zip("xs", "zs")[0].dropFields("xs")["zs"]
    ),
    "b.z",
)
case(
    "withField where case matters",
    lambda it: it.ab.select(F.struct("z", "y").withField("Z", F.col("x")).alias("t")).select("t.*"),
    *("b.z", "a.y", "a.x"),
    settings={"spark.sql.caseSensitive": "true"},
)
case(
    "to a schema",
    lambda it: it.a.to(StructType().add("s", StructType().add("q", "long"))).select("s.q"),
    "a.s.q",
)
selecting(
    "lambdas",
    {
        "transform(xs, e -> e + z)": "a.xs b.z",
        "transform(ps, e -> e.p)": "a.ps.p",
        "transform(xs, (e, i) -> struct(e, z)).e": "a.xs",
        "transform(xs, e -> transform(array(z), f -> e + f))": "a.xs b.z",
        "filter(ps, e -> e.q > z).p": "a.ps.p a.ps.q b.z",
        "exists(xs, e -> e = z)": "a.xs b.z",
        "forall(ps, e -> e.p > 0)": "a.ps.p",
        "aggregate(ps, x, (t, e) -> t + e.q, t -> t * z)": "a.ps.q a.x b.z",
        "zip_with(xs, array(z), (e, f) -> e + f)": "a.xs b.z",
        "map_keys(transform_values(m, (k, v) -> v + z))": "a.m",
        "transform_keys(m, (k, v) -> z)": "a.m b.z",
        "map_filter(m, (k, v) -> v > z)": "a.m b.z",
        "map_zip_with(m, map('k', z), (k, u, v) -> u + v)": "a.m b.z",
        "array_sort(xs)": "a.xs",
    },
)

# Generators and table-valued functions

case("explode", "SELECT x, explode(array(z, w)) FROM ab", "a.x", "b.z b.w")
case("explode a map", "SELECT explode_outer(map(x, z)) FROM ab", "a.x", "b.z")
case("posexplode", "SELECT posexplode(array(z)) FROM ab", "b.z", "b.z")
case("inline", "SELECT inline(array(struct(x, z)))  FROM ab", "a.x", "b.z")
case("stack", "SELECT stack(2, x, z, y) FROM ab", "a.x a.y", "b.z")
case("json_tuple", "SELECT z, json_tuple(txt, 'p', 'q') FROM ab", "b.z", "a.txt", "a.txt")
case(
    "lateral views",
    "SELECT e.p, f FROM ab LATERAL VIEW explode(ps) t AS e "
    "LATERAL VIEW OUTER explode(array(e.q, z)) u AS f",
    *("a.ps.p", "a.ps.q b.z"),
)
case("lateral explode", "SELECT e, x FROM ab, LATERAL explode(array(z)) t(e)", "b.z", "a.x")
case("lateral inline", "SELECT t.* FROM ab, LATERAL inline(array(struct(z, x))) t", "b.z", "a.x")
case("lateral stack", "SELECT t.* FROM ab, LATERAL stack(2, x, z, y, w) t", "a.x a.y", "b.z b.w")
case("range and literals", "SELECT r.id, col FROM range(3) r, explode(array(1, 2))", "", "")
case("values", "SELECT v, x FROM a, VALUES (1), (2) t(v)", "!", "a.x")
case(
    "variant_explode",
    "SELECT t.key, z FROM ab, LATERAL variant_explode(parse_json(txt)) t",
    *("a.txt", "b.z"),
    since=(4, 0),
)

# Joins and subqueries

case(
    "lateral join",
    "SELECT k, j FROM a, LATERAL (SELECT z + x k, y j FROM b WHERE b.id = a.id)",
    *("a.x b.z", "a.y"),
)
case(
    "lateral star",
    "SELECT t.* FROM b LEFT JOIN LATERAL (SELECT b.*) t",
    *("b.id", "b.z", "b.w", "b.at"),
)
case(
    "lateral join within a lateral join",
    "SELECT j FROM a, LATERAL (SELECT * FROM (SELECT x k), LATERAL (SELECT k + z j FROM b))",
    "a.x b.z",
)
case("natural full join", "SELECT id, x FROM a NATURAL FULL JOIN b", "a.id b.id", "a.x")
case("hidden join key", "SELECT b.id, id FROM a LEFT JOIN b USING (id)", "b.id", "a.id")
case("anti join", "SELECT x FROM a ANTI JOIN b ON x = z", "a.x")
case(
    "self-join",
    lambda it: it.ab.alias("l").join(it.ab.alias("r"), "id").select("l.x", "r.z"),
    *("a.x", "b.z"),
)
case(
    "as-of join",
    lambda it: it.a._joinAsOf(it.b, "ts", "at", how="left").select("x", "z"),
    *("a.x", "b.z"),
)
case(
    "nearest-by join",
    lambda it: it.a.nearestByJoin(it.b, F.col("y") - F.col("w"), 1, "exact", "distance").select(
        "x", "z"
    ),
    *("a.x", "b.z"),
    since=(4, 2),
)
case("zip", lambda it: it.ab.select("x").zip(it.ab.select("z")), "a.x", "b.z", since=(4, 3))
case("zipWithIndex", lambda it: it.b.select("z").zipWithIndex(), "b.z", "", since=(4, 2))
case(
    "subqueries in the select list",
    """SELECT (SELECT max(z) FROM b WHERE b.id = a.id), (SELECT count(*) FROM b WHERE w = x),
    x IN (SELECT z FROM b), EXISTS (SELECT 1 FROM b WHERE w = y),
    (SELECT first(struct(z, w)) FROM b).w, (SELECT (SELECT max(w) FROM b)) FROM a""",
    *("b.z", "", "a.x b.z", "?a.y ?b.w", "b.w", "b.w"),
)
case(
    "exists over a CTE that was already used",
    "WITH c AS (SELECT 1 one FROM b WHERE z > 0) SELECT one, EXISTS (SELECT * FROM c) FROM c",
    *("", "?b.z"),
)
case(
    "subqueries that shape rows",
    """SELECT max(x) FROM a WHERE (x, y) NOT IN (SELECT z, w FROM b) GROUP BY id
    HAVING max(y) > (SELECT min(z) FROM b) ORDER BY 1""",
    "a.x",
)
case(
    "DataFrame subqueries",
    lambda it: it.a.where(it.b.where(F.col("z") == F.col("x").outer()).exists()).select(
        "y", it.b.select(F.max("w")).scalar()
    ),
    *("a.y", "b.w"),
    since=(4, 0),
)
case(
    "DataFrame lateral join",
    lambda it: it.a.lateralJoin(it.b.select((F.col("z") + F.col("x").outer()).alias("k"))).select(
        "y", "k"
    ),
    *("a.y", "a.x b.z"),
    since=(4, 0),
)

# Set operations and CTEs

case("union", "SELECT x, y FROM a UNION SELECT z, 1 FROM b", "a.x b.z", "a.y")
case("one column twice", "SELECT x, x FROM a UNION ALL SELECT z, w FROM b", "a.x b.z", "a.x b.w")
case(
    "one column twice, unaliased",
    lambda it: it.a.select("x", "x").union(it.b.select("z", "w")),
    *("a.x b.z", "a.x b.w"),
)
case("except", "SELECT x FROM a EXCEPT SELECT z FROM b", "a.x")
case("intersect", "SELECT x FROM a INTERSECT ALL SELECT z FROM b", "a.x")
case(
    "union by name",
    lambda it: it.a.select("x", "id").unionByName(it.b.select("id", "z"), True),
    *("a.x", "a.id b.id", "b.z"),
)
case(
    "union by name of structs",
    lambda it: (
        it.a.select("s")
        .unionByName(it.b.select(F.struct(F.col("z").alias("q"), "w").alias("s")), True)
        .select("s.*")
    ),
    *("a.s.p", "a.s.q b.z", "b.w"),
)
case(
    "nested CTEs",
    """WITH c(k, j) AS (SELECT x, z FROM ab), d AS (WITH c AS (SELECT w k FROM b) SELECT k FROM c)
    SELECT c.k, d.k, (SELECT max(j) FROM c) FROM c, d""",
    *("a.x", "b.w", "b.z"),
    settings={"spark.sql.legacy.ctePrecedencePolicy": "CORRECTED"},
)
case(
    "recursive CTE",
    """WITH RECURSIVE r(n, i, j, k) AS (SELECT id, x, x, x FROM a UNION ALL
    SELECT n + 1, j, k, z FROM r JOIN b ON b.id = n) SELECT n, i FROM r""",
    *("a.id", "a.x b.z"),
    since=(4, 1),
)
case(
    "recursive CTE that names itself in an inner CTE",
    """WITH RECURSIVE r(i, j) AS (SELECT x, y FROM a UNION ALL
    (WITH t AS (SELECT j, z FROM r, b) SELECT * FROM t)) SELECT i FROM r""",
    "a.x a.y b.z",
    since=(4, 1),
)

# Aggregates, windows and reshaping

selecting(
    "aggregates",
    {
        "count(*)": "",
        "count(DISTINCT x, z)": "a.x b.z",
        "sum(x) FILTER (WHERE z > 0)": "a.x b.z",
        "max_by(x, z)": "a.x b.z",
        "collect_list(struct(x, z)).x": "a.x",
        "first(struct(x, z)).z": "b.z",
        "percentile_cont(0.5) WITHIN GROUP (ORDER BY z)": "b.z",
    },
)
case(
    "grouping sets",
    "SELECT x, z, sum(y), grouping(w) FROM ab GROUP BY GROUPING SETS ((x), (z, w), ())",
    *("a.x", "b.z", "a.y", ""),
)
case(
    "cube of a union",
    lambda it: it.a.select("x", "y").union(it.b.select("z", "w")).cube("x").sum("y"),
    *("a.x b.z", "a.y b.w"),
)
case("group by all", "SELECT z + 1, sum(x) FROM ab GROUP BY ALL", "b.z", "a.x")
selecting(
    "windows",
    {
        "sum(x) OVER (PARTITION BY z ORDER BY w)": "a.x ?b.z ?b.w",
        "row_number() OVER (ORDER BY z)": "?b.z",
        "rank() OVER (ORDER BY z)": "?b.z",
        "cume_dist() OVER (ORDER BY z)": "?b.z",
        "lag(x, 1, z) OVER (ORDER BY y)": "a.x b.z ?a.y",
        "(lead(struct(x, z)) OVER (ORDER BY y)).x": "a.x ?a.y",
    },
)
case(
    "latest row of each key",
    lambda it: (
        it.ab.withColumn("n", F.row_number().over(Window.partitionBy("z").orderBy("w")))
        .where("n = 1")
        .select("x")
    ),
    "a.x",
)
case(
    "tumbling window",
    lambda it: it.ab.groupBy(F.window("at", "1 hour")).sum("x"),
    *("b.at", "a.x"),
)
case(
    "sliding window",
    lambda it: it.ab.groupBy(F.window("at", "1 hour", "20 minutes")).sum("x"),
    *("b.at", "a.x"),
)
case(
    "session window",
    lambda it: it.ab.groupBy(F.session_window("at", "1 hour"), "z").sum("x"),
    *("b.at", "b.z", "a.x"),
)
case(
    "pivot",
    lambda it: it.ab.groupBy("id").pivot("z", [1]).agg(F.sum("x"), F.max("w")),
    *("a.id", "a.x b.z", "b.w b.z"),
)
case(
    "pivot of text",
    "SELECT * FROM (SELECT y, txt, z FROM ab) PIVOT (max(txt) FOR z IN (1, 2))",
    *("a.y", "a.txt b.z", "a.txt b.z"),
)
case("unpivot", lambda it: it.ab.unpivot("y", ["x", "z"], "k", "v"), "a.y", "", "a.x b.z")
case(
    "unpivot of pairs",
    "SELECT u, v FROM ab UNPIVOT ((u, v) FOR k IN ((x, z), (y, w)))",
    *("a.x a.y", "b.z b.w"),
)
case(
    "transpose",
    lambda it: it.b.select("id", "z").transpose(),
    "!",
    since=(4, 0),
)
case(
    "operators that only shape rows",
    lambda it: (
        it.ab.hint("rebalance", "z")
        .repartitionByRange(2, "z")
        .sample(0.5)
        .dropDuplicates(["z"])
        .observe("seen", F.max("z"))
        .sortWithinPartitions("w")
        .coalesce(1)
        .offset(1)
        .limit(5)
        .select("x")
        .distinct()
    ),
    "a.x",
)
case(
    "statistics",
    lambda it: it.ab.select("x", "z").summary("min", "50%"),
    *("", "a.x", "b.z"),
)
case(
    "bin by",
    """SELECT x, z, bin_start FROM (SELECT x, CAST(z AS double) z, ts, at FROM ab)
    BIN BY (RANGE ts TO at BIN WIDTH INTERVAL 1 HOUR DISTRIBUTE UNIFORM (z))""",
    *("a.x", "b.z a.ts b.at", "a.ts b.at"),
    since=(4, 3),
    settings={"spark.sql.binByRelationOperator.enabled": "true"},
)
case(
    "qualify",
    "SELECT x FROM ab QUALIFY row_number() OVER (PARTITION BY z ORDER BY w) = 1",
    "a.x",
    since=(4, 2),
)
case(
    "fill and replace",
    lambda it: it.ab.select("x", "z").dropna().fillna(0).replace(1, 2),
    *("a.x", "b.z"),
)
case(
    "pipe syntax",
    """FROM a |> JOIN b USING (id) |> EXTEND x + z AS k |> SET y = w |> WHERE z > 0
    |> AGGREGATE sum(k) AS t GROUP BY y |> SELECT y, t""",
    *("b.w", "a.x b.z"),
    since=(4, 0),
)
case(
    "script",
    "SELECT TRANSFORM(x, z) USING 'cat' AS (u, v) FROM (SELECT x, y, z FROM ab)",
    *("?a.x ?b.z", "?a.x ?b.z"),
)

# Functions of the user's


def defining(definition, query):
    def build(tables):
        tables.sql(f"CREATE OR REPLACE TEMPORARY FUNCTION {definition}")
        return tables.sql(query)

    return build


case(
    "SQL function",
    defining("first_of(i long, j long) RETURNS long RETURN i", "SELECT first_of(x, z) FROM ab"),
    "a.x",
    since=(4, 0),
)
case(
    "SQL function that reads a table",
    defining(
        "looked_up(i long) RETURNS long RETURN SELECT max(z) FROM b WHERE id = i",
        "SELECT looked_up(x) FROM a",
    ),
    "b.z",
    since=(4, 0),
)
case(
    "SQL table function",
    defining(
        "shifted(i long) RETURNS TABLE (k long, j long) RETURN SELECT z + i, w FROM b",
        "SELECT k, j FROM a, LATERAL shifted(x)",
    ),
    *("a.x b.z", "b.w"),
    since=(4, 0),
)


def through_a_variable(tables):
    tables.sql("DECLARE OR REPLACE VARIABLE carried long")
    return tables.sql("SELECT x, carried FROM a")


case("SQL variable", through_a_variable, "a.x", "!", since=(4, 0))


def unchanged(value):
    return value


def left_of(left, right):
    return left


class Echo:
    def eval(self, value):
        yield value, value


def with_echo(query):
    def build(tables):
        tables.spark.udtf.register("echo", F.udtf(Echo, returnType="u long, v long"))
        return tables.sql(query)

    return build


def grouped_mean():
    import pandas

    def mean(values: pandas.Series) -> float:
        return values.mean()

    return F.pandas_udf(mean, "double")


def narrow(tables):
    return tables.ab.select("x", "z")


case(
    "Python and pandas UDFs",
    lambda it: it.ab.select(
        F.udf(left_of, "long")("x", "z"),
        F.udf(unchanged, "long", useArrow=True)("z"),
        F.pandas_udf(unchanged, "long")("w"),
        F.udf(unchanged, PAIR)(F.struct("x", "z"))["p"],
    ),
    *("a.x b.z", "b.z", "b.w", "a.x b.z"),
)
case("pandas aggregate", lambda it: it.ab.groupBy("x").agg(grouped_mean()("z")), "a.x", "b.z")
case(
    "pandas window",
    lambda it: it.ab.select(grouped_mean()("x").over(Window.partitionBy("z"))),
    "a.x ?b.z",
)
case("UDTF", with_echo("SELECT x, u FROM ab, LATERAL echo(z)"), "a.x", "b.z")
case("UDTF of a table", with_echo("SELECT u FROM echo(TABLE(SELECT z, w FROM b))"), "?b.z ?b.w")
case("mapInPandas", lambda it: narrow(it).mapInPandas(unchanged, "x long"), "?a.x ?b.z")
case("mapInArrow", lambda it: narrow(it).mapInArrow(unchanged, "x long"), "?a.x ?b.z")
case(
    "applyInPandas",
    lambda it: narrow(it).groupBy("z").applyInPandas(unchanged, "x long"),
    "?a.x ?b.z",
)
case(
    "applyInArrow",
    lambda it: narrow(it).groupBy("z").applyInArrow(unchanged, "x long"),
    "?a.x ?b.z",
    since=(4, 0),
)
case(
    "cogroup",
    lambda it: (
        it.a.select("x")
        .groupBy("x")
        .cogroup(it.b.select("z", "w").groupBy("z"))
        .applyInPandas(left_of, "x long")
    ),
    "?a.x ?b.z ?b.w",
)
