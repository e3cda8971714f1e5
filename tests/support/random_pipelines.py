"""Random DataFrame pipelines. Each frame has a number `k` to join on, and marked text."""

import itertools
import random

from pyspark.sql import Window
from pyspark.sql import functions as F

TEXT = "string"
PAIR = "struct<p:string,q:string>"
TEXTS = "array<string>"
PAIRS = f"array<{PAIR}>"
MAP = "map<string,string>"
COMPARABLE = [TEXT, TEXT, PAIR, TEXTS, PAIRS]

# Ways to make a value of each type. The first needs nothing but text.
RECIPES = {
    TEXT: [
        ("concat_ws('', {}, {})", TEXT, TEXT),
        ("coalesce({}, {})", TEXT, TEXT),
        ("if(k = 1, {}, {})", TEXT, TEXT),
        ("nullif({}, {})", TEXT, TEXT),
        ("({}).p", PAIR),
        ("({}).q", PAIR),
        ("to_json({})", PAIRS),
        ("array_join({}, '')", TEXTS),
        ("try_element_at(map_values({}), 1)", MAP),
        ("aggregate({}, {}, (t, e) -> concat(t, e.q))", PAIRS, TEXT),
    ],
    PAIR: [
        ("named_struct('p', {}, 'q', {})", TEXT, TEXT),
        (f"CAST(named_struct('q', {{}}, 'p', {{}}) AS {PAIR})", TEXT, TEXT),
        ("CASE WHEN k = 0 THEN {} ELSE {} END", PAIR, PAIR),
        ("try_element_at({}, -1)", PAIRS),
    ],
    TEXTS: [
        ("array({}, {})", TEXT, TEXT),
        ("({}).q", PAIRS),
        ("map_keys({})", MAP),
        ("transform({}, e -> concat(e.p, {}))", PAIRS, TEXT),
        ("zip_with({}, {}, (e, f) -> f)", TEXTS, TEXTS),
        ("array_append({}, {})", TEXTS, TEXT),
    ],
    PAIRS: [
        ("array(named_struct('p', {}, 'q', {}))", TEXT, TEXT),
        ("concat({}, array({}))", PAIRS, PAIR),
        ("filter({}, e -> e.p IS NOT NULL)", PAIRS),
        ("transform({}, e -> named_struct('p', e.q, 'q', e.p))", PAIRS),
        (f"CAST(arrays_zip({{}}, {{}}) AS {PAIRS})", TEXTS, TEXTS),
        (f"CAST(map_entries({{}}) AS {PAIRS})", MAP),
    ],
    MAP: [
        ("map(concat_ws('', {}), {})", TEXT, TEXT),
        ("transform_values({}, (e, f) -> concat(e, {}))", MAP, TEXT),
    ],
}


class Pipelines:
    def __init__(self, seed, inputs):
        self._random = random.Random(seed)
        self._inputs = inputs
        self._names = (f"c{number}" for number in itertools.count())

    def frame(self, steps):
        frame = self._project(self._random.choice(self._inputs))
        for _ in range(steps):
            frame = self._random.choice(self._STEPS)(self, frame)
        return frame

    def _value(self, frame, kind, depth=2):
        columns = [name for name, data_type in frame.dtypes if data_type == kind]
        if columns and (depth <= 0 or self._random.random() < 0.4):
            return self._random.choice(columns)
        if depth <= 0 and kind == TEXT:
            return "'plain'"
        template, *parts = self._random.choice(RECIPES[kind] if depth > 0 else RECIPES[kind][:1])
        return template.format(*(self._value(frame, part, depth - 1) for part in parts))

    def _column(self, frame, kind=None):
        return F.expr(self._value(frame, kind or self._random.choice(COMPARABLE)))

    def _named(self, column):
        return column.alias(next(self._names))

    def _project(self, frame, kinds=None):
        kinds = kinds or [TEXT, TEXT, *self._random.sample(COMPARABLE, 2)]
        return frame.select("k", *(self._named(self._column(frame, kind)) for kind in kinds))

    def _other(self, frame):
        """Another input, or the same frame again."""
        return self._random.choice([*self._inputs, frame])

    def _join(self, frame):
        how = self._random.choice(["inner", "left", "right", "full", "semi"])
        return frame.join(self._project(self._other(frame)), "k", how)

    def _set_operation(self, frame):
        other = self._project(self._other(frame), [kind for _, kind in frame.dtypes[1:]])
        return self._random.choice([frame.union, frame.union, frame.exceptAll])(other)

    def _aggregate(self, frame):
        frame = self._project(frame)
        grouping = self._random.choice([frame.groupBy, frame.rollup, frame.cube])
        function = self._random.choice([F.max, F.first, F.last])
        return grouping("k", frame.columns[1]).agg(
            self._named(function(self._column(frame))),
            self._named(F.collect_list(self._column(frame, PAIR))),
        )

    def _window(self, frame):
        window = Window.partitionBy("k").orderBy(self._column(frame, TEXT))
        function = self._random.choice([F.lag, F.lead, F.first, F.max])
        return frame.select("*", self._named(function(self._column(frame)).over(window)))

    def _generate(self, frame):
        call = self._random.choice(
            [
                f"inline({self._value(frame, PAIRS)})",
                f"explode({self._value(frame, MAP)})",
                f"stack(2, {', '.join(self._value(frame, TEXT) for _ in range(4))})",
            ]
        )
        return frame.selectExpr("*", f"{call} AS ({next(self._names)}, {next(self._names)})")

    def _pivot(self, frame):
        pivoted = frame.groupBy("k").pivot("k", [0, 1]).agg(F.max(self._column(frame, TEXT)))
        return pivoted.toDF("k", next(self._names), next(self._names))

    def _unpivot(self, frame):
        frame = self._project(frame, [TEXT, TEXT, PAIR])
        key, first, second, kept = frame.columns
        return frame.unpivot([key, kept], [first, second], next(self._names), next(self._names))

    def _edit_struct(self, frame):
        pair, text = self._column(frame, PAIR), self._column(frame, TEXT)
        edited = pair.withField("r", text).dropFields(self._random.choice("pq")).cast(PAIR)
        return frame.select("*", self._named(edited))

    def _subquery(self, frame):
        other = self._project(self._random.choice(self._inputs))
        inner = f"SELECT max({self._value(other, TEXT)}) {next(self._names)} FROM {{other}} i"
        query = self._random.choice(
            [
                f"SELECT *, ({inner}) {next(self._names)} FROM {{frame}} o",
                f"SELECT * FROM {{frame}} o, LATERAL ({inner})",
                f"WITH w AS ({inner}) SELECT * FROM {{frame}}, w",
            ]
        )
        return frame.sparkSession.sql(query, frame=frame, other=other)

    def _shape_rows(self, frame):
        return frame.distinct().orderBy(self._column(frame, TEXT)).limit(20)

    def _checkpoint(self, frame):
        return frame.localCheckpoint()

    _STEPS = (
        *(_project, _join, _set_operation) * 2,
        *(_aggregate, _window, _generate, _pivot, _unpivot, _edit_struct, _subquery),
        *(_shape_rows, _checkpoint),
    )
