"""An error or a warning about a YAML document, with its position and its fix."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from invaract_dagster.documents.source_map import KeyPath, SourceMap, key_path_text
from invaract_dagster.errors import InvaractError
from invaract_dagster.text import counted, finding_lines, place_text

MAX_ERRORS = 1000


class Severity(str, Enum):
    ERROR = "error"
    WARNING = "warning"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True, slots=True)
class Problem:
    severity: Severity
    message: str
    remediation: str
    file: Path | None = None
    line: int | None = None
    column: int | None = None
    key_path: KeyPath = ()
    is_unevaluated: bool = False
    """Whether it warns of a rule, a constraint or a policy that is declared but never evaluated."""

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR

    @property
    def key(self) -> str:
        """The key path as people write it: `outputs[0].type`."""
        return key_path_text(self.key_path)

    @property
    def keyed_message(self) -> str:
        return ": ".join(filter(None, (self.key, self.message)))

    def placed(self, source_map: SourceMap) -> Problem:
        """Return the problem with the file and the position of its key."""
        line, column = self.line, self.column
        if line is None:
            line, column = source_map.position(self.key_path) or (None, None)
        return replace(self, file=source_map.file, line=line, column=column)

    def __str__(self) -> str:
        place = place_text(self.file or (self.line and "<text>"), self.line, self.column)
        headline = ": ".join(filter(None, (place, self.severity.value, self.keyed_message)))
        return "\n".join(finding_lines(headline, (), self.remediation))


def up_to_the_limit(problems: Iterable[Problem]) -> Iterator[Problem]:
    """Yield problems until there are more errors than anyone would read."""
    errors = 0
    for problem in problems:
        errors += problem.is_error
        if errors > MAX_ERRORS:
            message = f"only the first {MAX_ERRORS:,} errors are listed"
            yield Problem(Severity.ERROR, message, "Fix these to see the rest.")
            return
        yield problem


def in_file_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(problems, key=lambda problem: (problem.line or 0, problem.column or 0)))


class InvalidDocumentError(InvaractError):
    """A document that cannot be used. `problems` holds all its errors and warnings."""

    noun = "document"

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if problem.is_error)

    def __str__(self) -> str:
        headline = f"The {self.noun} has {counted(len(self.errors), 'error')}."
        return "\n".join([headline, *map(str, self.problems)])
