"""Compares what a write replaces with the partitions that its run is for.

The guard does this before it redacts the write, and keeps only the answer, a `PartitionedRun`.
A write is said to miss its partitions only where its values prove that.
"""

import logging
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property
from urllib.parse import unquote

from invaract_dagster.contract.locations import (
    canonical_location,
    is_partition_folder,
    is_pattern,
    segments_below,
)
from invaract_dagster.contract.model import Dataset
from invaract_dagster.writes.model import ObservedWrite, PartitionedRun
from invaract_dagster.writes.periods import (
    Period,
    calendar_part,
    counts_other_units,
    date_in,
    periods_of,
)
from invaract_dagster.writes.selection import Selection, ValueTest
from invaract_dagster.writes.stored import Value

_log = logging.getLogger("invaract_dagster")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DAY = timedelta(days=1)
_Tests = Sequence[ValueTest]


class Dimension(Value):
    """The part of one dimension of an asset's partitions that a run is for."""

    name: str | None = None
    """Its name, if the asset has several dimensions."""
    column: str | None = None
    """The column that holds it, in lower case, if the asset names one."""
    window: tuple[datetime, datetime] | None = None
    """Where its time windows start and end, in the partitions' own time zone."""
    key_format: str | None = None
    keys: tuple[str, ...] = ()
    """Its keys, or for time windows the first and the last."""
    other_keys: tuple[str, ...] = ()
    """The keys of other runs, by which a column that the asset does not name is recognized."""
    covers_all: bool = False
    """Whether the run is for a range that has every partition of this dimension."""


class OwnPartitions(Value):
    """The partitions of an asset that a run is for."""

    dimensions: tuple[Dimension, ...]
    output: str | None = None
    """The asset's output, as `contract id/output name`. None stands for any that it writes."""
    may_replace_others: bool = False
    """Whether the asset says that a run replaces other partitions on purpose, though never all."""


def compare_with_run(
    write: ObservedWrite, output: Dataset, own: OwnPartitions, follows_own_write: bool
) -> PartitionedRun:
    """Return whether the write replaces other partitions of the output than the run's own."""
    covers_all = all(each.covers_all for each in own.dimensions)
    comparison = _PartitionComparison(
        write, output, own.dimensions, follows_own_write, own.may_replace_others
    )
    fault = None if covers_all else comparison.fault()
    return fault or PartitionedRun(covers_all=covers_all)


@dataclass
class _PartitionComparison:
    write: ObservedWrite
    output: Dataset
    dimensions: Sequence[Dimension]
    follows_own_write: bool
    may_replace_others: bool

    def fault(self) -> PartitionedRun | None:
        """Return how the write goes wrong. Beside the run's own partition it may name others."""
        alternatives = self._selection()
        missed = [
            _surest([self._other(it, tests) for it in self.dimensions]) for tests in alternatives
        ]
        if missed and all(missed) and not self.may_replace_others:
            return min(filter(None, missed), key=lambda each: each.is_column_named)
        return _surest([self._every(it, tests) for tests in alternatives for it in self.dimensions])

    @property
    def _is_removal(self) -> bool:
        return self.write.removes_rows or self.write.operation == "delete"

    def _selection(self) -> Selection:
        write = self.write
        if not (self._is_removal or write.save_mode == "overwrite"):
            return []
        in_path = list(_tests_in_path(write, self.output))
        if write.replaces_all_at_target:
            return [in_path]
        alternatives = _selection_of(write) or [[ValueTest("", "unknown")]]
        return [
            [*in_path, *(test._replace(column=test.column.lower()) for test in tests)]
            for tests in alternatives
        ]

    @cached_property
    def _partition_keys(self) -> set[str]:
        keys = (*self.output.partition_keys, *(self.write.partition_keys or ()))
        return set(map(str.lower, keys))

    @cached_property
    def _types(self) -> dict[str, str]:
        return {it.name.lower(): it.type.name for it in self.write.target.columns or ()}

    @cached_property
    def _keys_of_time(self) -> set[str]:
        is_time = re.compile("date|timestamp").match
        return {key for key in self._partition_keys if is_time(self._types.get(key, ""))}

    def _other(self, dimension: Dimension, tests: _Tests) -> PartitionedRun | None:
        """Return the fault if these tests let no row of the run's partitions through."""
        hours = [it for it in tests if dimension.window and _calendar_part(it) == "hour"]
        # In `day=2026-01-05/hour=3`, both must be right.
        dates = self._tests_of(dimension, tests)
        dates = [group for group in dates if group != hours]
        return _surest([self._miss(dimension, dates), self._miss(dimension, [hours] * bool(hours))])

    def _miss(self, dimension: Dimension, groups: Sequence[_Tests]) -> PartitionedRun | None:
        """Return the fault if none of these groups of tests lets the run's partitions through."""
        if not groups or any(self._may_hold(dimension, group) for group in groups):
            return None
        if self._is_removal and all(self._is_upkeep(dimension, group) for group in groups):
            return None
        columns = [test.column for group in groups for test in group]
        is_named = dimension.column in columns
        column = dimension.column if is_named else columns[-1]
        shown = None if "*" in str(column) else column
        return PartitionedRun(replaces="other", column=shown, is_column_named=is_named)

    def _tests_of(self, dimension: Dimension, tests: _Tests) -> list[_Tests]:
        """Return the tests of each column that may hold the dimension. A date's parts are one."""
        parts = [test for test in tests if dimension.window and _calendar_part(test)]
        if any(counts_other_units(test.column) for test in tests):
            parts = []  # The first week of a year may start in the year before.
        by_column: dict[str, list[ValueTest]] = {}
        for test in (each for each in tests if each not in parts):
            by_column.setdefault(test.column, []).append(test)
        if dimension.column in by_column:
            return [by_column[dimension.column]]
        taken = {each.column for each in self.dimensions}
        guessed = [
            group
            for column, group in by_column.items()
            if column not in taken
            and ("*" in column or self._may_be_guessed(dimension, column, tests))
            and any(_is_value_of(dimension, column, it) for test in group for it in test.values)
        ]
        return [*guessed, parts] if parts else [*guessed]

    def _may_be_guessed(self, dimension: Dimension, column: str, tests: _Tests) -> bool:
        """Return whether nothing speaks against taking a column for the dimension's."""
        has_other_column = dimension.column not in (None, "hour")
        if has_other_column or (self._is_removal and column not in self._partition_keys):
            return False
        untested = self._partition_keys - {test.column for test in tests if test.values}
        if dimension.window:
            return untested.isdisjoint(self._keys_of_time)
        return not untested or len(self._partition_keys) <= len(self.dimensions)

    def _may_hold(self, dimension: Dimension, tests: _Tests) -> bool:
        """Return whether a row of the run's partitions may pass these tests."""
        if dimension.window:
            # A key is right by definition, even in a format that reads as another time.
            keys = set(dimension.keys)
            tests = [it for it in tests if it.operator != "in" or keys.isdisjoint(it.values)]
            return not tests or self._may_fall_in(dimension.window, tests, dimension.key_format)
        own = set(map(_comparable, dimension.keys))
        for test in tests:
            if test.operator == "in":
                own &= set(map(_comparable, test.values))
            elif test.operator == "not in":
                own -= set(map(_comparable, test.values))
        return bool(own)

    def _may_fall_in(
        self, window: tuple[datetime, datetime], tests: _Tests, key_format: str | None
    ) -> bool:
        local = Period(*(each.replace(tzinfo=None) for each in window))
        utc = Period(*(each.astimezone(timezone.utc).replace(tzinfo=None) for each in window))
        if local.end <= local.start:  # The clocks go back within it.
            local = Period(local.start, local.start + (utc.end - utc.start))
        values = (periods_of(it, test.column, None) for test in tests for it in test.values)
        # A time of day may be in UTC. A day's date is that of the partitions' own time zone.
        has_times = any(it.is_shorter_than_a_day for periods in values for it in periods)
        zones = [local, utc] if has_times or local.is_shorter_than_a_day else [local]
        if all(map(_calendar_part, tests)):
            return any(_has_matching_hour(each, tests) for each in zones)
        is_date = self._types.get(tests[0].column) == "date"
        return any(
            all(_may_pass(test, each, key_format, is_date) for test in tests) for each in zones
        )

    def _is_upkeep(self, dimension: Dimension, tests: _Tests) -> bool:
        """Return whether a removal expires old rows, and is not the first half of an overwrite."""
        is_cut_off = any(test.operator in ("<", "<=") for test in tests) and not any(
            test.operator in (">", ">=") for test in tests
        )
        if not (dimension.window and (is_cut_off or self.follows_own_write)):
            return False
        start = dimension.window[0]
        return not self._may_fall_in((start, start + 366 * _DAY), tests, dimension.key_format)

    def _every(self, dimension: Dimension, tests: _Tests) -> PartitionedRun | None:
        """Return the fault if the tests select rows by other partition keys alone, or by none."""
        if dimension.covers_all or is_pattern(self.output.location):
            return None
        if self.write.partition_overwrite_mode == "dynamic" and self.write.partition_keys != ():
            return None
        if tests and (self._is_removal or self._tests_of(dimension, tests)):
            return None
        if any(it.operator == "unknown" or it.column not in self._partition_keys for it in tests):
            return None
        if dimension.window and any(
            periods_of(v, it.column, None) for it in tests for v in it.values
        ):
            return None
        untested = self._partition_keys - {test.column for test in tests}
        if dimension.column:
            candidates = untested & {dimension.column} if tests else {dimension.column}
        else:
            candidates = untested & {str(dimension.name).lower()}
            candidates = candidates or (
                untested & self._keys_of_time if dimension.window else set()
            )
        if not candidates:
            return None
        is_named = dimension.column is not None
        return PartitionedRun(replaces="every", column=min(candidates), is_column_named=is_named)


def _selection_of(write: ObservedWrite) -> Selection:
    try:
        return write.selection() if write.selection else []
    except Exception:
        # A condition that cannot be read proves nothing, and must not stop a correct job.
        _log.debug("could not tell which rows a write replaces", exc_info=True)
        return []


def _surest(faults: Sequence[PartitionedRun | None]) -> PartitionedRun | None:
    return max(filter(None, faults), key=lambda each: each.is_column_named, default=None)


def _tests_in_path(write: ObservedWrite, output: Dataset) -> Iterator[ValueTest]:
    """Yield what the target's folders say: those below the output, and those that a `*` matches.

    Where the folders name no column, the pattern stands for one. Its value is the date that they
    spell together, as `2026/01/05` does, and each wildcard's own text may be a key as well.
    """
    path = next(iter(write.target.paths), "")
    if write.target.table or (below := segments_below(output.path, path)) is None:
        return
    patterns = [*canonical_location(output.path).split("/"), *("*" for _ in below)]
    pairs = zip(reversed(patterns), reversed(canonical_location(path).split("/")), strict=False)
    matched = [(pattern, unquote(name)) for pattern, name in pairs if "*" in pattern][::-1]
    names = []
    for pattern, name in matched:
        if is_partition_folder(name):
            column, _, value = name.partition("=")
            yield ValueTest(column.lower(), "in", (value,))
        else:
            start, end = pattern.index("*"), len(pattern) - pattern.rindex("*") - 1
            names.append((pattern, name, name[start : len(name) - end]))
    if names:
        column = "/".join(pattern for pattern, _, _ in names).lower()
        yield ValueTest(column, "in", (date_in("/".join(name for _, name, _ in names)),))
        for at, (_, _, wildcard) in enumerate(names):
            yield ValueTest(f"{column}#{at}", "in", (wildcard,))


def _is_value_of(dimension: Dimension, column: str, value: str) -> bool:
    if dimension.window:
        return bool(periods_of(value, column, dimension.key_format))
    return _comparable(value) in map(_comparable, (*dimension.keys, *dimension.other_keys))


def _comparable(key: str) -> str:
    """Return a key less its case, punctuation and leading zeros, which a column may not keep."""
    return re.sub(r"[\W_]", "", key).casefold().lstrip("0")


def _calendar_part(test: ValueTest) -> str | None:
    parts = {calendar_part(test.column, value) for value in test.values}
    return parts.pop() if len(parts) == 1 else None


def _has_matching_hour(window: Period, tests: _Tests) -> bool:
    """Return whether the year, month, day and hour of some time in the window pass the tests."""
    parts = [(str(_calendar_part(it)), it.operator, list(map(int, it.values))) for it in tests]
    step = timedelta(hours=1) if any(part == "hour" for part, _, _ in parts) else _DAY
    count = int((window.end - window.start) / step)
    times = (window.start + step * at for at in range(count))

    def passes(number: int, comparison: str, values: Sequence[int]) -> bool:
        if comparison in _ORDERS:
            return bool(_ORDERS[comparison](number, values[0]))
        return (number in values) == (comparison == "in")

    return any(
        all(passes(getattr(time, part), comparison, values) for part, comparison, values in parts)
        for time in (*times, window.start, window.end - timedelta(microseconds=1))
    )


def _may_pass(test: ValueTest, window: Period, key_format: str | None, is_date: bool) -> bool:
    """Return whether some time in the window may pass the test. It may if a value is no time."""
    readings = [periods_of(value, test.column, key_format) for value in test.values]
    if not (readings and all(readings)):
        return True
    periods = [period for each in readings for period in each]
    if test.operator == "not in":
        return not any(it.start <= window.start and window.end <= it.end for it in periods)
    return any(
        {
            "in": it.start < window.end and window.start < it.end,
            "<": window.start < it.start,
            "<=": window.start < it.end,
            ">": (it.start + _DAY if is_date else it.start) < window.end,
            ">=": it.start < window.end,
        }[test.operator]
        for it in periods
    )
