"""Prints drafts, saves them to files, and reads them back."""

import hashlib
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from invaract_dagster.contract import Contract, InvalidContractError, parse_contract
from invaract_dagster.documents.files import encoding_of, find_documents, whole_bytes
from invaract_dagster.documents.problems import Problem
from invaract_dagster.documents.reader import read_document
from invaract_dagster.drafts.claims import AssetWriter
from invaract_dagster.drafts.draft import Draft, idle_asset_in, notes_in
from invaract_dagster.drafts.drafting import draft_of
from invaract_dagster.drafts.places import name_for, written_location
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.text import counted
from invaract_dagster.verify import ObservedWrite

_START = "--- # invaract draft"
_PRINTED = re.compile(rf"^{_START}$.*?(?=^\.\.\.$|^{_START}$|\Z)", re.MULTILINE | re.DOTALL)
_DOCUMENT_START = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)
_CONTENT = re.compile(r"^(?!(?:---|\.\.\.)?[ \t]*(?:#|$)|%YAML)", re.MULTILINE)
_MAX_STEM = 100
_MAX_PROBLEMS = 100


def drafts_text(
    writes: Sequence[ObservedWrite], root: str | None = None, writers: Sequence[AssetWriter] = ()
) -> str:
    """Return the writes' drafts as YAML that `parse_drafts` finds amid a job's other output."""
    drafts = "".join(f"{_START}\n{draft.text}" for draft in _drafts_of(writes, root, writers))
    header = f"# {counted(len(writes), 'draft')}, for `invaract-dagster merge-drafts`"
    return f"{header}\n{drafts}..." if writes else header


def save_drafts(
    writes: Sequence[ObservedWrite],
    folder: Path,
    root: str | None = None,
    writers: Sequence[AssetWriter] = (),
) -> list[Path]:
    """Save each write's draft in a new file, named after its output, and return the paths."""
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
    saved = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for write, draft in zip(writes, _drafts_of(writes, root, writers), strict=True):
            stem = name_for(written_location(write.target, root) or "")[:_MAX_STEM]
            saved.append(_create_file(folder, stem, numbers[stem], draft.text))
    except OSError as error:
        raise ConfigurationError(
            f"Drafts cannot be saved in {folder}: {error.strerror}. Name a writable folder."
        ) from error
    return saved


def save_idle_asset(key: str, folder: Path) -> None:
    """Record that an asset ran and wrote nothing, so that merging makes its output optional."""
    stem = f"{name_for(f'/{key}')[:_MAX_STEM]}_{hashlib.sha256(key.encode()).hexdigest()[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{stem}.idle.yaml").write_text(Draft(None, idle_asset=key).text, encoding="utf-8")


def _drafts_of(
    writes: Sequence[ObservedWrite], root: str | None, writers: Sequence[AssetWriter]
) -> list[Draft]:
    """Draft each write. `writers` is empty, or holds the asset behind each write."""
    if len(writes) == len(writers) == 1:
        # With the asset's name, its only draft binds to it as it stands.
        return [draft_of(writes[0], root, writers[0], writers[0].assets[0].rpartition("/")[2])]
    return [
        draft_of(write, root, writer) for write, writer in itertools.zip_longest(writes, writers)
    ]


def _create_file(folder: Path, stem: str, numbers: Iterator[int], text: str) -> Path:
    """Write the text under the first numbered name that is free. No file is ever replaced."""
    while True:
        number = next(numbers)
        path = folder / (f"{stem}_{number}.yaml" if number > 1 else f"{stem}.yaml")
        with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            file.write(text)
            return path


def read_drafts(paths: Iterable[str | os.PathLike[str]]) -> list[Draft]:
    """Read draft files, or raise `InvalidContractError` with the problems of all of them.

    Args:
        paths: Files, and folders to search.

    Example:
        >>> _ = Path("a.yml").write_text("{id: a, version: 1.0, outputs: [{name: o, location: o}]}")
        >>> read_drafts(["a.yml"])[0].contract.id
        'a'
    """
    drafts: list[Draft] = []
    problems: list[Problem] = []
    for path in find_documents(paths):
        try:
            drafts += parse_drafts(whole_bytes(path), path)
        except OSError:
            problems += read_document(path).problems
        except InvalidContractError as error:
            problems += error.errors
    if problems:
        raise InvalidContractError(problems)
    return drafts


def parse_drafts(content: str | bytes, path: Path | None = None) -> list[Draft]:
    """Return the drafts in a YAML stream or a dry run's output, or raise `InvalidContractError`.

    `path` is only cited in problems, and is never opened.
    """
    documents = list(_documents(_decode(content)))
    drafts: list[Draft] = []
    problems: list[Problem] = []
    for line, text in documents:
        origin = f"{path or '<text>'}{f':{line + 1}' if len(documents) > 1 else ''}"
        try:
            contract = _contract_at(line, text, path) if _has_yaml(text) else None
        except InvalidContractError as error:
            problems += error.errors
            if len(problems) >= _MAX_PROBLEMS:
                break
        else:
            drafts.append(Draft(contract, notes_in(text), origin, idle_asset_in(text)))
    if problems:
        raise InvalidContractError(problems)
    return drafts


def _contract_at(line: int, text: str, path: Path | None) -> Contract:
    try:
        return parse_contract(text, path=path)
    except InvalidContractError:
        # The blank lines make a problem's line that of the whole file.
        return parse_contract("\n" * line + text, path=path)


def _decode(content: str | bytes) -> str:
    if isinstance(content, bytes):
        # Bytes that are no text are kept, and refused only in a draft.
        encoding = encoding_of(content)
        content = content.decode(encoding, "replace" if encoding == "utf-16" else "surrogateescape")
    return content.replace("\r\n", "\n")


def _documents(text: str) -> Iterator[tuple[int, str]]:
    """Yield each document that holds anything, with the number of lines above it."""
    stretches = [(found.start(), found[0]) for found in _PRINTED.finditer(text)] or [(0, text)]
    line = counted_to = 0
    for start, stretch in stretches:
        line += text.count("\n", counted_to, start)
        counted_to = start + len(stretch)
        for document in _DOCUMENT_START.split(stretch):
            if _has_yaml(document) or notes_in(document) or idle_asset_in(document):
                yield line, document
            line += document.count("\n")


def _has_yaml(document: str) -> bool:
    return _CONTENT.search(document) is not None
