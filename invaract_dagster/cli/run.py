"""`invaract-dagster run`."""

import argparse
from dataclasses import replace

from invaract_dagster.cli.arguments import add_evidence_option, add_guard_options, job_config, path
from invaract_dagster.terminal import FINDINGS, is_failing_exit_code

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


def _exit_code(text: str) -> int:
    if not is_failing_exit_code(text):
        raise argparse.ArgumentTypeError(f"it is {text!r}; give a number from 1 to 255")
    return int(text)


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
