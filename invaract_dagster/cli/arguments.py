"""Arguments that several commands share."""

import argparse

from invaract_dagster.errors import ConfigurationError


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
    """The base, then its overlays."""
    if arguments.overlays and not arguments.org_policy:
        raise ConfigurationError("--overlays needs a base policy. Add --org-policy FILE.")
    return (arguments.org_policy, *arguments.overlays) if arguments.org_policy else ()


def comma_separated(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]
