"""Impact as findings. They inform a review; whether a diff passes is up to its versions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from invaract_dagster.contract import Contract, Dataset
from invaract_dagster.contract.compatibility import ChangeKind
from invaract_dagster.evidence import Skipped
from invaract_dagster.lint.findings import Level, LintFinding, Subject, subject_at
from invaract_dagster.lint.flow import FlowGraph
from invaract_dagster.lint.flow.spread import Step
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


class Loss(NamedTuple):
    """A column that is no longer what it was. With an empty `column`, all of an output's."""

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
    loss: Loss
    users: tuple[User, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "contractId": self.loss.contract.id,
            "dataset": self.loss.output.name,
            "column": list(self.loss.column),
            "change": self.loss.verb,
            "users": [user.to_json() for user in self.users],
        }


def impacts_of(diff: Diff, records: Iterable[RecordedWrite]) -> list[Impact]:
    if not (losses := list(_losses(diff))):
        return []
    # The jobs ran under the old contracts, so those say what their reads and writes were.
    old = {id(each.old): each.old for each in diff.comparisons}.values()
    graph = FlowGraph((*old, *diff.removed, *diff.retired, *diff.added), records)
    current = {each.id: each for each in (*diff.added, *(it.new for it in diff.comparisons))}
    finder = UserFinder(graph, current)
    places = (graph.places.at(loss.output.location) for loss in losses)
    return [
        Impact(loss, tuple(finder.users(Step(place, loss.column))))
        for loss, place in zip(losses, places, strict=True)
    ]


def _losses(diff: Diff) -> Iterator[Loss]:
    for comparison in diff.comparisons:
        outputs = {output.name: output for output in comparison.old.outputs}
        # A column that changed in several ways has the same users, so it is followed once.
        losses: dict[object, Loss] = {}
        for change in comparison.changes:
            if change.side == "output" and change.dataset and change.kind in _VERBS:
                subject = subject_at(comparison.new, change.key_path, change.dataset)
                output, verb = outputs[change.dataset], _VERBS[change.kind]
                loss = Loss(comparison.old, output, change.column, verb, subject)
                losses.setdefault((change.dataset, change.column), loss)
        yield from losses.values()
    for contract in diff.removed:
        for index, output in enumerate(contract.outputs):
            yield Loss(contract, output, (), "removed", subject_at(contract, ("outputs", index)))


_NO_TRACE = "a sort key, an inequality join or a filter under another name would leave no trace"
_CURES = {
    Use.FEEDS: "Change that job first, or keep the column as it is.",
    Use.JOINS: "Change that job first, or keep the column as it is.",
    Use.POSSIBLE: "Look at that job's code, or ask its owner.",
    Use.UNKNOWN: "Record a run of that job, or ask its owner.",
    Use.DECLARED_ONLY: "Change the declaration: a required or retyped field is still verified.",
}


def impact_findings(impacts: Iterable[Impact], skipped: Sequence[Skipped]) -> Iterator[LintFinding]:
    for each in skipped:
        message = f"{each.source} was skipped, so users may be missing here: {each.reason}"
        yield LintFinding(Level.WARN, "evidence", message, "Record that job again.")
    for impact in impacts:
        loss = impact.loss
        for use in Use:
            yield from (_finding(loss, user) for user in impact.users if user.use is use)
        if not impact.users:
            message = f"{loss}: no contract here declares it, and no recorded write reads it"
            level = Level.WARN if skipped else Level.OK
            yield LintFinding(level, "impact/no_reader", message, subjects=(loss.subject,))


def _finding(loss: Loss, user: User) -> LintFinding:
    return LintFinding(
        Level.OK if user.use is Use.NOT_SEEN else Level.WARN,
        f"impact/{user.use.value}",
        f"{loss} {_predicate(user)} ({user.age})",
        _CURES.get(user.use),
        subjects=(loss.subject,),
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
