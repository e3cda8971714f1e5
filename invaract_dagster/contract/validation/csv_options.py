"""Checks of a dataset's CSV options."""

import re
from collections.abc import Iterator

from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import Problem

# The letters of java.time's patterns, each with the lengths that a run of it may have.
_PATTERN_RUN = re.compile(
    r"[GMLQqEe]{1,5}|[uyYAnNg]{1,19}|D{1,3}|[dwhKkHms]{1,2}|[WFa]|c|c{3,5}|S{1,9}"
    r"|VV|[vOB]|v{4}|O{4}|B{4,5}|z{1,4}|[XxZ]{1,5}|p+"
)
_QUOTED = re.compile(r"'[^']*'")
_JAVA_CHARSET_PREFIX = re.compile(r"^x-|^windows-(?=874|9\d\d)", re.IGNORECASE)
_JAVA_CHARSETS = frozenset({"windows-31j", "utf-16le-bom", "ibm-thai"})


def csv_problems(dataset: Node) -> Iterator[Problem]:
    csv = dataset["csv"]
    if not csv.is_given:
        return
    if (format_name := dataset["format"].text) and format_name.strip().lower() != "csv":
        yield csv.warning(
            f"has no effect on the format {format_name!r}", "Set 'format: csv', or remove it."
        )
    yield from _delimiter_problems(csv["delimiter"], csv["sep"])
    for node in (csv["quote"], csv["escape"]):
        if node.text is not None and len(node.text) != 1:
            yield node.error(f"must be one character, not {node.text!r}", "Write one, in quotes.")
    if (encoding := csv["encoding"].text) is not None and not _is_charset(encoding):
        yield csv["encoding"].error(
            f"{encoding!r} is not a known encoding", "Use a name such as UTF-8 or ISO-8859-1."
        )
    yield from _pattern_problems(csv["dateFormat"])
    yield from _pattern_problems(csv["timestampFormat"])
    if "nullValue" in csv.keys and not csv["nullValue"].is_given:
        yield csv["nullValue"].warning(
            "is YAML's null, which leaves the option unset", "Quote the text: 'NULL' or ''."
        )


def _delimiter_problems(delimiter: Node, alias: Node) -> Iterator[Problem]:
    if delimiter.is_given and alias.is_given and delimiter.text != alias.text:
        yield alias.error("is another name for 'delimiter', and the two differ", "Keep one.")
    node = delimiter if delimiter.is_given else alias
    if node.text == "":
        yield node.error("must not be empty", "Write the character in quotes, such as ','.")
    elif node.text and len(node.text) > 1:
        yield node.warning(
            f"{node.text!r} is several characters, which not every reader supports",
            'Prefer one character. A tab is "\\t", in double quotes.',
        )


def _is_charset(name: str) -> bool:
    name = name.strip().lower()
    if name.removeprefix("x-") in _JAVA_CHARSETS:
        return True
    try:
        "a".encode(_JAVA_CHARSET_PREFIX.sub("", name))
    except (LookupError, ValueError):
        return False
    return True


def _pattern_problems(node: Node) -> Iterator[Problem]:
    if node.text is not None and (error := _pattern_error(node.text)):
        yield node.error(
            f"{node.text!r} is not a date pattern: {error}",
            "Use Java's letters, with other text in single quotes: yyyy-MM-dd'T'HH:mm:ss.",
        )


def _pattern_error(pattern: str) -> str | None:
    if not pattern.strip():
        return "it is blank"
    bare = _QUOTED.sub(" ", pattern)
    if "'" in bare:
        return "a quote is not closed"
    if re.search(r"%[A-Za-z]", bare):
        return "it is in strftime's style"
    depth = 0
    for run in re.finditer(r"([A-Za-z])\1*|[][{}#]", bare):
        depth += {"[": 1, "]": -1}.get(run[0], 0)
        if depth < 0 or not (run[0] in "[]" or _PATTERN_RUN.fullmatch(run[0])):
            return f"{run[0]!r} has no meaning there"
    return None
