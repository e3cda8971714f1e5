"""A finding of the lint, as an asset's check shows and keeps it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from enum import Enum
from pathlib import Path, PurePath

from invaract_dagster.documents import Problem
from invaract_dagster.lint import Level, LintFinding
from invaract_dagster.verify import Verdict
from invaract_dagster.writes.stored import Value

LINT_CHECK = "contract_lint"
RUNS_WILL_FAIL = "Until that is mended, every run of this code location will fail as it starts."

# Unproven, but two contracts are at odds and their authors can settle it.
_DISAGREEMENTS = {"several_producers", "control_or_data_asset", "suffix_match"}
# Remarks on a document that is valid and in force.
_ADVICE = {"contract", "policy", "expiring_exemption", "expiring_registration"}
_NEVER_EVALUATED = re.compile("never (be )?evaluated")


class Weight(str, Enum):
    FAIL = "FAIL"
    """Turns the check red, and fails the governance run."""
    WARN = "WARN"
    """Turns the check yellow."""
    NOTE = "NOTE"
    """Is listed on a check that passes."""


class Finding(Value):
    weight: Weight
    check: str
    message: str
    remediation: str = ""
    places: tuple[str, ...] = ()
    code_locations: tuple[str, ...] = ()
    """The other code locations whose contracts it rests on."""

    @property
    def where(self) -> str:
        """Its places, each with only the file's own folder: a whole path would not fit."""
        return "; ".join("/".join(PurePath(each).parts[-2:]) for each in self.places)


def weight_of(found: LintFinding) -> Weight:
    """Were every warning yellow, nobody would look at a yellow check."""
    if found.level is Level.FAIL:
        return Weight.FAIL
    if found.check in _ADVICE:
        return Weight.WARN if _NEVER_EVALUATED.search(found.message) else Weight.NOTE
    is_open = found.verdict is Verdict.CANNOT_DETERMINE and found.check not in _DISAGREEMENTS
    return Weight.NOTE if is_open else Weight.WARN


def heaviest_first(findings: Iterable[Finding]) -> list[Finding]:
    order = list(Weight)
    return sorted(dict.fromkeys(findings), key=lambda finding: order.index(finding.weight))


def place(file: Path | str, line: int | None = None) -> str:
    return f"{file}:{line}" if line else str(file)


def load_failures(noun: str, problems: Iterable[Problem]) -> list[Finding]:
    return [
        Finding(
            weight=Weight.FAIL,
            check=noun,
            message=f"The {noun} {each.file.name + ' ' if each.file else ''}does not load: "
            + ": ".join(filter(None, (each.key, each.message))).removesuffix(".")
            + f". {RUNS_WILL_FAIL}",
            remediation=each.remediation,
            places=(place(each.file, each.line),) if each.file else (),
        )
        for each in problems
        if each.is_error
    ]
