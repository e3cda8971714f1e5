"""`invaract-dagster run`."""

import argparse
from collections.abc import Callable
from dataclasses import replace

from invaract_dagster.cli.arguments import (
    add_evidence_option,
    add_location_map_option,
    add_policy_options,
    comma_separated,
    path,
    policy_files,
)
from invaract_dagster.guard.settings import JobConfig
from invaract_dagster.terminal import FINDINGS, is_failing_exit_code
from invaract_dagster.verify.options import MODES, OPTION_DESCRIPTIONS, VerificationOptions

SUMMARY = "Run an unchanged script, and refuse each write that breaks the contract."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 1 if a write was refused, otherwise the script's own."
    add = parser.add_argument
    add("--contract", type=path, metavar="FILE", help="the contract; Dagster Pipes brings its own")
    add_guard_options(parser)
    add_evidence_option(parser, "save each write here, for `lint --evidence`")
    add(
        "--dry-run",
        action="store_true",
        help="draft a contract for each write, in place of checking one. The job runs as usual: "
        "it really writes its data, and nothing is blocked",
    )
    add("--drafts", type=path, metavar="DIR", help="save the drafts here, in place of printing")
    add(
        "--refusal-exit-code",
        type=_exit_code,
        default=FINDINGS,
        metavar="N",
        help="exit with this in place of 1 if a write was refused, to tell that from a crash",
    )
    add("script", type=path, help="a Python file")
    add("arguments", nargs=argparse.REMAINDER, help="passed to the script").required = False


def add_guard_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that say how a script is guarded. `job_config` reads them."""
    add = parser.add_argument
    add_policy_options(parser)
    for name, meaning in OPTION_DESCRIPTIONS.items():
        add(
            f"--{name.replace('_', '-')}",
            action="store_true",
            help=meaning[0].lower() + meaning[1:-1],
        )
    add("--mode", choices=MODES, default="enforce", help="warn blocks nothing")
    add_location_map_option(parser)
    add("--root", type=path, metavar="LOCATION", help="the folder that relative paths lie under")
    _add_list(parser, "--scratch", "LOCATION", _values, "where the job may write and drop freely")
    _add_list(
        parser, "--sink", "SINK", _sinks, 'where events go: "log", "openlineage", a URL or a file'
    )
    _add_list(
        parser,
        "--sink-event-types",
        "TYPE",
        comma_separated,
        "what the sinks get: CONTRACT_VALIDATION (the default), WRITE, or both",
    )
    add(
        "--fail-on-missing-output",
        action="store_true",
        help="exit 1 if an output that is not optional is not written",
    )


def _add_list(
    parser: argparse.ArgumentParser,
    flag: str,
    value: str,
    split: Callable[[str], list[str]],
    meaning: str,
) -> None:
    parser.add_argument(
        flag,
        type=split,
        action="extend",
        default=[],
        metavar=f"{value},...",
        help=f"{meaning}; repeatable",
    )


def _values(text: str) -> list[str]:
    if not (values := comma_separated(text)):
        raise argparse.ArgumentTypeError("the path is empty")
    return values


def _exit_code(text: str) -> int:
    if not is_failing_exit_code(text):
        raise argparse.ArgumentTypeError(f"it is {text!r}; give a number from 1 to 255")
    return int(text)


def _sinks(text: str) -> list[str]:
    """Split a list of sinks. A comma in the query of a URL is part of that URL."""
    listed, mark, query = text.partition("?")
    *others, last = _values(listed)
    return [*others, last + mark + query]


def job_config(arguments: argparse.Namespace) -> JobConfig:
    return JobConfig(
        contract=arguments.contract,
        location_map=arguments.location_map,
        policy_files=policy_files(arguments),
        options=VerificationOptions(
            **{name: getattr(arguments, name) for name in OPTION_DESCRIPTIONS}
        ),
        mode=arguments.mode,
        scratch=tuple(arguments.scratch),
        sinks=tuple(arguments.sink),
        sink_event_types=tuple(arguments.sink_event_types),
        fail_on_missing_output=arguments.fail_on_missing_output,
        root=arguments.root,
    )


def run(arguments: argparse.Namespace) -> int:
    from invaract_dagster.launch.jobs import job_for
    from invaract_dagster.launch.scripts import run_script

    config = replace(
        job_config(arguments),
        dry_run=arguments.dry_run,
        drafts=arguments.drafts,
        evidence=arguments.evidence,
        refusal_exit_code=arguments.refusal_exit_code,
    )
    script, script_arguments = arguments.script, arguments.arguments
    return run_script(job_for(config, script, script_arguments), script, script_arguments)
