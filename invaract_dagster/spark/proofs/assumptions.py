"""Narrows the columns of a dataset by the constraints of the input that it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from invaract_dagster.contract.constraints import FieldConstraint, constraints_of
from invaract_dagster.contract.types import DataType
from invaract_dagster.spark.proofs.facts import Facts
from invaract_dagster.writes.model import Assumption, DeclaredInput, ObservedDataset


@dataclass(frozen=True)
class Inputs:
    """The inputs whose constraints a proof takes on trust."""

    input_of: DeclaredInput
    fold: Callable[[str], str]

    def assuming(self, columns: dict[str, Facts], dataset: ObservedDataset) -> dict[str, Facts]:
        row = Facts(DataType("struct"), members=columns)
        if declared := self.input_of(dataset):
            for each in constraints_of(declared):
                assumption = Assumption(input=declared.name, field=each.field, constraint=each.text)
                row = self._assumed(row, each.path, each, assumption)
        return dict(row.members or {})

    def _assumed(
        self,
        holder: Facts,
        path: Sequence[str],
        constraint: FieldConstraint,
        assumption: Assumption,
    ) -> Facts:
        """Narrow the field at `path` of a struct, or of the structs in an array or a map."""
        members = dict(holder.members or {})
        if holder.kind != "struct":
            for name in list(members)[-1:]:
                members[name] = self._assumed(members[name], path, constraint, assumption)
            return replace(holder, members=members or None)
        for name in [it for it in members if self.fold(it) == self.fold(path[0])][:1]:
            facts = members[name]
            if len(path) > 1:
                members[name] = self._assumed(facts, path[1:], constraint, assumption)
            elif facts.type and (allowed := constraint.allowed_in(facts.type)):
                others = ((key, holder.member(it, self.fold)) for key, it in allowed.field_bounds)
                members[name] = facts.within(allowed).but(
                    may_be_null=facts.may_be_null and constraint.rule is not None,
                    order=facts.order | {(key, it.identity) for key, it in others if it},
                    assumptions=facts.assumptions | {assumption},
                )
        return replace(holder, members=members or None)
