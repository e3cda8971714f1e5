"""Finds a user's YAML files, and reads a file without holding more of it than the size limit."""

import codecs
import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from invaract_dagster.errors import ConfigurationError

YAML_SUFFIXES = (".yaml", ".yml")
MAX_FILE_BYTES = 32 * 1024 * 1024


def find_documents(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return the files named, and the `*.yaml` and `*.yml` files in the folders named, sorted.

    Each comes once, however many paths or links lead to it. Hidden files and folders are skipped
    unless named. A path that does not exist is kept, so that reading it reports it.
    """
    found: dict[str, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        for file in _files_under(path) if os.path.isdir(path) else [path]:  # noqa: PTH112
            found.setdefault(os.path.realpath(file), file)
    return sorted(found.values())


def _files_under(top: Path) -> Iterator[Path]:
    visited: set[str] = set()
    for folder, subfolders, names in os.walk(top, onerror=_refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(YAML_SUFFIXES) and not name.startswith("."):
                yield Path(folder, name)


def _refuse(error: OSError) -> None:
    raise ConfigurationError(
        f"Cannot list the folder {error.filename}: {error.strerror}. Check its permissions."
    ) from error


def leading_bytes(path: Path) -> bytes:
    """Read a file up to one byte past the size limit, so that a parser sees that it is over."""
    with path.open("rb") as stream:
        return stream.read(MAX_FILE_BYTES + 1)


def whole_bytes(path: Path) -> bytes:
    """Read a whole file. Raise `OSError` if it cannot be read, or is over the size limit."""
    if len(content := leading_bytes(path)) > MAX_FILE_BYTES:
        raise OSError(errno.EFBIG, f"larger than {MAX_FILE_BYTES >> 20} MiB", str(path))
    return content


def encoding_of(content: bytes) -> str:
    """Return UTF-8, unless a byte order mark says UTF-16, which is what PowerShell writes."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if is_utf16 else "utf-8-sig"
