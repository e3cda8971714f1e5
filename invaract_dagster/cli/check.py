"""`invaract-dagster check`."""

from __future__ import annotations

import argparse
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from datetime import date
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from invaract_dagster.check.jobs import JobResult, JobToCheck
from invaract_dagster.cli.arguments import add_evidence_option, path
from invaract_dagster.cli.formats import Listing, add_format_option, report
from invaract_dagster.cli.run import add_guard_options, job_config
from invaract_dagster.contract import Contract, InvalidContractError
from invaract_dagster.contract.references import location_map
from invaract_dagster.contract_files import load_files, read_files, try_locations
from invaract_dagster.documents import read_document
from invaract_dagster.documents.scalars import as_value
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.guard.settings import JobConfig
from invaract_dagster.lint import Level, LintFinding
from invaract_dagster.terminal import output_diverted, write
from invaract_dagster.text import counted, place_text, printable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from invaract_dagster.sandbox import Sandbox

SUMMARY = "Run a project's assets, or a script, on stand-ins, and report what breaks a contract."

_Jobs = AbstractContextManager[tuple[list[JobToCheck], list[Contract]]]

_FOR_A_PROJECT = (
    "python_file",
    "module_name",
    "attribute",
    "working_directory",
    "select",
    "config",
)
_NO_ASSETS = LintFinding(
    Level.FAIL,
    "no_assets",
    "no asset with an enforced contract is selected, so nothing was checked",
    "Name the definitions that `govern` returns, and select at least one of their governed assets.",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Spark touches no real data, but the job's other Python code does run. "
        "Exit status: 1 if a job breaks its contract, or could not be checked."
    )
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group().add_argument
    source("-f", "--python-file", type=path, metavar="FILE", help="the file of the definitions")
    source("-m", "--module-name", metavar="MODULE", help="their module (default: the dg project)")
    add("-a", "--attribute", metavar="NAME", help="their name in that file or module")
    add("-d", "--working-directory", type=path, metavar="DIR", help="where imports start")
    add("--select", metavar="QUERY", help="the assets to check, in Dagster's selection syntax")
    add(
        "--partition",
        action="append",
        default=[],
        metavar="KEY",
        help="the partition to run (default: the last); repeatable. For a script, a date",
    )
    add("--config", type=path, metavar="FILE", help="Dagster's run configuration, as YAML")
    add(
        "--conf",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a Spark setting; repeatable",
    )
    add("--rows", type=path, metavar="FILE", help="rows for some stand-ins, by dataset, as YAML")
    add_evidence_option(parser, "save each write here, for `lint --evidence` and `diff`")
    add(
        "--baseline",
        type=path,
        metavar="DIR",
        help="earlier evidence; list the columns whose logic differs from it, and what they feed",
    )
    add_format_option(parser)
    add("--verbose", action="store_true", help="show what the jobs print, and their tracebacks")
    add("--contract", type=path, metavar="FILE", help="the contract of the script")
    add(
        "--contracts",
        type=path,
        action="append",
        default=[],
        metavar="DIR",
        help="the contracts of the jobs that write the script's inputs; repeatable",
    )
    add_guard_options(parser)
    add("script", type=path, nargs="?", help="a Python file, to check in place of a project")
    add("arguments", nargs=argparse.REMAINDER, help="passed to the script").required = False


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key.strip() and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value


def run(arguments: argparse.Namespace, spark: SparkSession | None = None) -> int:
    """Check the jobs. The sandbox starts a session of its own, unless it is given one."""
    _require_one_kind(arguments)
    rows = _rows(arguments.rows)
    from invaract_dagster.check.baseline import Baseline
    from invaract_dagster.check.checker import Checker
    from invaract_dagster.sandbox import Sandbox

    baseline = Baseline(arguments.baseline) if arguments.baseline else None
    is_compared = bool(arguments.evidence or baseline)
    open_jobs = _script if arguments.script else _project
    with (
        output_diverted(to_stderr=arguments.verbose) as progress,
        Sandbox(spark, conf=dict(arguments.conf), computes_fingerprints=is_compared) as sandbox,
        open_jobs(arguments, sandbox) as (jobs, contracts),
    ):
        checker, results = Checker(sandbox, contracts, rows, arguments.evidence), []
        write(f"Checking {counted(len(jobs), 'job')} against stand-ins", progress)
        for number, job in enumerate(jobs, 1):
            began = time.monotonic()
            results.append(result := checker.check(job))
            _show_progress(f"[{number}/{len(jobs)}]", result, time.monotonic() - began, progress)
    listing = _listing(results)
    if baseline:
        logic = baseline.compare(results, contracts)
        listing = replace(
            listing,
            findings=[*listing.findings, *logic.findings],
            details={**listing.details, "logicChanges": logic.changes},
        )
    return report(listing, arguments.format)


def _show_progress(count: str, result: JobResult, seconds: float, stream: TextIO) -> None:
    write(printable(f"{count} {result.job.name}: {result.status} ({seconds:.1f} s)"), stream)


def _listing(results: Sequence[JobResult]) -> Listing:
    findings = [finding for result in results for finding in result.findings] or [_NO_ASSETS]
    counts = Counter(result.status for result in results)
    tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    scope = counted(len(results), "job") + (f" ({tally})" if tally else "")
    jobs = [
        {"name": it.job.name, "partition": it.job.partition, "status": it.status} for it in results
    ]
    return Listing("check", scope, findings, {"jobs": jobs})


def _require_one_kind(arguments: argparse.Namespace) -> None:
    """Refuse an option that would be ignored, because it is for the other kind of job."""
    if arguments.script:
        if given := next((it for it in _FOR_A_PROJECT if getattr(arguments, it)), None):
            raise ConfigurationError(
                f"--{given.replace('_', '-')} is for a Dagster project, and '{arguments.script}' "
                "is taken for a script. Give only one of them."
            )
        if not arguments.contract:
            raise ConfigurationError(
                "A script needs --contract FILE, before its path. "
                f"If it holds Dagster definitions, use -f {arguments.script}."
            )
    elif arguments.contract:
        raise ConfigurationError("No script is given. Put its path after the options.")
    elif arguments.contracts or job_config(arguments) != JobConfig():
        raise ConfigurationError(
            "--contracts and the options of `run` are for a script. A project's assets are "
            "checked with the contracts and options that `govern` was given."
        )
    elif arguments.attribute and not (arguments.python_file or arguments.module_name):
        raise ConfigurationError("--attribute needs -f FILE or -m MODULE.")


def _project(arguments: argparse.Namespace, sandbox: Sandbox) -> _Jobs:
    if not find_spec("dagster"):
        raise ConfigurationError("Checking a project takes Dagster. Install dagster.")
    file, folder = arguments.python_file, Path(arguments.working_directory or ".").absolute()
    if file and not Path(file).is_file():
        raise ConfigurationError(f"There is no file at {file}. Give the definitions' path.")
    if not folder.is_dir():
        raise ConfigurationError(f"There is no folder at {folder}. Give -d one that exists.")
    from invaract_dagster.orchestration.sandboxed.project import ProjectRequest, project_jobs

    request = ProjectRequest(
        folder,
        file and str(Path(file).absolute()),
        arguments.module_name,
        arguments.attribute,
        arguments.select,
        arguments.partition,
        _mapping_in(arguments.config),
        arguments.verbose,
    )
    return project_jobs(request, sandbox)


def _script(arguments: argparse.Namespace, _: Sandbox) -> _Jobs:
    from invaract_dagster.check.scripts import script_job
    from invaract_dagster.launch.jobs import contract_of

    config = job_config(arguments)
    contract, settings = contract_of(config), config.guard_settings()
    day = _day(arguments.partition[-1]) if arguments.partition else None
    job = script_job(arguments.script, arguments.arguments, contract, settings, day)
    loaded = load_files(read_files(arguments.contracts), config.policy_files)
    for problems in loaded.broken.values():
        raise InvalidContractError(problems)
    locations = location_map(config.location_map)
    others = [
        try_locations(each, locations)[0].with_root(settings.root)
        for each in loaded.contracts.values()
        if each.id != contract.id
    ]
    return nullcontext(([job], [*job.contracts, *others]))


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ConfigurationError(
            f"For a script, --partition is the date that the stand-ins' rows lead up to, and "
            f"{text!r} is no date. Write it as 2026-01-31."
        ) from None


def _rows(file: str | None) -> dict[str, Any]:
    rows = _mapping_in(file)
    for name, given in rows.items():
        if not (isinstance(given, list) and all(isinstance(row, dict) for row in given)):
            raise ConfigurationError(
                printable(
                    f"In {file}, '{name}' does not have a list of rows. "
                    f"Write them as `{name}: [{{id: 1}}, {{id: 2}}]`."
                )
            )
    return rows


def _mapping_in(file: str | None) -> dict[str, Any]:
    if file is None:
        return {}
    document = read_document(file)
    for problem in document.problems:
        if problem.is_error:
            place = place_text(file, problem.line, problem.column)
            raise ConfigurationError(
                printable(f"{place}: {problem.message}. {problem.remediation}")
            )
    values: dict[str, Any] = as_value(document.data or {})
    return values
