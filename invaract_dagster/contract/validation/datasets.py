"""Checks of a contract as a whole, and of its datasets."""

import re
from collections.abc import Collection, Iterator

from invaract_dagster.contract.model import Catalog, Contract, Dataset, Schema
from invaract_dagster.contract.options import APPEND_OR_OVERWRITE
from invaract_dagster.contract.validation.common import (
    duplicate_names,
    key_problems,
    repeats,
    unusual_word,
)
from invaract_dagster.contract.validation.csv_options import csv_problems
from invaract_dagster.contract.validation.fields import field_problems, partition_problems
from invaract_dagster.contract.validation.rules import rule_problems
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import Problem
from invaract_dagster.text import choose_from, nearest

FORMATS = (
    *("parquet", "orc", "avro", "csv", "json", "text", "table"),
    *("delta", "iceberg", "hudi", "hive", "jdbc", "bigquery", "kafka"),
    *("xml", "binaryfile", "image", "libsvm", "view", "sequencefile", "rcfile", "textfile"),
)
SAVE_MODES = ("append", "overwrite", "ignore", "error", APPEND_OR_OVERWRITE)
TECHNOLOGIES = ("hive", "delta", "iceberg", "hudi", "jdbc", "glue", "bigquery", "in-memory")

_ID = re.compile(r"[a-zA-Z][a-zA-Z0-9_.-]*")
_OUTPUT_ONLY_KEYS = ("derivedFrom", "saveMode", "partitionOverwriteMode")
_CATALOG_IDENTITY = ("technology", "catalogName", "location", "namespace", "table")
_NOT_AT_ROOT = {
    **dict.fromkeys(_OUTPUT_ONLY_KEYS, "into an output"),
    "optional": "into an input or an output",
}
_NOT_IN_DATASET = {
    "fields": "under 'schema'",
    "columns": "under 'schema', as 'fields'",
    "rules": "to the top level, and name this output under each rule's 'outputs'",
    "constraints": "into a field",
    "sensitivityTags": "into each field that it describes",
}
_NOT_IN_SCHEMA = dict.fromkeys(
    (*_OUTPUT_ONLY_KEYS, "format", "catalog", "csv", "optional"), "out one level, beside 'schema'"
)


def contract_problems(root: Node) -> Iterator[Problem]:
    """Yield the errors and warnings of a contract, other than those of its shape."""
    inputs, outputs = root["inputs"].items, root["outputs"].items
    yield from key_problems(root, Contract, _NOT_AT_ROOT)
    if (text := root["id"].text) and text.strip() and not _ID.fullmatch(text):
        fix = "Start with a letter, then use only letters, digits, '_', '.' and '-'."
        yield root["id"].warning(f"{text!r} is an unusual id", fix)
    if "outputs" not in root.keys or root["outputs"].value in ([], ()):
        remediation = "List under 'outputs' each dataset that the job writes."
        if root["apiVersion"].is_given and root["schema"].items:
            remediation = "This looks like ODCS: convert it with `invaract-dagster import-odcs`."
        yield root["outputs"].error("the contract has no output", remediation)
    yield from duplicate_names(inputs, "input")
    yield from duplicate_names(outputs, "output")
    for dataset in (*inputs, *outputs):
        yield from _dataset_problems(dataset)
    for dataset in inputs:
        for node in (dataset[key] for key in _OUTPUT_ONLY_KEYS if dataset[key].is_given):
            yield node.warning("has no effect on an input", "Move it to an output, or remove it.")
    yield from _output_problems(outputs)
    yield from _derivation_problems(inputs, outputs)
    yield from rule_problems(root, _names(outputs))


def _names(datasets: list[Node]) -> Collection[str]:
    return dict.fromkeys(name for dataset in datasets if (name := dataset["name"].text))


def _dataset_problems(dataset: Node) -> Iterator[Problem]:
    schema = dataset["schema"]
    yield from key_problems(dataset, Dataset, _NOT_IN_DATASET)
    yield from key_problems(schema, Schema, _NOT_IN_SCHEMA)
    yield from unusual_word(dataset["format"], FORMATS, "format")
    yield from _save_mode_problems(dataset["saveMode"])
    if (dataset.keys and "schema" not in dataset.keys) or schema["fields"].value in ([], ()):
        yield schema.warning(
            "the dataset has no fields, so its columns are not checked",
            "List its columns under 'schema:', 'fields:'.",
        )
    yield from _optional_problems(dataset)
    yield from field_problems(schema["fields"].items)
    yield from partition_problems(dataset)
    yield from _catalog_problems(dataset["catalog"])
    yield from csv_problems(dataset)


def _save_mode_problems(mode: Node) -> Iterator[Problem]:
    """Refuse a misspelt mode. Formats are an open set, so a near miss there is only a warning."""
    for problem in unusual_word(mode, SAVE_MODES, "save mode"):
        is_misspelt = nearest(mode.text or "", SAVE_MODES)
        yield mode.error(problem.message, problem.remediation) if is_misspelt else problem


def _optional_problems(dataset: Node) -> Iterator[Problem]:
    if dataset["optional"].is_given and dataset["optional"].boolean is None:
        yield dataset["optional"].warning(
            "is neither true nor false, so the dataset is not optional", "Write true or false."
        )
    if dataset["required"].boolean is False and not dataset["optional"].is_given:
        yield dataset["required"].warning("has no effect on a dataset", "Write 'optional: true'.")


def _output_problems(outputs: list[Node]) -> Iterator[Problem]:
    for output in outputs:
        if (output["type"].text or "").strip().upper() == "SOURCE":
            yield output["type"].warning(
                "an output is typed SOURCE, which is data that comes from outside",
                "Type what this job produces as DATA_ASSET or CONTROL.",
            )
    for location, first in repeats(output["location"] for output in outputs):
        yield location.warning(
            f"repeats {first}, so a write cannot tell the two outputs apart",
            "Give each output its own location.",
        )


def _derivation_problems(inputs: list[Node], outputs: list[Node]) -> Iterator[Problem]:
    names = _names(inputs)
    for output in outputs:
        for source in output["derivedFrom"].items:
            if source.text is not None and source.text not in names:
                fix = choose_from(source.text, names) if names else "Declare it under 'inputs'."
                yield source.error(f"{source.text!r} is not a declared input", fix)


def _catalog_problems(catalog: Node) -> Iterator[Problem]:
    yield from key_problems(catalog, Catalog)
    yield from unusual_word(catalog["technology"], TECHNOLOGIES, "catalog technology")
    identity = [key for key in _CATALOG_IDENTITY if catalog[key].is_given]
    if catalog["required"].boolean is False and identity:
        yield catalog["required"].warning(
            f"is false, so nothing checks {', '.join(identity)}",
            "Set it to true, or remove those keys.",
        )
