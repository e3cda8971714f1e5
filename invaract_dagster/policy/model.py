"""One policy file, as frozen values. The docstrings of attributes go into its JSON Schema."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import pydantic

from invaract_dagster.contract import Contract, Dataset
from invaract_dagster.contract.model import walk_fields
from invaract_dagster.documents.models import DocumentModel, Name, Text, document_keys
from invaract_dagster.documents.scalars import as_text, as_value
from invaract_dagster.policy.blocks import (
    AnyCase,
    ControlTable,
    Exemption,
    Inject,
    Mode,
    TypeGuarantees,
)
from invaract_dagster.policy.built_in import POLICY_TYPES

BUILT_IN_GUARANTEES: tuple[str, ...] = (
    "data_asset_schema_consistency",
    "data_asset_downstream_consumption",
    "data_asset_observed_schema",
    "control_data_containment",
    "sensitivity_tag_propagation",
    "data_asset_constraints",
)


class Condition(DocumentModel):
    """Narrows a policy to some datasets."""

    sensitivity_tag: Name
    """Only datasets with exactly this tag on a field, at any depth."""


def _describe_own_keys(schema: dict[str, Any]) -> None:
    schema["properties"]["type"]["examples"] = list(POLICY_TYPES)
    schema["allOf"] = [
        {
            "if": {"properties": {"type": {"const": name}}, "required": ["type"]},
            "then": policy_type.model_json_schema(),
        }
        for name, policy_type in POLICY_TYPES.items()
    ]


class PolicyEntry(DocumentModel):
    """One requirement. The own keys of its type stand beside these."""

    model_config = pydantic.ConfigDict(extra="allow", json_schema_extra=_describe_own_keys)

    id: Name
    """Unique in this file. Findings and exemptions cite it."""
    type: Name
    """A built-in policy type, or a key of customPolicyTypes."""
    description: Text | None = None
    """Why the organization asks for this."""
    scope: Annotated[Literal["inputs", "outputs", "all"], AnyCase] = "all"
    """Which of a contract's datasets it applies to."""
    mode: Mode = "enforce"
    """Whether a finding stops the job and fails the lint (enforce), or is only reported (warn)."""
    when: Condition | None = None
    """Narrows it to datasets that hold a tag."""

    @property
    def properties(self) -> Mapping[str, Any]:
        """The keys that belong to its type, such as `pattern`."""
        return self.model_extra or {}

    def applies_to(self, side: str, dataset: Dataset) -> bool:
        """Return whether `scope` and `when` select a dataset of "inputs" or of "outputs"."""
        if self.scope not in ("all", side):
            return False
        return self.when is None or any(
            self.when.sensitivity_tag in field.sensitivity_tags
            for _, field, _ in walk_fields(dataset.fields)
        )

    def datasets(self, contract: Contract) -> Iterator[Dataset]:
        """Yield the contract's datasets that `scope` and `when` select."""
        yield from (each for each in contract.inputs if self.applies_to("inputs", each))
        yield from (each for each in contract.outputs if self.applies_to("outputs", each))

    @classmethod
    def prepare(cls, data: dict[str, Any], *, from_document: bool) -> dict[str, Any]:
        read = _as_typed if as_text(data.get("type")) in POLICY_TYPES else as_value
        known = document_keys(cls)
        return {key: value if key in known else read(value) for key, value in data.items()}


def _as_typed(value: object) -> object:
    """Keep scalars as text: built-in types compare text, so `1.10` must survive JSON."""
    if isinstance(value, list | tuple):
        return [_as_typed(item) for item in value]
    return as_text(value) or as_value(value)


class PolicyDocument(DocumentModel):
    """What an organization asks of every contract."""

    version: Name
    """Free text, for people."""
    policies: tuple[PolicyEntry, ...] = ()
    """The requirements."""
    inject: Inject = Inject()
    """Rules and options that every governed job gets."""
    exemptions: tuple[Exemption, ...] = ()
    """Contracts that are freed from some of this file's policies."""
    control_tables: tuple[ControlTable, ...] = ()
    """The register of CONTROL datasets."""
    type_guarantees: TypeGuarantees = TypeGuarantees()
    """Checks that the lint runs across all contracts."""
    custom_policy_types: Mapping[Name, Name] = pydantic.Field(default={})
    """The code of each policy type of your own: package.module:Name, or an entry point."""

    def __hash__(self) -> int:
        return hash((self.version, *(entry.id for entry in self.policies)))
