"""Whom the removed, retyped and loosened columns of a diff concern."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from invaract_dagster.contract import Contract, Dataset
from invaract_dagster.contract.compatibility import ChangeKind
from invaract_dagster.lint.findings import Subject, subject_at
from invaract_dagster.lint.flow import FlowGraph
from invaract_dagster.lint.flow.spread import Step
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.versioning.diff import Diff
from invaract_dagster.versioning.users import User, UserFinder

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
