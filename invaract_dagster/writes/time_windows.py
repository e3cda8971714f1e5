"""Reads a statement's values as periods of time, to tell whether it may touch a run's window."""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from invaract_dagster.writes.selection import ValueTest

_DAY, _HOUR, _INSTANT = timedelta(days=1), timedelta(hours=1), timedelta(microseconds=1)
_MOMENT = re.compile(
    r"(?P<year>(?:19|20)\d\d)(?:(?P<mark>[-_/.]?)(?P<month>\d\d)(?:(?P=mark)(?P<day>\d\d)"
    r"(?:[-_/T ]?(?P<hour>\d\d)(?:[-_:]?(?P<minute>\d\d)"
    r"(?P<second>[-_:]?\d\d(?:\.\d+)?)?)?)?)?)?"
)
_CALENDAR_PART = re.compile(r"(?:.*_)?(year|month|day|hour)")
_OTHER_CALENDAR = re.compile(r"week|quarter|fiscal")
_PART_VALUES = {"year": range(1900, 2100), "month": range(1, 13), "day": range(1, 32)}
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_DAY = timedelta(days=1)


class Period(NamedTuple):
    """A stretch of wall-clock time, which includes its start and not its end."""

    start: datetime
    end: datetime

    @property
    def is_shorter_than_a_day(self) -> bool:
        return self.end - self.start < _DAY - _HOUR  # The day that a clock changes has 23 hours.


def periods_of(value: str, column: str, key_format: str | None) -> list[Period]:
    """Return each period that a value may stand for: as an ordinary date, and as a partition key.

    `column` is its column's name, or the pattern that its folder matches.

    >>> [str(period.end) for period in periods_of("2026-01-05", "day", None)]
    ['2026-01-06 00:00:00']
    >>> [str(period.end) for period in periods_of("2026-01-01", "month", None)]
    ['2026-02-01 00:00:00']
    """
    periods = []
    with suppress(ValueError):
        if (found := _MOMENT.fullmatch(value)) and (period := _period(found, column)):
            periods.append(period)
    with suppress(ValueError, re.error):
        if key_format:
            start = datetime.strptime(value, key_format).replace(tzinfo=None)
            length = _INSTANT if "%H" in key_format else _DAY
            periods.append(_widen_to_column_unit(Period(start, start + length), column))
    return periods


def _period(found: re.Match[str], column: str) -> Period | None:
    year, month, day, hour, minute = (
        int(found[part] or default)
        for part, default in (("year", 0), ("month", 1), ("day", 1), ("hour", 0), ("minute", 0))
    )
    start = datetime(year, month, day, hour, minute)
    if found["second"] and "*" in column:
        return None  # Such a folder is named after the time at which its job ran.
    if found["day"]:
        length = timedelta(minutes=1) if found["minute"] else _HOUR if found["hour"] else _DAY
        return _widen_to_column_unit(Period(start, start + length), column)
    # `2026-10` may be a week, and `202601` or `2026` may be a shop's number.
    unit = "month" if found["month"] else "year"
    if counts_other_units(column) or not (found["mark"] or unit in column):
        return None
    return _widen_to_column_unit(Period(start, start), unit)


def _widen_to_column_unit(period: Period, column: str) -> Period:
    """Stretch a period to the unit that its column is named after, which its first day labels."""
    start = period.start
    if "week" in column:
        return Period(start, start + 7 * _DAY)
    for unit, months in (("month", 1), ("quarter", 3), ("year", 12)):
        if unit in column and start.day == 1:
            years, month = divmod(start.month - 1 + months, 12)
            return Period(start, datetime(start.year + years, month + 1, 1))
    if column.endswith(("day", "date")) and (start.hour, start.minute) == (0, 0):
        return Period(start, start + _DAY)
    return period


def date_in(name: str) -> str:
    """Return the date or time within a folder's name, or else the whole name.

    >>> date_in("orders_2026-01-05.csv"), date_in("batch_7")
    ('2026-01-05', 'batch_7')
    """
    found = re.search(rf"(?<![^\W_]){_MOMENT.pattern}(?![^\W_])", name)
    return found[0] if found else name


def calendar_part(column: str, value: str) -> str | None:
    """Return `year`, `month`, `day` or `hour` if the column holds that number of a date.

    >>> calendar_part("order_month", "03"), calendar_part("day", "2026-01-05")
    ('month', None)
    """
    found = _CALENDAR_PART.fullmatch(column)
    if not (found and value.isdecimal()) or counts_other_units(column):
        return None
    return found[1] if int(value) in _PART_VALUES.get(found[1], range(24)) else None


def counts_other_units(column: str) -> bool:
    """Return whether the column is named after weeks, quarters or a fiscal calendar."""
    return _OTHER_CALENDAR.search(column) is not None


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
