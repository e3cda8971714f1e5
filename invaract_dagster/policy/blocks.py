"""The blocks of a policy file beside `policies`. Attribute docstrings go into its JSON Schema."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Annotated, Literal, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator

from invaract_dagster.contract.model import Rule, lower_case_word
from invaract_dagster.documents.models import DocumentModel, Name, Text, mistake
from invaract_dagster.documents.scalars import as_boolean, as_text
from invaract_dagster.verify import VerificationOptions

T = TypeVar("T")


def _day(value: object) -> date:
    text = (as_text(value) or "").strip()
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        with suppress(ValueError):
            return date.fromisoformat(text)
    raise mistake(f"{text or value!r} is not a date", "Write YYYY-MM-DD, such as 2030-01-31.")


def _require_items(items: tuple[T, ...]) -> tuple[T, ...]:
    if not items:
        raise mistake("must not be an empty list", "List at least one value.")
    return items


AnyCase = BeforeValidator(lower_case_word)
Day = Annotated[date, BeforeValidator(_day)]
Mode = Annotated[Literal["enforce", "warn"], AnyCase]
OneOrMore = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda value: value if as_text(value) is None else [value]),
    AfterValidator(_require_items),
    pydantic.WithJsonSchema(
        {"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1}
    ),
]


class Reviewed(DocumentModel):
    review_by: Day | None = None
    """The last day on which this entry holds, as YYYY-MM-DD. Absent: it never expires."""

    def holds_on(self, day: date) -> bool:
        return self.review_by is None or day <= self.review_by


class Exemption(Reviewed):
    """Frees one contract from some of this file's policies."""

    contract_id: Name
    """The contract's id."""
    policy_ids: OneOrMore[Name]
    """Ids of policies in this same file."""
    reason: Name
    """Why the contract is exempt."""


class ControlTable(Reviewed):
    """A location that the organization knows to hold control data."""

    location: Name
    """Matched in full, never by suffix."""
    owner: Name
    """Who answers for it."""
    purpose: Text | None = None
    """What it controls."""
    required_fields: tuple[Name, ...] = ()
    """Top-level fields that every contract must declare for it."""


class MinOptions(DocumentModel, VerificationOptions):
    """Options that are on in every job. False switches nothing off."""

    model_config = pydantic.ConfigDict(extra="forbid")

    _read_as_boolean = pydantic.field_validator("*", mode="before")(as_boolean)


class Inject(DocumentModel):
    """What every governed job gets, whatever its own contract and code say."""

    rules: tuple[Rule, ...] = ()
    """Contract rules, appended to every contract that lacks them. `outputs` limits one by name."""
    min_verification_options: MinOptions = MinOptions()
    """Options to switch on."""


class TypeGuarantees(DocumentModel):
    """Checks that the lint runs across all contracts."""

    enabled: tuple[Name, ...] = ()
    """The names of built-in or custom guarantees."""
    mode: Mode = "enforce"
    """Whether a contradiction fails the lint (enforce) or is only reported (warn)."""
    custom_type_guarantee_types: Mapping[Name, Name] = pydantic.Field(default={})
    """The code of each guarantee of your own: package.module:Name, or an entry point."""
