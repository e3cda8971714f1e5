"""`invaract-dagster lint`."""

import argparse

from invaract_dagster.cli.arguments import add_lint_arguments, run_lint
from invaract_dagster.cli.formats import Listing, add_format_option, contract_json, report
from invaract_dagster.garbage_collection import without_full_collections
from invaract_dagster.lint.linter import EXPIRING_WITHIN_DAYS
from invaract_dagster.text import counted

SUMMARY = "Check contracts, alone, against each other and against the organizational policy."

_MAX_DAYS = 36500


def configure(parser: argparse.ArgumentParser) -> None:
    add_lint_arguments(parser, "verify the writes recorded here against the contracts")
    parser.add_argument(
        "--warn-expiring-within-days",
        type=_days,
        default=EXPIRING_WITHIN_DAYS,
        metavar="N",
        help="warn of exemptions that end this soon (default: %(default)s)",
    )
    add_format_option(parser)


def run(arguments: argparse.Namespace) -> int:
    with without_full_collections():
        result, _ = run_lint(arguments, arguments.warn_expiring_within_days)
    contracts = list(map(contract_json, result.contracts))
    scope = f"{counted(len(contracts), 'contract')} checked"
    listing = Listing("lint", scope, result.findings, {"contracts": contracts})
    return report(listing, arguments.format)


def _days(text: str) -> int:
    if not text.isdecimal() or int(text) > _MAX_DAYS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days from 0 to {_MAX_DAYS}")
    return int(text)
