"""Finds the parts of a name or a path that change from run to run, such as dates and run ids.

A draft has `*` for them in its locations, and a fingerprint leaves them out.
"""

import re
from collections.abc import Iterable, Sequence

from invaract_dagster.grouping import grouped

_YEAR = r"(?:19|20)\d\d"
_MONTH = r"(?:0[1-9]|1[0-2])"
_DAY = r"(?:0[1-9]|[12]\d|3[01])"
_MONTH_NAME = (
    r"(?<![a-z])(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
_PERIOD = rf"(?:{_MONTH_NAME}|(?<![a-z])(?:q[1-4]|(?:w|wk|week)[-_]?\d\d?))"
_ZONE = r"(?:Z|\+\d\d(?::?\d\d)?|-\d\d:\d\d)"
_TIME = rf"[T_ -]?\d\d(?:(?:[-_:.hm]|%3A)?\d\d){{0,2}}(?:\.?\d{{3,9}})?{_ZONE}?"
_DATES = (
    rf"{_YEAR}[-_.]?{_MONTH}[-_.]?{_DAY}(?:{_TIME})?",
    rf"{_YEAR}[-_.]\d\d?[-_.]\d\d?",
    rf"\d\d?[-_.]\d\d?[-_.]{_YEAR}",
    rf"(?:{_DAY}{_MONTH}|{_MONTH}{_DAY})20\d\d",
    rf"\d\d?[-_. ]?{_MONTH_NAME}[-_. ]?(?:{_YEAR}|\d\d)(?:{_TIME})?",
    rf"{_MONTH_NAME}[-_. ]?\d\d?[-_. ]{_YEAR}",
    rf"{_YEAR}[-_. ]?{_MONTH_NAME}[-_. ]?\d\d?",
    rf"{_YEAR}[-_.]?(?:{_MONTH}|{_PERIOD})",
    rf"(?:{_MONTH}[-_.]|{_PERIOD}[-_. ]?){_YEAR}",
    r"(?:1[5-9]|2\d)\d{8}(?:\.\d{1,9}|\d{3}|\d{6})?",  # The time since 1970.
    rf"[23]\d(?P<separator>[-_.]?){_MONTH}(?P=separator){_DAY}",
)
_DATE = re.compile(rf"(?<!\d)(?:{'|'.join(_DATES)})(?!\d)", re.IGNORECASE)
_UUID = re.compile(
    r"(?<![0-9a-f])[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12}(?![0-9a-f])", re.IGNORECASE
)

_RUN_WORD = r"(?:batch|run|load|chunk|seq|snapshot|attempt|drop|delivery|epoch|increment)"
_RUN_LABEL = rf"{_RUN_WORD}(?:[-_]?(?:id|no|num|number))?"
_NUMBERED_RUN = re.compile(
    rf"(?<![a-z])({_RUN_LABEL}[-_]?)(?:[0-9a-f]{{8,}}|\d+)(?![a-z\d])", re.IGNORECASE
)
_RUN_FOLDER = re.compile(rf"{_RUN_LABEL}(?:e?s)?", re.IGNORECASE)
_RUN_KEY = re.compile(
    rf"({_RUN_LABEL}|(?:\w+_)?(?:year|month|week|day|hour|minute|date|dt|ds|ts))=.*", re.IGNORECASE
)
_DATE_PART = re.compile(rf"\d\d?|{_MONTH}{_DAY}|{_PERIOD}", re.IGNORECASE)
_SHORT_ID = re.compile(r"(?<=\*[-_])(?=[a-f]*\d)[0-9a-f]{6,}(?![A-Za-z\d])")
_PADDED_COUNTER = re.compile(r"(?:^|(?<=[-_]))0\d{2,}(?=\.|$)")
_ADJOINING_STARS = re.compile(r"\*(?:[-_.]?\*|[-_]\d+(?![A-Za-z\d]))+")

_ISO_TIME = (
    r"(?:[ T_-]\d\d:\d\d(?::\d\d(?:\.\d+)?)?|[T_-](?:\d{6}|\d\d[_-]\d\d[_-]\d\d))"
    r"(?:Z|[+-]\d\d:?\d\d)?"
)
_DATE_OR_UUID = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])"
    rf"|(?<!\d)(?<!\d\.)20\d\d(?:[-/_]{_MONTH}(?:[-/_]{_DAY}(?:{_ISO_TIME})?)?"
    rf"|{_MONTH}{_DAY}(?:{_ISO_TIME}|\d{{6}}|\d\d)?)(?!\d)"
)

_TEMP_FOLDERS = ("tmp", "temp", "t")
_OWN_STEPS = 3
"""With no root, this many steps at the end of a path are taken to belong to the dataset."""


def without_run_values(text: str) -> str:
    """Blank the dates of this century and the UUIDs in any text, such as a query's literal.

    It blanks less than `name_pattern` does, since any other number in a literal may be logic.
    """
    return _DATE_OR_UUID.sub("<run>", text)


def name_pattern(name: str) -> str:
    """Return a file's, folder's or table's name with `*` for each date, run id and batch number.

    >>> name_pattern("orders_2026-01-02.csv"), name_pattern("batch_7"), name_pattern("top_100")
    ('orders_*.csv', 'batch_*', 'top_100')
    """
    if key := _RUN_KEY.fullmatch(name):
        return f"{key[1]}=*"
    name = _DATE.sub("*", _UUID.sub("*", name))
    name = _SHORT_ID.sub("*", name)
    name = _PADDED_COUNTER.sub("*", _NUMBERED_RUN.sub(r"\1*", name))
    return _ADJOINING_STARS.sub("*", name)


def steps_pattern(steps: Sequence[str]) -> list[str]:
    """Return the steps of a path as patterns. What a bare number is depends on its neighbours.

    >>> steps_pattern(["logs", "2026", "01", "02", "v2"]), steps_pattern(["batches", "7"])
    (['logs', '*', '*', '*', 'v2'], ['batches', '*'])
    """
    patterns = list(map(name_pattern, steps))
    for at, step in enumerate(steps):
        number, dot, extension = step.partition(".")
        later = steps[at + 1 :]
        starts_date = re.fullmatch(_YEAR, step) and any(
            _DATE_PART.fullmatch(each.partition(".")[0]) or _DATE.search(each) for each in later
        )
        goes_on = at and _DATE_PART.fullmatch(number) and patterns[at - 1] == "*"
        is_run = at and number.isdecimal() and _RUN_FOLDER.fullmatch(steps[at - 1])
        if starts_date or goes_on or is_run:
            patterns[at] = f"*{dot}{extension}"
    return patterns


def unrooted_pattern(steps: Sequence[str]) -> list[str]:
    """Return the pattern of a whole path, in which only a guess tells where the lake begins.

    The first step is the bucket or top folder. It stays, as does a temporary folder. Far above
    the dataset, only a step that is nothing but a date or an id is replaced.
    """
    patterns = [steps[0], *steps_pattern(steps[1:])]
    for at in range(1, len(steps) - 1):
        is_temporary = steps[at - 1].lstrip("/").lower() in _TEMP_FOLDERS
        is_far_above = at < len(steps) - _OWN_STEPS and patterns[at].rpartition("=")[2] != "*"
        if is_temporary or is_far_above:
            patterns[at] = steps[at]
    return patterns


def numbered_families(locations: Iterable[str]) -> list[list[str]]:
    """Return the groups of locations that differ only in numbers which were not made patterns.

    >>> numbered_families(["in/sales_17.csv", "in/rates.csv", "in/sales_18.csv"])
    [['in/sales_17.csv', 'in/sales_18.csv']]
    """
    families = grouped((re.sub(r"\d+", "0", each), each) for each in dict.fromkeys(locations))
    return [family for family in families.values() if len(family) > 1]


def is_run_label(word: str) -> bool:
    """Return whether the word only says that a number follows, as `batch` and `run_id` do."""
    return _RUN_FOLDER.fullmatch(word) is not None
