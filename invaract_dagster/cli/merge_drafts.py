"""`invaract-dagster merge-drafts`."""

import argparse
import sys
from pathlib import Path

from invaract_dagster.cli.arguments import path
from invaract_dagster.cli.saving import add_output_options, print_file, save
from invaract_dagster.contract import InvalidContractError, parse_contract
from invaract_dagster.drafts import merge_drafts, read_drafts
from invaract_dagster.drafts.files import parse_drafts
from invaract_dagster.drafts.merging import DEFAULT_ID, DEFAULT_VERSION
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.terminal import CLEAN, write_note
from invaract_dagster.text import counted

SUMMARY = "Merge the drafts of a dry run into one contract."

_STANDARD_INPUT = "-"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 merged, 1 unreadable or conflicting drafts, 2 bad usage."
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        type=path,
        metavar="PATH",
        help="a draft, a folder of them, or what a dry run printed; - is standard input",
    )
    add_output_options(parser, "contract")
    add("--id", default=DEFAULT_ID, help="the contract's id (default: %(default)s)")
    add("--version", default=DEFAULT_VERSION, help="its version (default: %(default)s)")


def run(arguments: argparse.Namespace) -> int:
    _check_identity(arguments.id, arguments.version)
    drafts = read_drafts(each for each in arguments.paths if each != _STANDARD_INPUT)
    if _STANDARD_INPUT in arguments.paths:
        drafts += parse_drafts(sys.stdin.buffer.read(), Path("<stdin>"))
    merged = merge_drafts(drafts, contract_id=arguments.id, version=arguments.version)
    if not arguments.output:
        print_file(merged.text)
        return CLEAN
    save(merged.text.encode(), Path(arguments.output), arguments.force)
    count = sum(draft.contract is not None for draft in drafts)
    done = f"Merged {counted(count, 'draft')} into {arguments.output}"
    notes = f", with {counted(len(merged.notes), 'note')} at its top" if merged.notes else ""
    write_note(f"{done}{notes}. Review it before you enforce it.")
    return CLEAN


def _check_identity(contract_id: str, version: str) -> None:
    try:
        output = {"name": "output", "location": "output"}
        parse_contract({"id": contract_id, "version": version, "outputs": [output]})
    except InvalidContractError as error:
        problem = error.errors[0]
        raise ConfigurationError(
            f"--{problem.key}: {problem.message}. {problem.remediation}"
        ) from None
