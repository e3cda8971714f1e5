"""Words the age of a finding's evidence."""

from datetime import datetime, timezone

from invaract_dagster.text import counted

IN_A_CHECK = "seen in a check"
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def evidence_age(recorded: datetime, now: datetime | None) -> str:
    """Say when the evidence was recorded and, if `now` is given, how long ago that is."""
    when = f"from {recorded.astimezone(timezone.utc):%Y-%m-%d %H:%M} UTC"
    if now is None:
        return f"evidence {when}"
    seconds = (now - recorded).total_seconds()
    ages = (counted(int(seconds // size), unit) for unit, size in _UNITS if seconds >= size)
    return f"evidence {next(ages, 'under a minute')} old, {when}"
