"""The `--output` and `--force` options of the commands that produce one file."""

import argparse
import io
import shutil
import sys
import uuid
from pathlib import Path

from invaract_dagster.cli.arguments import path
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.terminal import write


def add_output_options(parser: argparse.ArgumentParser, noun: str) -> None:
    add = parser.add_argument
    add("--output", type=path, metavar="FILE", help=f"save the {noun} here, in place of printing")
    add("--force", action="store_true", help="replace FILE if it holds something else")


def print_file(text: str) -> None:
    """Print a file's text as UTF-8 in any locale, since an escape would change a name in it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    write(text.removesuffix("\n"))


def save(content: bytes, file: Path, force: bool) -> None:
    try:
        # A file that was reviewed holds work that no command brings back.
        if not force and file.is_file() and file.read_bytes() not in (b"", content):
            raise ConfigurationError(
                f"{file} exists and differs. Name another file, or replace it with --force."
            )
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_file():
            _replace(file.resolve(), content)
        else:
            file.write_bytes(content)
    except OSError as error:
        raise ConfigurationError(
            f"{file} cannot be written: {error.strerror}. Name a file in a writable folder."
        ) from None


def _replace(file: Path, content: bytes) -> None:
    """Replace a file in one step, so that a full disk leaves it as it was."""
    partial = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        partial.write_bytes(content)
        shutil.copymode(file, partial)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
