"""Decides whether a statement's tests of values may select a row of a run's time window."""

import operator
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from invaract_dagster.writes.periods import Period, calendar_part, periods_of
from invaract_dagster.writes.selection import ValueTest

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DAY = timedelta(days=1)


def may_select_from(
    window: tuple[datetime, datetime],
    tests: Sequence[ValueTest],
    key_format: str | None,
    is_date_column: bool,
) -> bool:
    """Return whether some time in the window may pass the tests of one column, or of one date."""
    local = Period(*(edge.replace(tzinfo=None) for edge in window))
    utc = Period(*(edge.astimezone(timezone.utc).replace(tzinfo=None) for edge in window))
    if local.end <= local.start:  # The clocks go back within it.
        local = Period(local.start, local.start + (utc.end - utc.start))
    # A time of day may be in UTC. A day's date is that of the partitions' own time zone.
    has_times = any(period.is_shorter_than_a_day for period in (local, *periods_named_by(tests)))
    readings = [local, utc] if has_times else [local]
    if all(map(date_part_tested, tests)):
        return any(_has_matching_hour(period, tests) for period in readings)
    return any(
        all(_may_pass(test, period, key_format, is_date_column) for test in tests)
        for period in readings
    )


def periods_named_by(tests: Sequence[ValueTest]) -> list[Period]:
    """Return the periods that the tests' values stand for, where those read as dates or times."""
    named = (periods_of(value, test.column, None) for test in tests for value in test.values)
    return [period for periods in named for period in periods]


def date_part_tested(test: ValueTest) -> str | None:
    """Return `year`, `month`, `day` or `hour` if the test is of that number of a date."""
    parts = {calendar_part(test.column, value) for value in test.values}
    return parts.pop() if len(parts) == 1 else None


def _has_matching_hour(window: Period, tests: Sequence[ValueTest]) -> bool:
    """Return whether the year, month, day and hour of some time in the window pass the tests."""
    parts = [
        (str(date_part_tested(test)), test.operator, list(map(int, test.values))) for test in tests
    ]
    step = timedelta(hours=1) if any(part == "hour" for part, _, _ in parts) else _DAY
    count = int((window.end - window.start) / step)
    times = (window.start + step * index for index in range(count))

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
    by_value = [periods_of(value, test.column, key_format) for value in test.values]
    if not (by_value and all(by_value)):
        return True
    periods = [period for readings in by_value for period in readings]
    if test.operator == "not in":
        return not any(start <= window.start and window.end <= end for start, end in periods)
    return any(
        {
            "in": start < window.end and window.start < end,
            "<": window.start < start,
            "<=": window.start < end,
            ">": (start + _DAY if is_date else start) < window.end,
            ">=": start < window.end,
        }[test.operator]
        for start, end in periods
    )
