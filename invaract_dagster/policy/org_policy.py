"""Combines a base policy and its overlays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

from invaract_dagster.contract import Contract, Rule
from invaract_dagster.documents.problems import Problem, in_file_order
from invaract_dagster.policy.evaluation import Layer
from invaract_dagster.policy.findings import EnabledGuarantee, Expiry, PolicyFinding
from invaract_dagster.verify import VerificationOptions


@dataclass(frozen=True)
class OrgPolicy:
    """A base policy and its overlays. Each is evaluated alone, so an overlay can lift nothing."""

    layers: tuple[Layer, ...] = ()

    def __or__(self, other: OrgPolicy) -> OrgPolicy:
        """Return a policy with the layers of both. One that both have counts once."""
        if not isinstance(other, OrgPolicy):
            return NotImplemented
        new = (layer for layer in other.layers if not any(map(layer.repeats, self.layers)))
        return OrgPolicy((*self.layers, *new))

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(layer.path for layer in self.layers if layer.path)

    def findings(self, contract: Contract, today: date | None = None) -> tuple[PolicyFinding, ...]:
        """Return every breach by the contract that no exemption covers on that day."""
        day = today or date.today()
        return tuple(found for layer in self.layers for found in layer.findings(contract, day))

    def warnings(self, today: date | None = None) -> tuple[Problem, ...]:
        """Return the warnings about the policy itself on that day, such as expired exemptions."""
        day = today or date.today()
        return tuple(
            warning
            for index, layer in enumerate(self.layers)
            for warning in in_file_order(
                [
                    *layer.load_warnings,
                    *_expiry_warnings(layer, day),
                    *_repeated_ids(layer, self.layers[:index]),
                ]
            )
        )

    @property
    def min_options(self) -> VerificationOptions:
        options = VerificationOptions()
        for layer in self.layers:
            options |= VerificationOptions(**dict(layer.document.inject.min_verification_options))
        return options

    @property
    def injected_rules(self) -> tuple[Rule, ...]:
        rules = [rule for layer in self.layers for rule in layer.document.inject.rules]
        return tuple(rule for index, rule in enumerate(rules) if rule not in rules[:index])

    def inject_into(self, contract: Contract) -> Contract:
        """Return the contract with each injected rule that it lacks and that applies to it."""
        fitted = (_limit_to_outputs(contract, rule) for rule in self.injected_rules)
        added = [rule for rule in fitted if rule and rule not in contract.rules]
        if not added:
            return contract
        return contract.model_copy(update={"rules": (*contract.rules, *added)})

    def expiring(self, today: date | None = None, within_days: int = 30) -> tuple[Expiry, ...]:
        """Return the exemptions and registrations that end within that many days, soonest first."""
        day = today or date.today()
        expiries = (expiry for layer in self.layers for expiry in layer.expiries.values())
        due = (expiry for expiry in expiries if 0 <= (expiry.review_by - day).days <= within_days)
        return tuple(sorted(due, key=lambda expiry: expiry.review_by))

    @property
    def type_guarantees(self) -> tuple[EnabledGuarantee, ...]:
        """Each enabled guarantee once, enforced if any layer enforces it."""
        united: dict[tuple[object, ...], EnabledGuarantee] = {}
        for layer in self.layers:
            for code, guarantee in layer.guarantees:
                # An overlay cannot put its own code in the place of another layer's.
                key = (guarantee.name, code, _implementation(guarantee.custom))
                first = united.setdefault(key, guarantee)
                united[key] = replace(first, enforced=first.enforced or guarantee.enforced)
        return tuple(united.values())

    def to_documents(self, *, type_guarantees: bool = True) -> list[dict[str, Any]]:
        """Return the layers as plain JSON values, which `parse_policy` reads back.

        A job never runs type guarantees; without them, a cluster need not have their code.
        """
        left_out = set() if type_guarantees else {"type_guarantees"}
        return [
            layer.document.model_dump(
                mode="json", by_alias=True, exclude_defaults=True, exclude=left_out
            )
            for layer in self.layers
        ]


def _limit_to_outputs(contract: Contract, rule: Rule) -> Rule | None:
    """Drop the names of other contracts' outputs from a rule. Return None if no name is left."""
    if rule.output_names is None:
        return rule
    names = [output.name for output in contract.outputs if rule.applies_to(output.name)]
    return rule.model_copy(update={"outputs": names}) if names else None


def _implementation(custom: object) -> object:
    check = getattr(custom, "check", None)
    return getattr(check, "__func__", check)


def _expiry_warnings(layer: Layer, today: date) -> Iterator[Problem]:
    for key_path, expiry in layer.expiries.items():
        if expiry.review_by < today:
            message = f"{expiry.description} expired after {expiry.review_by}"
            yield layer.warning(key_path, message, "Review it, then move the date or remove it.")


def _repeated_ids(layer: Layer, earlier: tuple[Layer, ...]) -> Iterator[Problem]:
    owners = {entry.id: other for other in earlier for entry in other.document.policies}
    for index, entry in enumerate(layer.document.policies):
        if other := owners.get(entry.id):
            yield layer.warning(
                ("policies", index, "id"),
                f"the id {entry.id!r} is also in {other.path or 'an earlier layer'}; both apply",
                "Give it another id. An overlay cannot replace a policy.",
            )
