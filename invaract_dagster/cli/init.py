"""`invaract-dagster init`: a small project to start from."""

import argparse
import os
import shlex
from contextlib import ExitStack
from importlib import resources
from pathlib import Path

from invaract_dagster.cli.arguments import path
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.terminal import CLEAN, write
from invaract_dagster.text import printable

SUMMARY = "Write a small working project to start from. No file is ever replaced."

_FILES = ("definitions.py", "contracts/daily_orders.yaml")
_COMMANDS = (
    "invaract-dagster lint contracts",
    "invaract-dagster check -f definitions.py",
    'dagster asset materialize -f definitions.py --select "*"',
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 written, 2 bad usage or a file in the way."
    parser.add_argument(
        "folder", nargs="?", default=".", type=path, metavar="DIR", help="default: this folder"
    )


def run(arguments: argparse.Namespace) -> int:
    folder = Path(arguments.folder)
    starter = resources.files("invaract_dagster.cli") / "starter"
    files = {folder / name: (starter / name).read_bytes() for name in _FILES}
    if taken := [str(file) for file in files if os.path.lexists(file)]:
        raise ConfigurationError(
            f"Nothing was written, since that would replace {' and '.join(taken)}. "
            "Name another folder."
        )
    _create_all_or_none(files)
    for line in [*(f"Wrote {file}" for file in files), "", *_next_steps(folder)]:
        write(printable(line))
    return CLEAN


def _create_all_or_none(files: dict[Path, bytes]) -> None:
    """Create the files, or none: half a project would be in the way of the next attempt."""
    with ExitStack() as undo:
        for file, content in files.items():
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("xb") as stream:
                    undo.callback(file.unlink)
                    stream.write(content)
            except OSError as error:
                raise ConfigurationError(
                    f"Nothing was written, since {error.filename or file} cannot be created: "
                    f"{error.strerror}. Name a writable folder."
                ) from None
        undo.pop_all()


def _next_steps(folder: Path) -> list[str]:
    enter = [] if folder.samefile(".") else [f"cd {shlex.quote(str(folder))}"]
    return [
        "Lint the contract, check the job with no data, then run it. Spark needs Java 17 or later:",
        *(f"  {command}" for command in (*enter, *_COMMANDS)),
        "A comment in definitions.py shows how to have a write refused.",
    ]
