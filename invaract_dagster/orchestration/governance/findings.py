"""Converts a finding of the lint to the form that an asset's check shows and stores."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Annotated

import dagster as dg
import pydantic

from invaract_dagster.documents.problems import Problem
from invaract_dagster.lint.findings import Level, LintFinding, problem_finding
from invaract_dagster.orchestration.binding.model import OUTPUT_KEY
from invaract_dagster.orchestration.markdown import escaped_line
from invaract_dagster.text import first_few, place_text
from invaract_dagster.verify import Verdict
from invaract_dagster.writes.stored import Value

LINT_CHECK = "contract_lint"
_MOST_LOST_NAMED = 20
RUNS_WILL_FAIL = "Until that is fixed, every run of this code location will fail as it starts."
RESTORE_OR_LET_GO = (
    "Restore the contract's file. Do not just reload the code location: if no contract declares "
    "the asset's output, a reload removes its checks and it runs unguarded. To let an asset go on "
    f'purpose, give it metadata={{"{OUTPUT_KEY}": False}}, and then reload.'
)

# These are unproven, but two contracts disagree and their authors can settle it.
_DISAGREEMENTS = {"several_producers", "control_or_data_asset", "suffix_match"}
# These only remark on a document that is valid and in force.
_ADVICE = {"contract", "policy", "expiring_exemption", "expiring_registration"}


def level_label(level: Level) -> str:
    """Return a level as Dagster shows and stores it. What is listed but passes is a `NOTE`."""
    return "NOTE" if level is Level.OK else level.value


class StoredFinding(Value):
    """A `LintFinding` on an asset's check. FAIL turns the check red, and WARN yellow."""

    level: Annotated[
        Level,
        pydantic.Field(alias="weight"),
        pydantic.BeforeValidator(lambda label: Level.OK if label == "NOTE" else label),
        pydantic.PlainSerializer(level_label),
    ]
    check: str
    message: str
    remediation: str = ""
    places: tuple[str, ...] = ()
    code_locations: tuple[str, ...] = ()
    """The other code locations whose contracts it rests on."""
    ageless_message: str | None = None

    @classmethod
    def of(cls, found: LintFinding, code_locations: Mapping[Path | None, str]) -> StoredFinding:
        """Convert a finding. `code_locations` names the owner of each remote contract's path."""
        placed = [each for each in found.subjects if each.file]
        others = {code_locations[each.file] for each in placed if each.file in code_locations}
        return cls(
            level=Level.OK if _is_only_a_note(found) else found.level,
            check=found.check,
            message=found.message,
            remediation=found.remediation or "",
            places=tuple(dict.fromkeys(place_text(each.file, each.line) for each in placed)),
            code_locations=tuple(sorted(others)),
            ageless_message=found.ageless_message,
        )

    @property
    def where(self) -> str:
        """Its places, each with only the file's own folder, since a whole path would not fit."""
        return "; ".join("/".join(PurePath(each).parts[-2:]) for each in self.places)


def _is_only_a_note(found: LintFinding) -> bool:
    """Return whether a warning leaves the check green. If all were yellow, nobody would look."""
    if found.level is not Level.WARN:
        return False
    if found.check in _ADVICE:
        return not found.is_unevaluated
    return found.verdict is Verdict.CANNOT_DETERMINE and found.check not in _DISAGREEMENTS


def note_items(findings: Iterable[StoredFinding]) -> list[list[str]]:
    """Return a summary's item for each note. A note fails nothing, so its advice is not a fix."""
    items = []
    for note in (each for each in findings if each.level is Level.OK):
        where = f" ({note.where})" if note.where else ""
        advice = f" **Optional:** {escaped_line(note.remediation)}" if note.remediation else ""
        items.append([escaped_line(f"{note.message.removesuffix('.')}{where}.") + advice])
    return items


def load_failures(noun: str, problems: Iterable[Problem]) -> list[LintFinding]:
    """Return a finding for each error of a contract or a policy that does not load."""
    return [
        replace(
            problem_finding(noun, each),
            message=f"The {noun} {each.file.name + ' ' if each.file else ''}does not load: "
            f"{each.keyed_message.removesuffix('.')}. {RUNS_WILL_FAIL}",
        )
        for each in problems
        if each.is_error
    ]


def lost_finding(keys: Sequence[dg.AssetKey]) -> LintFinding:
    names = first_few([f"'{key.to_user_string()}'" for key in keys], _MOST_LOST_NAMED)
    subject, verb = ("Asset", "has") if len(keys) == 1 else ("Assets", "have")
    return LintFinding(
        Level.FAIL,
        "lost_contract",
        f"{subject} {names} had a contract and {verb} none now, so no write is verified.",
        RESTORE_OR_LET_GO,
    )


def digest(parts: Iterable[object]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(ascii(part).encode())
    return hashed.hexdigest()[:16]
