"""Checks that a contract's rules are well formed and can be evaluated."""

from collections.abc import Collection, Iterator

from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import Problem
from invaract_dagster.text import choose_from

RULE_KEYS = {
    "merge_condition": ("columns",),
    "forbid_unconditional_delete": (),
    "allowed_update_columns": ("columns",),
    "required_group_by": ("columns",),
    "forbid_cross_join": (),
    "required_join_columns": ("columns",),
    "required_filter_columns": ("columns",),
}
_SO_EVERY_OUTPUT = "so the rule applies to every output"


def rule_problems(root: Node, outputs: Collection[str] | None = None) -> Iterator[Problem]:
    """Check the `rules` of a contract whose outputs have these names, or else of a policy."""
    custom = root["customRuleTypes"]
    for name in filter(RULE_KEYS.__contains__, custom.keys):
        yield custom[name].warning(
            f"{name!r} is a built-in rule type, so this class is never used", "Rename your type."
        )
    for rule in root["rules"].items:
        name = rule["type"].text or ""
        if name in RULE_KEYS:
            yield from _built_in_problems(rule, name)
            yield from _scope_problems(rule["outputs"], outputs)
        elif name in custom.keys:
            yield from _scope_problems(rule["outputs"], outputs)
        elif name.strip():
            otherwise = f"Move it to 'extensions', or use one of: {', '.join(RULE_KEYS)}."
            yield rule["type"].unknown_name("rule type", [*RULE_KEYS, *custom.keys], otherwise)


def _scope_problems(scope: Node, outputs: Collection[str] | None) -> Iterator[Problem]:
    """Warn of mistakes in a rule's `outputs`. They are not errors, as such files always loaded."""
    if scope.value in ([], ()):
        yield scope.warning(
            f"is empty, {_SO_EVERY_OUTPUT}", "List the outputs that it is for, or remove the key."
        )
    elif scope.is_given:
        for name in scope.items or [scope]:
            if name.text is None:
                yield name.warning(
                    f"is not an output's name, {_SO_EVERY_OUTPUT}", "Write 'outputs: [a, b]'."
                )
            elif outputs and name.text not in outputs:
                message = f"{name.text!r} is not a declared output, {_SO_EVERY_OUTPUT}"
                yield name.warning(message, choose_from(name.text, outputs))


def _built_in_problems(rule: Node, name: str) -> Iterator[Problem]:
    known = (*RULE_KEYS[name], "outputs")
    for key in rule.keys:
        if key not in ("type", "description", *known):
            no_effect = rule[key].warning(f"has no effect on {name!r}", "Remove it.")
            yield rule.unknown_key(key, known) or no_effect
    if "columns" not in RULE_KEYS[name]:
        return
    columns = rule["columns"]
    if not columns.items:
        yield columns.error(f"{name!r} needs a list of columns", "Write 'columns: [a, b]'.")
    for column in columns.items:
        if not (column.text or "").strip():
            yield column.error("must be a column's name", "Write the name, or remove the item.")
