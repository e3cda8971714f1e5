"""What a guard does differently while a sandbox is open in this process.

It describes each write as production would see it, sends no event, and tells the sandbox of each
report. The sandbox itself needs Spark, and lies in `invaract_dagster.check.sandbox`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn, Protocol, TypeVar

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.verify import Report

_T = TypeVar("_T")


class OpenSandbox(Protocol):
    refuses_writes: bool
    """False lets a refused write go on, so that the job's later writes are verified too."""
    computes_fingerprints: bool
    """Whether each write gets its fingerprints, whatever the job's own options are."""

    def as_in_production(self, value: _T) -> _T:
        """Return a write, a dataset, a table's name or a text, with the names that the job uses."""

    def stored_name(self, name: tuple[str, ...]) -> tuple[str, ...]:
        """Return the name under which the sandbox's catalog keeps a table."""

    def note_reports(self, reports: Sequence[Report]) -> None: ...

    def stop(self, reason: str, remediation: str) -> NoReturn:
        """Raise because the job is about to reach something that has no stand-in."""


_open: list[OpenSandbox] = []


def active_sandbox() -> OpenSandbox | None:
    """Return the sandbox that is open. There is one for all threads, as there is one JVM."""
    return _open[0] if _open else None


@contextmanager
def activated(sandbox: OpenSandbox) -> Iterator[None]:
    if _open:
        raise ConfigurationError("A sandbox is open already. Close it before you open another.")
    _open.append(sandbox)
    try:
        yield
    finally:
        _open.clear()


def as_in_production(value: _T) -> _T:
    return sandbox.as_in_production(value) if (sandbox := active_sandbox()) else value
