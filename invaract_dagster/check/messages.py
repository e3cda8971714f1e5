"""What the command and the process that runs the jobs say to each other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from invaract_dagster.check.jobs import JobToCheck
from invaract_dagster.contract import Contract
from invaract_dagster.lint import LintFinding
from invaract_dagster.verify import RecordedWrite

if TYPE_CHECKING:
    from invaract_dagster.check.sandbox import Sandbox

OpenJobs = AbstractContextManager[tuple[list[JobToCheck], list[Contract]]]
"""The jobs, which can be run until the block ends, and all the project's contracts."""


@dataclass(frozen=True)
class CheckRequest:
    """What to check, and how."""

    open_jobs: Callable[[Sandbox], OpenJobs]
    conf: Mapping[str, str]
    rows: Mapping[str, Any]
    computes_fingerprints: bool
    timeout: float
    """The seconds that each job may take."""
    allowed: Sequence[str]
    """The paths and the `host:port`s that the jobs may reach."""
    is_verbose: bool


@dataclass(frozen=True)
class Loaded:
    """The jobs are ready. The command answers with the number of each in turn."""

    jobs: Sequence[JobToCheck]
    contracts: Sequence[Contract]
    findings: Sequence[LintFinding]
    """The warnings on what the project was stopped from doing as it loaded."""


@dataclass(frozen=True)
class Found:
    """Findings on the running job. They are sent at once, in case it never ends."""

    findings: Sequence[LintFinding]


@dataclass(frozen=True)
class Checked:
    """A job has ended. These are all its findings."""

    findings: Sequence[LintFinding]
    records: Sequence[RecordedWrite]
    is_process_reusable: bool


@dataclass(frozen=True)
class StartingSpark:
    """Spark is about to start. The command fetches its jars, and answers with their paths."""

    settings: Mapping[str, str]


@dataclass(frozen=True)
class SparkStarted:
    """The job's own time runs again."""


@dataclass(frozen=True)
class CannotCheck:
    """An argument, a contract or a policy cannot be used."""

    message: str
    is_bad_usage: bool


@dataclass(frozen=True)
class Crashed:
    """The process is ending for an error that is not the job's."""

    error_type: str
