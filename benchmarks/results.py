"""Prints the results of every benchmark in one form: as rows of the manual's tables."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Ratio(NamedTuple):
    """A measurement against its baseline. One with no `limit` is only shown."""

    what: str
    measured: float
    baseline: float
    limit: float | None = None
    unit: str = "s"
    note: str = ""
    """The noise or the floor, as measured in the same run."""

    @property
    def is_over_limit(self) -> bool:
        return self.limit is not None and self.measured > self.limit * self.baseline

    def __str__(self) -> str:
        times = "\N{MULTIPLICATION SIGN}"
        ours, theirs = (f"{_rounded(value)} {self.unit}" for value in self[1:3])
        result = f"{self.measured / self.baseline:.2f}{times} ({ours} against {theirs})"
        remarks = filter(None, [self.note, "OVER THE LIMIT" if self.is_over_limit else ""])
        limit = "None" if self.limit is None else f"{self.limit:g}{times}"
        return f"| {self.what} | {'; '.join([result, *remarks])} | {limit} |"


def report(*ratios: Ratio) -> int:
    """Print a row for each ratio, and return the exit status: 1 if any is over its limit."""
    print(*ratios, sep="\n", flush=True)
    return int(any(ratio.is_over_limit for ratio in ratios))


def noise_of(repeats: Sequence[float]) -> str:
    """Return a note on how far apart several measurements of the same thing lie."""
    return f"noise {(max(repeats) - min(repeats)) / statistics.mean(repeats):.0%}"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
