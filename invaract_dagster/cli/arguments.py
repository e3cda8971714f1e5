"""Arguments that several commands share."""

import argparse
import sys
from contextlib import redirect_stdout

from invaract_dagster.contract.references import location_map
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.evidence import Evidence, load_evidence
from invaract_dagster.lint import LintResult, lint_paths
from invaract_dagster.lint.linter import EXPIRING_WITHIN_DAYS


def add_lint_arguments(parser: argparse.ArgumentParser, evidence_meaning: str) -> None:
    parser.add_argument(
        "paths", nargs="+", type=path, metavar="PATH", help="a contract, or a folder of them"
    )
    add_policy_options(parser)
    add_evidence_option(parser, evidence_meaning)
    add_location_map_option(parser)


def run_lint(
    arguments: argparse.Namespace, expiring_within_days: int = EXPIRING_WITHIN_DAYS
) -> tuple[LintResult, Evidence | None]:
    files = policy_files(arguments)
    evidence = load_evidence(arguments.evidence) if arguments.evidence else None
    # What a custom check prints must not end up inside the JSON, the XML or the chart.
    with redirect_stdout(sys.stderr):
        result = lint_paths(
            arguments.paths,
            files[0] if files else None,
            files[1:],
            evidence=evidence or (),
            locations=location_map(arguments.location_map) if arguments.location_map else None,
            expiring_within_days=expiring_within_days,
        )
    return result, evidence


def path(text: str) -> str:
    # An unset shell variable must not come to mean "no policy" or "this folder".
    if not text.strip():
        raise argparse.ArgumentTypeError("the path is empty")
    return text


def add_policy_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--org-policy", type=path, metavar="FILE", help="the policy to apply")
    parser.add_argument(
        "--overlays",
        type=comma_separated,
        action="extend",
        default=[],
        metavar="FILE,...",
        help="further policy files, on top of --org-policy",
    )


def add_location_map_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--location-map", type=path, metavar="FILE", help="what each ref://<id> stands for"
    )


def add_evidence_option(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("--evidence", type=path, metavar="DIR", help=meaning)


def policy_files(arguments: argparse.Namespace) -> tuple[str, ...]:
    """Return the base policy's file, and then its overlays."""
    if arguments.overlays and not arguments.org_policy:
        raise ConfigurationError("--overlays needs a base policy. Add --org-policy FILE.")
    return (arguments.org_policy, *arguments.overlays) if arguments.org_policy else ()


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]
