"""Reads YAML files as they were at a commit. Nothing in the repository is changed."""

from __future__ import annotations

import io
import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from invaract_dagster.contract_files import ContractFile
from invaract_dagster.documents.files import YAML_SUFFIXES
from invaract_dagster.errors import ConfigurationError

_LINK, _SUBMODULE = "120000", "160000"
# Git sets these for its hooks. They hold for the hook's folder, which need not be the path's.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class _Object(NamedTuple):
    id: str
    type: str
    content: bytes


@dataclass(frozen=True, slots=True)
class Commit:
    """A commit. Its files' paths start at `root`, and have no content if it does not hold them."""

    root: Path
    ref: str
    id: str

    @classmethod
    def find(cls, ref: str, path: Path) -> Commit:
        """Return the commit that `ref` names in the repository around `path`, existing or not."""
        if not ref.strip() or ref.startswith("-"):
            raise ConfigurationError(f"{ref!r} is not a git ref. Name a branch, tag or commit.")
        root = _repository_root(path)
        unknown = (
            f"{ref!r} names no commit in {root}. Check its spelling, or fetch it: "
            "a shallow clone, as CI makes, lacks other branches and earlier commits."
        )
        found = _git(root, "rev-parse", "--verify", "-q", f"{ref}^{{commit}}", failure=unknown)
        if not (commit_id := found.decode().strip()).isalnum():
            raise ConfigurationError(f"{ref!r} is not one commit. Name a branch, tag or commit.")
        return cls(root, ref, commit_id)

    def path_of(self, path: Path) -> Path:
        """Return a path from the root. A link is not followed, since it may have led elsewhere."""
        unfollowed = Path(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))
        inside = path.name != ".." and unfollowed.is_relative_to(self.root)
        return (unfollowed if inside else Path(os.path.realpath(path))).relative_to(self.root)

    def documents(self, path: Path) -> list[ContractFile] | None:
        """Return what `find_documents` would have found, or None if the path did not exist."""
        match self._follow(path):
            case None:
                return None
            case _Object(tree, "tree", _):
                return list(self._walk(tree, path, {tree}))
            case _Object(_, kind, content):
                return [ContractFile(path, content if kind == "blob" else None)]

    def deleted_documents(self) -> list[ContractFile]:
        """Return the YAML files of the whole commit that the working tree does not have."""
        listing = _git(self.root, "diff-index", "-z", "--diff-filter=D", self.id, "--")
        parts = os.fsdecode(listing).split("\0")
        files = {
            Path(name): details.split()[2]
            for details, name in zip(parts[:-1:2], parts[1::2], strict=True)
            if details.startswith(":100") and _is_yaml(Path(name))
        }
        return list(self._contents(files))

    def _walk(self, tree: str, top: Path, seen: set[str]) -> Iterator[ContractFile]:
        """Yield the YAML files under a tree. `seen` holds object ids, so links repeat none."""
        entries = [entry for entry in self._entries(tree, top) if entry[1] not in seen]
        files = {p: id_ for mode, id_, p in entries if mode.startswith("100") and _is_yaml(p)}
        seen.update(files.values(), (id_ for mode, id_, _ in entries if mode == "040000"))
        yield from self._contents(files)
        for mode, _, path in entries:
            if mode == _SUBMODULE:
                yield ContractFile(path, None)
            elif mode == _LINK:
                yield from self._linked_files(path, seen)

    def _entries(self, tree: str, top: Path) -> Iterator[tuple[str, str, Path]]:
        """Yield the mode, id and path of all that is below a tree and not hidden."""
        listing = os.fsdecode(_git(self.root, "ls-tree", "-r", "-t", "-z", tree))
        for entry in filter(None, listing.split("\0")):
            details, _, name = entry.partition("\t")
            mode, _, object_id = details.split()
            if not any(part.startswith(".") for part in name.split("/")):
                yield mode, object_id, top / name

    def _linked_files(self, link: Path, seen: set[str]) -> Iterator[ContractFile]:
        target = self._follow(link)
        if target is None or target.type not in ("blob", "tree"):
            if _is_yaml(link) or (self.root / link).is_dir():
                yield ContractFile(link, None)
        elif target.id not in seen and (target.type == "tree" or _is_yaml(link)):
            seen.add(target.id)
            if target.type == "tree":
                yield from self._walk(target.id, link, seen)
            else:
                yield ContractFile(link, target.content)

    def _follow(self, path: Path) -> _Object | None:
        name = f"{self.id}:{'/'.join(path.parts)}"
        [found] = self._objects([name], "--follow-symlinks")
        # Git takes the `.` in a link to `./a.yaml` for a file's name.
        if found and found.id == "dangling" and (link := self._objects([name])[0]):
            target = Path(os.path.normpath(path.parent / os.fsdecode(link.content)))
            if target.parts[:1] != ("..",):
                name = f"{self.id}:{'/'.join(target.parts)}"
                return self._objects([name], "--follow-symlinks")[0] or found
        return found

    def _contents(self, files: dict[Path, str]) -> Iterator[ContractFile]:
        for path, blob in zip(files, self._objects(list(files.values())), strict=True):
            yield ContractFile(path, blob.content if blob else None)

    def _objects(self, names: Sequence[str], *options: str) -> list[_Object | None]:
        request = os.fsencode("".join(f"{name}\n" for name in names))
        reply = _git(self.root, "cat-file", "--batch", *options, stdin=request)
        stream = io.BytesIO(reply)
        return [_next_object(stream) for _ in names]


def _next_object(stream: io.BytesIO) -> _Object | None:
    """Parse one reply of `cat-file`. A dangling link has no type, and the reason as its id."""
    *words, size = os.fsdecode(stream.readline()).split()
    if not size.isdecimal():
        return None
    content = stream.read(int(size) + 1)[:-1]
    return _Object(words[0], "".join(words[1:]), content)


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES


def _repository_root(path: Path) -> Path:
    real = Path(os.path.realpath(path))
    folder = next(each for each in (real, *real.parents) if os.path.isdir(each))  # noqa: PTH112
    outside = (
        f"'{path}' is not in a git repository that can be read. "
        "Without one, compare two copies: diff OLD NEW."
    )
    root = _git(folder, "rev-parse", "--show-toplevel", failure=outside)
    return Path(os.path.realpath(os.fsdecode(root).removesuffix("\n")))


def _git(
    folder: Path, *arguments: str, stdin: bytes = b"", failure: str = "Cannot read the commit."
) -> bytes:
    environment = {key: value for key, value in os.environ.items() if key not in _HOOK_VARIABLES}
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, env=environment)
    except OSError as error:
        raise ConfigurationError(
            f"Cannot run git: {error.strerror}. Install it, or compare two copies: diff OLD NEW."
        ) from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        raise ConfigurationError(f"{failure}\ngit: {said}" if said else failure)
    return done.stdout
