"""Reports who uses each column that a diff removes or weakens. These findings never fail a diff."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from invaract_dagster.contract import Contract, Dataset
from invaract_dagster.contract.compatibility.changes import ChangeKind
from invaract_dagster.evidence import Skipped
from invaract_dagster.lint.findings import Level, LintFinding, Subject, subject_at
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.flow.spread import PathStep
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.versioning.diff import Diff
from invaract_dagster.versioning.users import Use, User, UserFinder

_VERBS = {
    ChangeKind.FIELD_REMOVED: "removed",
    ChangeKind.FIELD_RETYPED: "retyped",
    ChangeKind.DATASET_REMOVED: "removed",
    ChangeKind.FIELD_NOW_OPTIONAL: "no longer required",
    ChangeKind.FIELD_NOW_NULLABLE: "now nullable",
    ChangeKind.DATASET_NOW_OPTIONAL: "now optional",
    ChangeKind.CONSTRAINT_REMOVED: "less constrained",
    ChangeKind.CONSTRAINT_CHANGED: "differently constrained",
}
_NO_TRACE = "a sort key, an inequality join or a filter under another name would leave no trace"
_REMEDIATIONS = {
    Use.FEEDS: "Change that job first, or keep the column as it is.",
    Use.JOINS: "Change that job first, or keep the column as it is.",
    Use.POSSIBLE: "Look at that job's code, or ask its owner.",
    Use.UNKNOWN: "Record a run of that job, or ask its owner.",
    Use.DECLARED_ONLY: "Change the declaration: a required or retyped field is still verified.",
}


class ChangedColumn(NamedTuple):
    """An output's column that was removed or weakened. An empty `column` is the whole output."""

    contract: Contract
    output: Dataset
    column: tuple[str, ...]
    verb: str
    subject: Subject

    def __str__(self) -> str:
        owner = f"output '{self.output.name}' of {self.contract.id}"
        what = f"column '{'.'.join(self.column)}' of {owner}" if self.column else owner
        return f"{self.verb} {what}"


@dataclass(frozen=True, slots=True)
class Impact:
    changed: ChangedColumn
    users: tuple[User, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "contractId": self.changed.contract.id,
            "dataset": self.changed.output.name,
            "column": list(self.changed.column),
            "change": self.changed.verb,
            "users": [user.to_json() for user in self.users],
        }


def impacts_of(diff: Diff, records: Iterable[RecordedWrite]) -> list[Impact]:
    """Return each output column that a diff removes or weakens, with its downstream users.

    Args:
        diff: The result of `diff_paths` or `diff_against`.
        records: The writes that were recorded under the old contracts, or in a check of the new.
    """
    if not (changes := list(_changed_columns(diff))):
        return []
    # The jobs ran under the old contracts, so those say what their reads and writes were.
    old = {id(each.old): each.old for each in diff.comparisons}.values()
    graph = FlowGraph((*old, *diff.removed, *diff.retired, *diff.added), records)
    current = {each.id: each for each in (*diff.added, *(pair.new for pair in diff.comparisons))}
    finder = UserFinder(graph, current)
    places = (graph.places.at(changed.output.location) for changed in changes)
    return [
        Impact(changed, tuple(finder.users(PathStep(place, changed.column))))
        for changed, place in zip(changes, places, strict=True)
    ]


def _changed_columns(diff: Diff) -> Iterator[ChangedColumn]:
    for comparison in diff.comparisons:
        outputs = {output.name: output for output in comparison.old.outputs}
        # A column that changed in several ways has the same users, so it is followed once.
        changes: dict[object, ChangedColumn] = {}
        for change in comparison.changes:
            if change.side == "output" and change.dataset and change.kind in _VERBS:
                subject = subject_at(comparison.new, change.key_path, change.dataset)
                output, verb = outputs[change.dataset], _VERBS[change.kind]
                changed = ChangedColumn(comparison.old, output, change.column, verb, subject)
                changes.setdefault((change.dataset, change.column), changed)
        yield from changes.values()
    for contract in diff.removed:
        for index, output in enumerate(contract.outputs):
            yield ChangedColumn(
                contract, output, (), "removed", subject_at(contract, ("outputs", index))
            )


def impact_findings(impacts: Iterable[Impact], skipped: Sequence[Skipped]) -> Iterator[LintFinding]:
    """Yield a finding for each user of each changed column, and for each skipped record."""
    for each in skipped:
        message = f"{each.source} was skipped, so users may be missing here: {each.reason}"
        yield LintFinding(Level.WARN, "evidence", message, "Record that job again.")
    for impact in impacts:
        changed = impact.changed
        for use in Use:
            yield from (_finding(changed, user) for user in impact.users if user.use is use)
        if not impact.users:
            message = f"{changed}: no contract here declares it, and no recorded write reads it"
            level = Level.WARN if skipped else Level.OK
            yield LintFinding(level, "impact/no_reader", message, subjects=(changed.subject,))


def _finding(changed: ChangedColumn, user: User) -> LintFinding:
    return LintFinding(
        Level.OK if user.use is Use.NOT_SEEN else Level.WARN,
        f"impact/{user.use.value}",
        f"{changed} {_predicate(user)} ({user.age})",
        _REMEDIATIONS.get(user.use),
        subjects=(changed.subject,),
    )


def _predicate(user: User) -> str:
    who = f"{user.contract_id}/{user.dataset}"
    if user.column not in (None, "*"):
        who = f"'{user.column}' of {who}"
    return {
        Use.FEEDS: f"feeds {who}: {user.path}",
        Use.JOINS: f"decides the rows of {who}, since {user.reason}: {user.path}",
        Use.POSSIBLE: f"may be used by {who}, since {user.reason}: {user.path}",
        Use.UNKNOWN: f"is of unknown use to {who}, since {user.reason}: {user.path}",
        Use.DECLARED_ONLY: f"is only declared by {who}, as far as is recorded; {_NO_TRACE}",
        Use.NOT_SEEN: f"is not declared for {who}, and shows in none of its writes; {_NO_TRACE}",
    }[user.use]
