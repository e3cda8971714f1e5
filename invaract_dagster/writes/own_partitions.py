"""Compares what a write replaces with the partitions that its run is for.

The guard does this before it redacts the write, and keeps only the answer, a `PartitionedRun`.
A write is at fault only where its values prove one of two mistakes:

- It replaces only other partitions, as `day = '2026-01-04'` does in the run for the 5th.
- It replaces every partition, as `region = 'north'` does in a table that is split by day too.

If the asset does not name the column that holds its partitions, that column is guessed.
"""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import unquote

from invaract_dagster.contract import locations
from invaract_dagster.contract.model import Dataset
from invaract_dagster.grouping import grouped
from invaract_dagster.writes.model import ObservedWrite, PartitionedRun
from invaract_dagster.writes.selection import Selection, ValueTest
from invaract_dagster.writes.stored import Value
from invaract_dagster.writes.time_windows import (
    counts_other_units,
    date_in,
    date_part_tested,
    may_select_from,
    periods_named_by,
    periods_of,
)

_log = logging.getLogger("invaract_dagster")
_YEAR = timedelta(days=366)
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
    """Return whether the write replaces other partitions of the output than the run's own.

    `follows_own_write` says that the job has already written this output.
    """
    if all(dimension.covers_all for dimension in own.dimensions):
        return PartitionedRun(covers_all=True)
    checks = [
        _DimensionCheck(write, output, dimension, own.dimensions, follows_own_write)
        for dimension in own.dimensions
    ]
    alternatives = _replaced_rows(write, output)
    misses = [
        _surest(each.replaces_only_others(tests) for each in checks) for tests in alternatives
    ]
    # Beside the run's own partition a write may name others, so every alternative must miss.
    if misses and all(misses) and not own.may_replace_others:
        return min(filter(None, misses), key=lambda miss: miss.is_column_named)
    faults = (check.replaces_every_value(tests) for tests in alternatives for check in checks)
    return _surest(faults) or PartitionedRun()


@dataclass
class _DimensionCheck:
    """Compares the rows that one write selects with one dimension of the run's partitions."""

    _write: ObservedWrite
    _output: Dataset
    _dimension: Dimension
    _all_dimensions: Sequence[Dimension]
    _follows_own_write: bool

    def __post_init__(self) -> None:
        write, output = self._write, self._output
        self._types = {each.name.lower(): each.type.name for each in write.target.columns or ()}
        self._keys = set(map(str.lower, (*output.partition_keys, *(write.partition_keys or ()))))
        self._time_keys = {
            key for key in self._keys if self._types.get(key, "").startswith(("date", "timestamp"))
        }

    def replaces_only_others(self, tests: _Tests) -> PartitionedRun | None:
        """Return the fault if these tests select no row of the run's partitions."""
        # In `day=2026-01-05/hour=3`, both the date and the hour must be right.
        hours = [test for test in self._date_part_tests(tests) if date_part_tested(test) == "hour"]
        dates = [group for group in self._tests_by_candidate_column(tests) if group != hours]
        by_hour = self._fault_if_all_miss([hours]) if hours else None
        return _surest([self._fault_if_all_miss(dates), by_hour])

    def replaces_every_value(self, tests: _Tests) -> PartitionedRun | None:
        """Return the fault if the tests select rows by other partition keys alone, or by none."""
        write, dimension = self._write, self._dimension
        is_dynamic = write.partition_overwrite_mode == "dynamic" and write.partition_keys != ()
        if dimension.covers_all or locations.is_pattern(self._output.location) or is_dynamic:
            return None
        if tests and not self._tests_only_other_keys(tests):
            return None
        untested = self._keys - {test.column for test in tests}
        if dimension.column:
            columns = untested & {dimension.column} if tests else {dimension.column}
        else:
            time_keys = self._time_keys if dimension.window else set()
            columns = untested & {str(dimension.name).lower()} or untested & time_keys
        if not columns:
            return None
        is_named = dimension.column is not None
        return PartitionedRun(replaces="every", column=min(columns), is_column_named=is_named)

    def _tests_only_other_keys(self, tests: _Tests) -> bool:
        """Return whether an overwrite tests only partition keys that cannot hold the dimension."""
        return not (
            _only_removes(self._write)
            or self._tests_by_candidate_column(tests)
            or any(test.operator == "unknown" or test.column not in self._keys for test in tests)
            or (self._dimension.window and periods_named_by(tests))
        )

    def _fault_if_all_miss(self, groups: Sequence[_Tests]) -> PartitionedRun | None:
        """Return the fault if no group of tests may select a row of the run's partitions."""
        if not groups or any(map(self._may_select_own_rows, groups)):
            return None
        if _only_removes(self._write) and all(map(self._expires_old_rows, groups)):
            return None
        columns = [test.column for group in groups for test in group]
        is_named = self._dimension.column in columns
        column = self._dimension.column if is_named else columns[-1]
        shown = None if "*" in str(column) else column
        return PartitionedRun(replaces="other", column=shown, is_column_named=is_named)

    def _date_part_tests(self, tests: _Tests) -> list[ValueTest]:
        return list(filter(date_part_tested, tests)) if self._dimension.window else []

    def _tests_by_candidate_column(self, tests: _Tests) -> list[_Tests]:
        """Group the tests of each column that may hold the dimension. A date's parts are one."""
        # The first week of a year may start in the year before.
        has_other_units = any(counts_other_units(test.column) for test in tests)
        date_parts = [] if has_other_units else self._date_part_tests(tests)
        by_column = grouped((test.column, test) for test in tests if test not in date_parts)
        if self._dimension.column in by_column:
            return [by_column[self._dimension.column]]
        named = {dimension.column for dimension in self._all_dimensions}
        guessed: list[_Tests] = [
            group
            for column, group in by_column.items()
            if column not in named
            and ("*" in column or self._may_guess_column(column, tests))
            and any(self._reads_as_key(value, column) for test in group for value in test.values)
        ]
        return [*guessed, date_parts] if date_parts else guessed

    def _may_guess_column(self, column: str, tests: _Tests) -> bool:
        """Return whether nothing speaks against taking a column for the dimension's."""
        has_other_column = self._dimension.column not in (None, "hour")
        if has_other_column or (_only_removes(self._write) and column not in self._keys):
            return False
        untested = self._keys - {test.column for test in tests if test.values}
        if self._dimension.window:
            return untested.isdisjoint(self._time_keys)
        return not untested or len(self._keys) <= len(self._all_dimensions)

    def _reads_as_key(self, value: str, column: str) -> bool:
        """Return whether the value could be a key of this dimension, of this run or another."""
        dimension = self._dimension
        if dimension.window:
            return bool(periods_of(value, column, dimension.key_format))
        return _plain_key(value) in map(_plain_key, (*dimension.keys, *dimension.other_keys))

    def _may_select_own_rows(self, tests: _Tests) -> bool:
        """Return whether a row of the run's partitions may pass these tests."""
        if window := self._dimension.window:
            # A key is right by definition, even in a format that reads as another time.
            keys = set(self._dimension.keys)
            tests = [
                each for each in tests if each.operator != "in" or keys.isdisjoint(each.values)
            ]
            return not tests or self._may_select_from(window, tests)
        keys = set(map(_plain_key, self._dimension.keys))
        for test in tests:
            if test.operator == "in":
                keys &= set(map(_plain_key, test.values))
            elif test.operator == "not in":
                keys -= set(map(_plain_key, test.values))
        return bool(keys)

    def _expires_old_rows(self, tests: _Tests) -> bool:
        """Return whether a removal expires old rows, and is not the first half of an overwrite."""
        operators = {test.operator for test in tests}
        is_cut_off = operators & {"<", "<="} and not operators & {">", ">="}
        if not (self._dimension.window and (is_cut_off or self._follows_own_write)):
            return False
        start = self._dimension.window[0]
        return not self._may_select_from((start, start + _YEAR), tests)

    def _may_select_from(self, window: tuple[datetime, datetime], tests: _Tests) -> bool:
        is_date_column = self._types.get(tests[0].column) == "date"
        return may_select_from(window, tests, self._dimension.key_format, is_date_column)


def _only_removes(write: ObservedWrite) -> bool:
    return write.removes_rows or write.operation == "delete"


def _replaced_rows(write: ObservedWrite, output: Dataset) -> Selection:
    """Return the rows that the write replaces or removes, by its folder and its condition."""
    if not (_only_removes(write) or write.save_mode == "overwrite"):
        return []
    in_path = list(_tests_in_path(write, output))
    if write.replaces_all_at_target:
        return [in_path]
    alternatives: Selection = []
    try:
        alternatives = write.selection() if write.selection else []
    except Exception:
        # A condition that cannot be read proves nothing, and must not stop a correct job.
        _log.debug("could not tell which rows a write replaces", exc_info=True)
    return [
        [*in_path, *(test._replace(column=test.column.lower()) for test in tests)]
        for tests in alternatives or [[ValueTest("", "unknown")]]
    ]


def _surest(faults: Iterable[PartitionedRun | None]) -> PartitionedRun | None:
    """Return the first fault whose column the asset names, or else the first of any kind."""
    return max(filter(None, faults), key=lambda fault: fault.is_column_named, default=None)


def _tests_in_path(write: ObservedWrite, output: Dataset) -> Iterator[ValueTest]:
    """Yield what the target's folders say: those below the output, and those that a `*` matches.

    Where the folders name no column, the pattern stands for one. Its value is the date that they
    spell together, as `2026/01/05` does, and each wildcard's own text may be a key as well.
    """
    path = next(iter(write.target.paths), "")
    if write.target.table or (below := locations.segments_below(output.path, path)) is None:
        return
    patterns = [*locations.canonical_location(output.path).split("/"), *("*" for _ in below)]
    folders = locations.canonical_location(path).split("/")
    pairs = zip(reversed(patterns), reversed(folders), strict=False)
    matched = [(pattern, unquote(name)) for pattern, name in pairs if "*" in pattern][::-1]
    names = []
    for pattern, name in matched:
        if locations.is_partition_folder(name):
            column, _, value = name.partition("=")
            yield ValueTest(column.lower(), "in", (value,))
        else:
            start, end = pattern.index("*"), len(pattern) - pattern.rindex("*") - 1
            names.append((pattern, name, name[start : len(name) - end]))
    if names:
        column = "/".join(pattern for pattern, _, _ in names).lower()
        yield ValueTest(column, "in", (date_in("/".join(name for _, name, _ in names)),))
        for index, (_, _, wildcard) in enumerate(names):
            yield ValueTest(f"{column}#{index}", "in", (wildcard,))


def _plain_key(key: str) -> str:
    """Return a key less its case, punctuation and leading zeros, which a column may not keep."""
    return re.sub(r"[\W_]", "", key).casefold().lstrip("0")
