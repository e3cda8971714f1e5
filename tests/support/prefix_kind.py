"""A kind of constraint that the package does not have: `{type: prefix, text: EU}`."""

import re
from types import MappingProxyType

from invaract_dagster.contract.constraints.base import ConstraintKind
from invaract_dagster.contract.constraints.conditions import Allowed, MatchesRegex


class PrefixKind(ConstraintKind):
    name = "prefix"
    keys = MappingProxyType({"text": "What the value starts with."})

    def problems(self, constraint, field, siblings):
        if not constraint["text"].text:
            yield constraint["text"].error("must be a text", "Give one.")

    def text(self, constraint):
        return f"LIKE {constraint['text'].text}%"

    def allowed(self, constraint, data_type):
        condition = MatchesRegex("^" + re.escape(constraint["text"].text))
        return Allowed((condition,)) if data_type.name == "string" else None

    def stand_in_values(self, constraint, data_type):
        return [constraint["text"].text] if data_type.name == "string" else []

    def to_odcs(self, constraint, data_type):
        return {"logicalTypeOptions": {"pattern": "^" + re.escape(constraint["text"].text)}}

    def from_odcs(self, source, data_type):
        if prefix := re.fullmatch(r"\^(\w+)", source.options["pattern"].text or ""):
            yield {"text": prefix[1]}, [source.options["pattern"]]
