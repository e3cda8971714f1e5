"""Check the example with no data, then run it, break it on purpose, and show that no harm came."""

import io
import os
import shutil
import sys
import tempfile
import textwrap
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import dagster as dg

from definitions import HERE, defs
from invaract_dagster import cli
from invaract_dagster.lint import Level, lint_paths
from invaract_dagster.orchestration.governance.recorded import instance_evidence

BUCKET = "s3://lake.invalid"


def run_check(*options: str) -> tuple[int, str]:
    """Run `invaract-dagster check` with the lake in a bucket, and return its status and output."""
    with patch.dict(os.environ, EXAMPLE_LAKE=BUCKET), redirect_stdout(io.StringIO()) as output:
        status = cli.main(["check", "-f", str(HERE / "definitions.py"), *options])
    return status, output.getvalue()


def materialize(instance, selection=None, **config) -> dg.ExecuteInProcessResult:
    return defs.resolve_implicit_global_asset_job_def().execute_in_process(
        run_config={
            "ops": {name: {"config": {"mistake": mistake}} for name, mistake in config.items()},
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
        },
        instance=instance,
        asset_selection=selection and [dg.AssetKey(name) for name in selection],
        raise_on_error=False,
    )


def checks_of(instance, result) -> list[dg.AssetCheckEvaluation]:
    """From the event log, since a failed run's result leaves out those of the failed step."""
    entries = instance.all_logs(result.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    return [entry.dagster_event.event_specific_data for entry in entries]


def failure_of(result) -> str:
    errors = (event.step_failure_data.error for event in result.get_step_failure_events())
    return "\n".join(error.message for error in errors)


def files_of(location: str) -> dict[Path, bytes]:
    folder = Path(defs.resources["lake"].root, location)
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def show(text: str) -> None:
    for line in text.replace(f"{HERE}/", "").splitlines():
        print(textwrap.fill(line, 110, initial_indent="   ", subsequent_indent="       "))


def shown_check(*options: str) -> tuple[int, str]:
    show(f"$ invaract-dagster check -f definitions.py {' '.join(options)}")
    status, output = run_check(*options)
    show(output)
    return status, output


def good_check() -> bool:
    print(f"\n1. Check every asset before the merge. The lake is {BUCKET}, which does not exist\n")
    status, _ = shown_check()
    return status == 0


def broken_check() -> bool:
    print("\n2. A pull request has customer_position take its date from the CONTROL calendar\n")
    config = str(HERE / "example" / "mistake.yaml")
    status, output = shown_check("--select", "customer_position", "--config", config)
    return status == 1 and "ROLE_CONSISTENCY_VIOLATION" in output and "definitions.py:" in output


def good_run(instance) -> bool:
    print("\n3. In a real run, on a local lake, every asset keeps its contract\n")
    result = materialize(instance)
    checks = checks_of(instance, result)
    for asset in sorted({check.asset_key.to_user_string() for check in checks}):
        own = [check for check in checks if check.asset_key.to_user_string() == asset]
        states = (f"{check.check_name} {'passed' if check.passed else 'FAILED'}" for check in own)
        show(f"{asset:<19}{', '.join(sorted(states))}".replace("contract_", ""))
    print()
    for check in checks:
        if (check.asset_key.path[-1], check.check_name) == ("customer_position", "contract_roles"):
            for row in check.metadata["verdicts"].records:
                show("{input:<21}{role:<12}{verdict}".format(**row.data))
    show(failure_of(result))
    return result.success and bool(checks) and all(check.passed for check in checks)


def broken_run(instance) -> bool:
    print("\n4. Had that pull request been merged, its write would be refused\n")
    before = files_of("gold/customer_position")
    result = materialize(instance, ["customer_position"], customer_position="leak_the_calendar")
    refusal = failure_of(result).partition(": ")[2]  # less the name of the error's class
    show(refusal or "The write went through.")
    intact = bool(before) and files_of("gold/customer_position") == before
    print()
    show(f"The old data is {'intact, byte for byte' if intact else 'CHANGED'}.")
    return intact and not result.success and "ROLE_CONSISTENCY_VIOLATION" in refusal


def lost_tag(evidence) -> bool:
    print(
        "\n5. A pull request takes the pii tag off mailing_list.address. The lint needs no Spark\n"
    )
    with tempfile.TemporaryDirectory() as folder:
        contracts = Path(shutil.copytree(HERE / "contracts", Path(folder, "contracts")))
        before = lint_paths(contracts, HERE / "org-policy.yaml", evidence=evidence)
        edited = contracts / "mailing_list.yaml"
        edited.write_text(edited.read_text().replace(", sensitivityTags: [pii]", ""))
        after = lint_paths(contracts, HERE / "org-policy.yaml", evidence=evidence)
    failures = [finding for finding in after.findings if finding.level is Level.FAIL]
    for finding in failures:
        show(f"[FAIL] {finding.check}: {finding.message}")
    return not before.failed and [finding.check for finding in failures] == [
        "sensitivity_tag_propagation"
    ]


def main() -> int:
    # A check uses the session that is running, so that the whole demo needs one JVM.
    _ = defs.resources["lake"].spark
    if not (good_check() and broken_check()):
        return 1
    with dg.DagsterInstance.ephemeral() as instance:
        if not good_run(instance):
            return 1
        evidence = instance_evidence(instance)
        return 0 if broken_run(instance) and lost_tag(evidence) else 1


if __name__ == "__main__":
    sys.exit(main())
