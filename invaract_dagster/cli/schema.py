"""`invaract-dagster schema`: JSON Schemas for editors, as lenient as the loader is."""

import argparse
import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from invaract_dagster.contract import Contract, CsvOptions, Field, Rule
from invaract_dagster.contract.constraints.kinds import KINDS
from invaract_dagster.documents.models import DocumentModel
from invaract_dagster.policy import PolicyEntry
from invaract_dagster.policy.built_in import POLICY_TYPES
from invaract_dagster.policy.model import PolicyDocument
from invaract_dagster.terminal import CLEAN, write

SUMMARY = "Print the JSON Schema of a contract or a policy file, for completion in editors."

_MODELS: dict[str, type[DocumentModel]] = {"contract": Contract, "policy": PolicyDocument}
_BOOLEAN_WORDS = ("true", "false", "yes", "no", "on", "off")
_RULE_OUTPUTS = "Rules only: the names of the outputs that it applies to. Absent: every output."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("document", choices=_MODELS, help="the kind of file")


def run(arguments: argparse.Namespace) -> int:
    schema = _MODELS[arguments.document].model_json_schema(schema_generator=_YamlSchemaGenerator)
    write(json.dumps({"$schema": _YamlSchemaGenerator.schema_dialect, **schema}, indent=2))
    return CLEAN


class _YamlSchemaGenerator(GenerateJsonSchema):
    """Generates a JSON Schema for the YAML as users write it, before its values are converted."""

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number", "boolean"]}

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [{"type": "boolean"}, _any_case_pattern(_BOOLEAN_WORDS)]}

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["integer", "string"], "pattern": "^[-+]?[0-9]+$"}

    def enum_schema(self, schema: Any) -> JsonSchemaValue:
        return _choice([member.value for member in schema["members"]])

    def literal_schema(self, schema: Any) -> JsonSchemaValue:
        return _choice(schema["expected"])

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        described = super().model_schema(schema)
        properties = described.get("properties", {})
        for key, description in _key_descriptions(schema["cls"]).items():
            properties[key] = {**properties[key], "description": description}
        if schema["cls"] is CsvOptions:
            properties["sep"] = dict(properties["delimiter"])
        if schema["cls"] is Field:
            constraints = properties["constraints"]
            constraints["items"] = {"allOf": [constraints["items"], *_constraint_hints()]}
        if schema["cls"] is Rule:
            name = self.str_schema(schema)
            names = {"type": "array", "items": name, "minItems": 1}
            properties["outputs"] = {"description": _RULE_OUTPUTS, "anyOf": [names, name]}
        if schema["cls"] is PolicyEntry:
            for clause in described["allOf"]:
                own_keys = POLICY_TYPES[clause["if"]["properties"]["type"]["const"]]
                clause["then"] = own_keys.model_json_schema(schema_generator=_YamlSchemaGenerator)
        never_null = {*described.get("required", ()), *getattr(schema["cls"], "never_null", ())}
        for key, value in properties.items():
            properties[key] = _set_nullable(value, allowed=key not in never_null)
        return described

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _constraint_hints() -> Iterator[JsonSchemaValue]:
    """Yield schemas that offer each kind of constraint and its keys, and that reject nothing."""
    yield {"properties": {"type": {"examples": list(KINDS)}}}
    for name, kind in KINDS.items():
        keys = {key: {"description": description} for key, description in kind.keys.items()}
        yield {"if": {"properties": {"type": {"const": name}}}, "then": {"properties": keys}}


def _key_descriptions(model: type[DocumentModel]) -> dict[str, str]:
    """Return the docstring under each of a model's fields, by the field's key in a file.

    pydantic can read these itself, but only on import, which every step's process would pay for.
    """
    descriptions = {}
    for base in reversed([base for base in model.__mro__ if issubclass(base, DocumentModel)]):
        [definition] = ast.parse(inspect.getsource(base)).body
        for statements in pairwise(getattr(definition, "body", ())):
            match statements:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    if field := model.model_fields.get(name):
                        descriptions[field.alias or name] = inspect.cleandoc(text)
    return descriptions


def _set_nullable(schema: JsonSchemaValue, *, allowed: bool) -> JsonSchemaValue:
    """Add or remove `null` as a choice, since a key that is left empty counts as absent."""
    notes = {key: schema[key] for key in ("description", "default") if schema.get(key) is not None}
    shape = {key: value for key, value in schema.items() if key not in ("description", "default")}
    options = [each for each in shape.get("anyOf", [shape]) if each != {"type": "null"}]
    if allowed:
        options.append({"type": "null"})
    return {**notes, **(options[0] if len(options) == 1 else {"anyOf": options})}


def _choice(words: list[str]) -> JsonSchemaValue:
    """Allow these words in any case. The `enum` is what an editor offers."""
    return {"anyOf": [{"enum": words}, _any_case_pattern(words)]}


def _any_case_pattern(words: tuple[str, ...] | list[str]) -> JsonSchemaValue:
    # JSON Schema's regular expressions have no flag for it.
    spelled = (
        "".join(f"[{char.upper()}{char.lower()}]" if char.isalpha() else char for char in word)
        for word in words
    )
    return {"type": "string", "pattern": f"^({'|'.join(spelled)})$"}
