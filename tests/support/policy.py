import yaml

from invaract_dagster.contract import parse_contract
from invaract_dagster.policy import parse_policy


def contract(output="", root=""):
    """A contract `orders` whose one output, `out`, has these keys, given as flow YAML."""
    dataset = {"name": "out", "location": "gold/out", "schema": {"fields": []}}
    dataset |= yaml.safe_load(f"{{{output}}}")
    if "fields" in dataset:
        dataset["schema"] = {"fields": dataset.pop("fields")}
    inputs = "inputs: [{name: feed, location: bronze/feed, schema: {fields: []}}]"
    outputs = yaml.safe_dump({"outputs": [dataset]})
    return parse_contract(f"id: orders\nversion: 1.0\n{inputs}\n{outputs}{root}", path="c.yaml")


def text(entry=None, rest=""):
    """A policy whose one entry, `p`, has this type and these keys."""
    return "version: 1\n" + (f"policies: [{{id: p, type: {entry}}}]\n" if entry else "") + rest


def policy(entry=None, rest=""):
    return parse_policy(text(entry, rest))
