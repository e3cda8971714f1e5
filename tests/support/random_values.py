"""Random queries over awkward rows: `Queries` of any shape, and `Chains` about one risky value."""

import random
from decimal import Decimal
from functools import partial

INF, NAN = float("inf"), float("nan")
SCHEMA = (
    "i int, j int, n bigint, d double, f float, m decimal(10,2), w decimal(38,10), "
    "s string, c string, b boolean, st struct<a:int,b:string>"
)
NAMES = ["i", "j", "n", "d", "f", "m", "w", "s", "c", "b", "st"]
TEXTS = [
    "",
    " ",
    "a",
    " a ",
    "ß",
    "İ",
    "ΐ",
    "ﬃ",
    "😀",
    "e\u0301",
    "GBP",
    "gbp",
    "null",
    "1",
    "a, b",
]
INTEGERS = [0, 0, 1, -1, 2, 5, 100, 101, 127, 128, -7, 2**24 + 1, 2**31 - 1, -(2**31)]
FLOATS = [0.0, -0.0, 0.1, 0.5, 1.0, -1.5, 99.99, 100.0, 1e-45, 3e38, INF, -INF, NAN]
AWKWARD = {
    "i": INTEGERS,
    "j": INTEGERS,
    "n": [*INTEGERS, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)],
    "d": [*FLOATS, 5e-324, 1.7e308, -1.7e308, 2.0**63, 0.005],
    "f": FLOATS,
    "m": list(map(Decimal, ["0", "0.01", "-0.01", "0.5", "1", "99.99", "100", "99999999.99"])),
    "w": list(map(Decimal, ["0", "1E-10", "-0.5", "1", "9" * 28 + ".9999999999", "-" + "9" * 28])),
    "s": TEXTS,
    "c": TEXTS,
    "b": [True, False],
    "st": [(a, b) for a in (None, -1, 0, 5) for b in (None, "ß")],
}
# What `ASSUMED` allows, where it says anything. It also has `j >= i`.
PROMISED = {
    "i": [0, 1, 50, 100],
    "j": [None, 100, 2**31 - 1],
    "d": [None, 0.0, -0.0, 5e-324, 0.1, 1.0],
    "m": list(map(Decimal, ["0", "0.01", "999.99", "1000"])),
    "s": ["abc", "ßßß", " İ ", "😀😀😀", "ΐΐΐ", "e\u0301 ", "123"],
    "c": [None, "GBP", "USD", "EUR"],
    "st": [None, (1, None), (9, "ß")],
}


def rows(count, promised):
    """Each column goes through all of its values, in an order of its own."""
    columns = []
    for name in NAMES:
        values = (promised.get(name) or [None, None, *AWKWARD[name]]) * count
        columns.append(random.Random(name).sample(values[:count], count))
    return list(zip(*columns, strict=True))


WHOLE, FLOATING, DECIMAL, TEXT, TEST = "WFDTB"
COLUMNS = {
    WHOLE: ["i", "j", "n", "st.a"],
    FLOATING: ["d", "f"],
    DECIMAL: ["m", "m", "w"],
    TEXT: ["s", "c", "st.b"],
    TEST: ["b"],
}
LITERALS = {
    WHOLE: ["0", "0", "1", "-1", "2", "5", "100", "100L", "1Y", "2147483647", "CAST(NULL AS int)"],
    FLOATING: [
        "0D",
        "-0.0D",
        "0.1D",
        "0.1F",
        "1D",
        "100D",
        "1E308",
        "double('NaN')",
        "float('inf')",
    ],
    DECIMAL: ["0.0", "0.1", "0.5", "-1.5", "99.99", "0.005"],
    TEXT: [
        *(f"'{it}'" for it in [*TEXTS, "USD", "a,GBP", "count(1)", "x#1", "(7)", "1 + 1", "-1"]),
        *("'CASE WHEN a THEN b END'", "'a' 'b'", "'a\\,b'", "CAST(NULL AS string)"),
    ],
    TEST: ["true", "false", "CAST(NULL AS boolean)"],
}
# A capital in braces is an expression of that family. X is the recipe's own, and N any number.
CHOICES = [
    *("coalesce({X}, {X})", "coalesce({X}, {X})", "nvl({X}, {X})", "nullif({X}, {X})"),
    *("if({B}, {X}, {X})", "CASE WHEN {B} THEN {X} END", "greatest({X}, {X})", "least({X}, {X})"),
    "CASE WHEN {B} THEN {X} WHEN {B} THEN {X} ELSE {X} END",
    "named_struct('p', {X}, 'q', {T}).p",
    *("(if({B}, named_struct('p', {X}), NULL)).p", "element_at(array({X}), 1)"),
]
ARITHMETIC = [
    *("({X} + {X})", "({X} - {X})", "({X} * {X})", "({X} + {W})", "({X} * {W})", "-({X})"),
    *("abs({X})", "({X} % {X})", "pmod({X}, {X})", "round({X})", "round({X}, 1)"),
    *("bround({X}, -1)", "try_add({X}, {X})", "try_multiply({X}, {X})"),
    *("least(greatest({X}, 0), 100)", "least(greatest({X}, -5), 5)"),
]
RECIPES = {
    WHOLE: [
        *(*CHOICES, *ARITHMETIC, "length({T})", "length({T})", "floor({F})", "ceil({F})"),
        *("CAST({N} AS int)", "CAST({N} AS tinyint)", "CAST({N} AS bigint)", "CAST({B} AS int)"),
        *("try_cast({N} AS int)", "try_cast({T} AS int)", "CAST({T} AS int)"),
    ],
    FLOATING: [
        *(*CHOICES, *ARITHMETIC, "({F} / {N})", "({W} / {W})", "try_divide({W}, {W})"),
        *("CAST({N} AS double)", "CAST({N} AS float)", "({F} * {D})", "try_cast({T} AS double)"),
        *("sqrt({N})", "acos({N})", "pow({N}, 0.5)", "nanvl({F}, {F})"),
    ],
    DECIMAL: [
        *(*CHOICES, *ARITHMETIC, "({D} / {D})", "floor({D})", "ceil({D})"),
        *("CAST({N} AS decimal(4,1))", "CAST({N} AS decimal(38,20))", "try_cast({N} AS decimal)"),
    ],
    TEXT: [
        *(*CHOICES, "upper({T})", "lower({T})", "initcap({T})", "trim({T})", "rtrim({T})"),
        *("trim(BOTH {T} FROM {T})", "concat({T}, {T})", "concat_ws({T}, {T}, {T})"),
        *("substring({T}, {S}, {S})", "substring({T}, {S})", "left({T}, {S})", "right({T}, {S})"),
        *("lpad({T}, {S}, {T})", "rpad({T}, {S}, {T})", "replace({T}, {T}, {T})", "reverse({T})"),
        *("md5({T})", "sha2({T}, 256)", "sha2({T}, {S})", "CAST({N} AS string)"),
    ],
    TEST: [
        *("({B} AND {B})", "({B} AND {B})", "({B} OR {B})", "(NOT {B})", "(NOT {B})"),
        *("({B} <=> {B})", "({B} IN (true, false))", "coalesce({B}, {B})", "isnan({F})"),
        *("({T} LIKE 'a%')", "(length({T}) > {S})", "({N} > {N})", "({N} = {N})"),
    ],
}
TESTS = [
    *("({C} > {L})", "({C} >= {L})", "({C} < {L})", "({C} <= {L})", "({C} = {L})", "({C} <> {L})"),
    *("({C} >= {X})", "({X} < {C})", "({C} = {C})", "({C} > {C})", "({C} <=> {X})"),
    *("({C} IS NULL)", "({C} IS NOT NULL)", "({X} IS NOT NULL)", "({C} BETWEEN {L} AND {L})"),
    *("({C} IN ({L}, {L}, {X}))", "({C} NOT IN ({L}, {L}))", "({C} >= {K} AND {C} <= {K})"),
]
AGGREGATES = ["min({X})", "max({X})", "min({X}) FILTER (WHERE {B})", "max_by({X}, {W})"]
TOTALS = {
    WHOLE: ["sum({W})", "try_sum({W})", "count({N})", "count(*)", "count(DISTINCT {T})"],
    FLOATING: ["sum({F})", "avg({F})", "avg({W})"],
    DECIMAL: ["sum({D})", "avg({D})", "try_sum({D})"],
}
FRAMES = ["PARTITION BY b", "ORDER BY j ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING"]
JOINS = ["", "", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"]
FAMILIES = dict(zip(NAMES, "WWWFFDDTTB", strict=False))


class Queries:
    """Random SQL. Every relation has the same columns, so that any two compose."""

    def __init__(self, seed, sources):
        self.random, self.sources = random.Random(seed), sources
        self.pick = self.random.choice
        self.tables = [""]

    def query(self):
        extra = [f"{self.value(self.pick('WWFDTT'), 2)} x{at}" for at in range(4)]
        return f"SELECT *, {', '.join(extra)} FROM ({self.relation(self.pick([1, 2, 2, 3]))})"

    def value(self, family, depth):
        if family == TEST and self.random.random() < 0.7:
            return self.filled(self.pick(TESTS), self.pick("WWFDT"), max(depth - 1, 0))
        if depth and self.random.random() < 0.85:
            return self.filled(self.pick(RECIPES[family]), family, depth - 1)
        return self.column(family) if self.random.random() < 0.6 else self.pick(LITERALS[family])

    def column(self, family):
        return self.pick(self.tables) + self.pick(COLUMNS[family])

    def filled(self, recipe, family, depth):
        start, *holes = recipe.split("{")
        column = self.column(family)
        special = {
            "C": lambda: column if self.random.random() < 0.7 else self.column(family),
            "K": lambda: self.pick(LITERALS[TEXT if family == TEXT else self.pick("WFD")]),
            "L": lambda: self.pick(LITERALS[family]),
            "N": lambda: self.value(self.pick("WFD"), depth),
            "S": lambda: self.pick(["-2", "0", "1", "2", "3", "5", "CAST(pmod(n, 4) AS int)"]),
            "X": lambda: self.value(family, depth),
        }
        for hole in holes:
            make = special.get(hole[0])
            start += (make() if make else self.value(hole[0], depth)) + hole[2:]
        return start

    def relation(self, depth):
        if not depth:
            return f"SELECT * FROM {self.pick(self.sources)}"
        steps = [self.filter, self.filter, self.project, self.project, self.join, self.combine]
        return self.pick([*steps, self.aggregate, self.window, self.other])(depth - 1)

    def select(self, make, share):
        chosen = {it: make(it) for it in FAMILIES if self.random.random() < share}
        return ", ".join(f"{chosen[it]} {it}" if it in chosen else it for it in NAMES)

    def filter(self, depth):
        return f"SELECT * FROM ({self.relation(depth)}) WHERE {self.value(TEST, 2)}"

    def project(self, depth):
        columns = self.select(lambda it: self.value(FAMILIES[it], self.pick([1, 2])), 0.4)
        return f"SELECT {columns} FROM ({self.relation(depth)})"

    def join(self, depth):
        kind, left, right = self.pick(JOINS), self.relation(depth), self.relation(0)
        self.tables = ["l.", "r."]
        condition = self.value(TEST, 2)
        self.tables = [""]
        sides = "l" if kind in ("SEMI", "ANTI") else "lr"
        columns = ", ".join(f"{self.pick(sides)}.{it}" for it in NAMES)
        if self.random.random() < 0.3:
            scans = f"FROM v l {kind} JOIN v r ON {condition}"
            return f"WITH v AS ({left}) SELECT {columns} {scans} LIMIT 300"
        return f"SELECT {columns} FROM ({left}) l {kind} JOIN ({right}) r ON {condition} LIMIT 300"

    def combine(self, depth):
        operator = self.pick(["UNION ALL", "UNION ALL", "UNION", "EXCEPT", "INTERSECT"])
        return f"({self.relation(depth)}) {operator} ({self.filter(0)})"

    def total(self, name):
        family = FAMILIES[name]
        return self.filled(self.pick([*AGGREGATES, *TOTALS.get(family, ()) * 2]), family, 0)

    def aggregate(self, depth):
        keys = self.pick([[], ["c"], ["i", "b"], ["d"]])
        columns = (it if it in keys else f"{self.total(it)} {it}" for it in FAMILIES)
        grouping = self.pick(["GROUP BY {}", "GROUP BY {}", "GROUP BY ROLLUP ({})"]) if keys else ""
        source = f"({self.relation(depth)}) {grouping.format(', '.join(keys))}"
        return f"SELECT {', '.join(columns)}, max(st) st FROM {source}"

    def window(self, depth):
        def make(name):
            family, total = FAMILIES[name], self.total(name)
            if "FILTER" not in total and "DISTINCT" not in total:
                return f"{total} OVER ({self.pick(FRAMES)})"
            ranks = {WHOLE: ["rank()", "ntile(3)"], FLOATING: ["percent_rank()", "cume_dist()"]}
            function = self.pick(["lag({C})", "lead({C}, 2, {L})", *ranks.get(family, ())])
            return f"{self.filled(function, family, 0)} OVER (ORDER BY n)"

        return f"SELECT {self.select(make, 0.4)} FROM ({self.relation(depth)})"

    def other(self, depth):
        name, source = self.pick(["i", "d", "m", "s"]), self.relation(depth)
        array = self.filled("if({B}, array({X}, {X}), NULL)", FAMILIES[name], 1)
        columns = ", ".join(f"e {it}" if it == name else it for it in NAMES)
        view = f"LATERAL VIEW {self.pick(['', 'OUTER'])} explode({array}) AS e"
        rebuilt = self.filled("if({B}, named_struct('a', int({W}), 'b', {T}), st)", WHOLE, 1)
        exploded = f"SELECT {columns} FROM ({source}) {view}"
        return self.pick([exploded, f"SELECT {', '.join(FAMILIES)}, {rebuilt} st FROM ({source})"])


# What the database holds. It ignores case and trailing blanks.
DATABASE_SCHEMA = "i int, f float, m decimal(10,2), s string"
DATABASE_ROWS = [
    (at, 0.1, Decimal("0.5"), text) for at, text in enumerate(["gbp", "GBP", "GBP ", " ", "a"])
]
TYPES = {WHOLE: "int", FLOATING: "double", TEXT: "string"}
PLAIN = {WHOLE: "i", FLOATING: "d", TEXT: "s"}
USUAL = {WHOLE: ["0", "1", "5"], FLOATING: ["0D", "0.1D", "1D"], TEXT: ["'GBP'", "'gbp'", "''"]}
# The families of each kind's `x`, and how it is made. Y is a plain column and L a literal.
RISKS = {
    "udf": ("WFT", ["any_{T}({Y})", "coalesce(any_{T}({Y}), {Y})", "array(any_{T}({Y}))[0]"]),
    "nan": ("F", ["sqrt({Y})", "acos({Y})", "pow({Y}, 0.5)", "sin({Y})", "signum({Y})"]),
    "struct": (
        "W",
        [
            "(if(b, named_struct('p', {Y}), NULL)).p",
            "CASE WHEN b THEN named_struct('p', named_struct('q', {Y})) END.p.q",
            "CASE WHEN {Y} IS NULL THEN {Y} END",
        ],
    ),
    "database": ("T", ["{Y}", "{Y}", "CASE WHEN {Y} = {L} THEN 'GBP' ELSE 'gbp' END"]),
    "unknown type": (
        "FFWT",
        ["element_at(array({Y}), 1)", "map(1, {Y})[1]", "transform(array({Y}), v -> v)[0]"],
    ),
}
KEPT = [
    *("x IS NOT NULL", "x = {L}", "x IN ({L}, {L})", "x <> {L}", "x >= {L}", "x <= {L}"),
    *("x >= y", "x <=> {L}"),
]


def register_udfs(spark):
    """Register `any_int` and its like, which Spark takes to be deterministic, and are not."""
    for family, name in TYPES.items():
        answers = [None, None, *AWKWARD[PLAIN[family]][:12], *[NAN] * (family == FLOATING)]
        spark.udf.register(f"any_{name}", (lambda of: lambda _: random.choice(of))(answers), name)


class Chains:
    """Makes a value `x` of one risky kind, and takes it through a few steps that may narrow it."""

    def __init__(self, seed, kind, spark):
        self.pick, self.spark = random.Random(f"{kind} {seed}").choice, spark
        families, self.recipes = RISKS[kind]
        self.family, self.text = self.pick(families), []
        # Spark Connect does not show which database a view reads.
        self.may_use_views = kind != "database"

    def filled(self, recipe):
        while "{L}" in recipe:
            recipe = recipe.replace("{L}", self.pick(USUAL[self.family]), 1)
        self.text.append(recipe.format(Y=PLAIN[self.family], T=TYPES[self.family]))
        return self.text[-1]

    def query(self, source):
        rows = source.selectExpr(*map(self.filled, [f"{self.pick(self.recipes)} x", "{Y} y"]))
        steps = [self.filter] * 4 + [self.dropna, self.aggregate, self.choose, self.union]
        steps += [partial(self.join, how) for how in ("inner", "left")]
        steps += [self.through_view] * self.may_use_views
        for _ in range(self.pick([1, 1, 2])):
            rows = self.pick(steps)(rows)
        uses = ["x", "y", "x x0", "greatest(x, {L}) x1", "least(x, {L}) x2", "coalesce(x, {L}) x3"]
        return rows.selectExpr(*map(self.filled, uses))

    def filter(self, rows):
        return rows.where(self.filled(self.pick(KEPT)))

    def dropna(self, rows):
        self.text.append("dropna")
        return rows.dropna(subset=["x"])

    def aggregate(self, rows):
        self.text.append("max")
        return rows.groupBy("y").agg({"x": "max"}).toDF("y", "x").select("x", "y")

    def choose(self, rows):
        return rows.selectExpr(self.filled(f"CASE WHEN {self.pick(KEPT)} THEN x END x"), "y")

    def union(self, rows):
        return self.filter(rows.union(rows))

    def join(self, how, rows):
        self.text.append(f"{how} join")
        keys = self.spark.range(1).selectExpr(self.filled("{L} k"))
        return keys.join(rows, keys.k == rows["x" if how == "inner" else "y"], how).select("x", "y")

    def through_view(self, rows):
        rows.createOrReplaceTempView("chain")
        sql = f"WITH v AS (SELECT * FROM chain) SELECT * FROM v WHERE {self.pick(KEPT)}"
        return self.spark.sql(self.filled(sql))
