"""Checks that several levels of a contract share."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from invaract_dagster.documents.models import DocumentModel, misspelled_keys
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import Problem
from invaract_dagster.documents.source_map import key_path_text
from invaract_dagster.text import choose_from

# Keys of the Open Data Contract Standard, some of which look like slips for ours.
_ODCS_KEYS = frozenset(
    {"apiVersion", "kind", "name", "id", "domain", "tags", "team", "roles", "price", "servers"}
    | {"support", "quality", "items", "unique", "examples", "classification", "customProperties"}
)


def key_problems(
    node: Node, model: type[DocumentModel], misplaced: Mapping[str, str] | None = None
) -> Iterator[Problem]:
    """Report misspelled keys, and those in `misplaced`, which says where each belongs."""
    yield from misspelled_keys(node, model, allowed=_ODCS_KEYS)
    if misplaced:
        for key in filter(misplaced.__contains__, node.keys):
            yield node[key].unevaluated("has no effect here", f"Move it {misplaced[key]}.")


def repeats(nodes: Iterable[Node]) -> Iterator[tuple[Node, str]]:
    """Yield each node whose text an earlier one has, with the key path of that one."""
    seen: dict[str, Node] = {}
    for node in nodes:
        if (text := node.text) and (first := seen.setdefault(text, node)) is not node:
            yield node, key_path_text(first.key_path)


def duplicate_names(owners: Iterable[Node], noun: str) -> Iterator[Problem]:
    for name, first in repeats(owner["name"] for owner in owners):
        yield name.error(
            f"duplicate {noun} name {name.text!r}, first given at {first}",
            "Rename or remove one of the two.",
        )


def unusual_word(node: Node, usual: Collection[str], noun: str) -> Iterator[Problem]:
    if (word := node.text) is not None and word.strip().lower() not in usual:
        yield node.warning(f"{word!r} is not a known {noun}", choose_from(word, usual))
