"""Governed assets whose job is another process. Its script describes its writes by hand."""

import json
import sys
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
import pytest

from invaract_dagster.contract import parse_contract
from invaract_dagster.policy import parse_policy
from tests.support.shop import GREEN, dashboard, describe, orders_that, rows, sales, write

RUN = ["-m", "invaract_dagster", "run"]
WRITES = {
    "good": describe(),
    "bad": describe(column="wrong"),
    "from_control": describe(from_read=1),
    "refunds": describe("refunds"),
    "elsewhere": describe("elsewhere"),
}
PRELUDE = """
import json, os, sys
from contextlib import suppress
from invaract_dagster.guard.dispatch import submit
from invaract_dagster.guard.statement import Statement
from invaract_dagster.verify import ObservedWrite
def write(name):
    submit(Statement([ObservedWrite.from_json(json.load(open("writes.json"))[name])]))
    print(name, file=open("landed", "a"), flush=True)
"""
OPEN = "from dagster_pipes import *\n"
ONE_LINE = "from invaract_dagster.pipes import enforce_pipes; enforce_pipes()\n"
RETRIES = {"retry_policy": dg.RetryPolicy(max_retries=1)}


class Job:
    def __init__(self, folder):
        self.folder = folder
        self.launches = 0
        writes = {name: each.to_json() for name, each in WRITES.items()}
        (folder / "writes.json").write_text(json.dumps(writes))

    @property
    def landed(self):
        file = self.folder / "landed"
        return file.read_text().split() if file.exists() else []

    def run(self, context, body, *, through=RUN, extras=None, before=(), **client):
        self.launches += 1
        (self.folder / "script.py").write_text(PRELUDE + textwrap.dedent(body))
        return dg.PipesSubprocessClient(cwd=str(self.folder), **client).run(
            context=context, command=[*before, sys.executable, *through, "script.py"], extras=extras
        )

    def asset(self, body, *, swallow=False, asset=None, **how):
        @dg.asset(**asset or {})
        def orders(context):
            with suppress(*[Exception] * swallow):
                return self.run(context, body, **how).get_materialize_result()
            return dg.MaterializeResult()

        return orders


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def failure(result):
    error = result.failure_data_for_node("orders").error
    return error.to_string()


def test_the_metadata_checks_and_events_are_those_of_a_write_in_process(shop, job):
    def outcome(asset):
        events = []
        assert shop.load(asset, sinks=events.append).run().success
        stored = shop.metadata()
        for each in stored["invaract/writes"]:
            del each["write"]["observedAt"]
        checks = {name: (it.passed, it.description) for name, it in shop.evaluations().items()}
        return (
            stored,
            checks,
            [(it["status"], it["writeKey"], *it["job"]["attributes"]) for it in events],
        )

    remote = outcome(job.asset("write('good')"))
    assert shop.statuses() == GREEN
    assert len(remote[2]) == 1
    assert remote == outcome(orders_that(write))


@pytest.mark.parametrize(
    ("body", "how"),
    [
        ("write('bad')", {}),
        ("write('bad')", {"swallow": True}),
        ("with suppress(Exception): write('bad')\nos.kill(os.getpid(), 9)", {}),
        (ONE_LINE + "with suppress(Exception): write('bad')", {"through": []}),
        (
            OPEN + "with open_dagster_pipes() as p: p.report_asset_materialization()\nwrite('bad')",
            {},
        ),
    ],
    ids=["raised", "swallowed by the asset", "killed", "swallowed by the script", "after closing"],
)
def test_a_violation_fails_the_asset_with_its_details_and_no_retry(shop, job, body, how):
    result = shop.load(job.asset(body, asset=RETRIES, **how), dashboard).run()
    assert "error[MISSING_OUTPUT_FIELD]" in failure(result)
    assert (shop.materialized, job.landed, job.launches) == ([], [], 1)
    assert shop.statuses()["output"] == "ERROR"
    assert rows(shop.evaluations()["output"], "violations")[0]["type"] == "MISSING_OUTPUT_FIELD"


DAMAGED = OPEN + "write('good'); open_dagster_pipes().report_custom_message({'invaract': %s})"


@pytest.mark.parametrize(
    ("body", "how", "said"),
    [
        ("pass", {"through": []}, "no guard reported"),
        ("write('good'); os.execlp('true', 'true')", {}, "died"),
        ("write('good'); os.kill(os.getpid(), 9)", {"swallow": True}, "died"),
        ("write('good'); sys.exit(3)", {"swallow": True}, "job failed"),
        (
            OPEN + ONE_LINE + "with open_dagster_pipes(): write('good'); sys.exit(3)",
            {"swallow": True, "through": []},
            "job failed",
        ),
        (DAMAGED % "'text'", {}, "damaged"),
        (DAMAGED % "dict(sender='a', number=0, added=1)", {}, "damaged: added"),
        (
            OPEN + "p = open_dagster_pipes(); p.report_custom_message = print\n"
            "write('good'); del p.report_custom_message",
            {},
            "were lost",
        ),
    ],
    ids=[
        "unguarded",
        "cut short",
        "killed",
        "failed",
        "failed after one line",
        "damaged",
        "unknown key",
        "lost",
    ],
)
def test_a_job_that_is_not_fully_heard_is_no_pass(shop, job, body, how, said):
    result = shop.load(job.asset(body, **how), dashboard).run()
    assert said in failure(result)
    assert shop.materialized == []
    assert shop.statuses()["output"] == "ERROR"
    shop.check_again()
    assert shop.statuses()["output"] == "ERROR"


def test_a_job_that_ends_its_own_process_is_still_heard(shop, job):
    assert shop.load(job.asset("write('good'); os._exit(0)")).run().success
    assert len(shop.materialized) == 1


def test_a_guarded_job_that_writes_nothing_is_no_pass(shop, job):
    assert not shop.load(job.asset("pass"), dashboard).run().success
    assert "MISSING_OUTPUT" in shop.evaluations()["output"].description
    assert "dashboard" not in shop.materialized


def test_a_crash_is_retried(shop, job):
    assert not shop.load(job.asset("1 / 0", asset=RETRIES)).run().success
    assert job.launches == 2


def test_another_release_writes_nothing_and_says_so(shop, job):
    body = "from invaract_dagster.pipes import protocol; protocol.release = lambda: '0.0.1'\n"
    result = shop.load(job.asset(body + "write('good')", asset=RETRIES)).run()
    assert "the job has 0.0.1. Install the same release" in failure(result)
    assert (job.landed, job.launches) == ([], 1)


def test_a_job_can_be_exempt(shop, job):
    @dg.asset
    def orders(context):
        job.run(context, "pass", through=[], extras={"invaract": False})
        write()
        return dg.MaterializeResult()

    assert shop.load(orders).run().success


@pytest.mark.parametrize("body", ["write('bad')", "write('good'); os.execlp('true', 'true')"])
def test_warn_mode_blocks_nothing(shop, job, body):
    assert shop.load(job.asset(body), mode="warn").run().success
    assert (len(job.landed), shop.statuses()["output"]) == (1, "WARN")


def test_warn_mode_does_not_soften_the_policy(shop, job):
    inject = {"minVerificationOptions": {"roleConsistency": True}}
    policy = parse_policy({"version": "1.0", "inject": inject})
    result = shop.load(job.asset("write('from_control')"), mode="warn", org_policy=policy).run()
    assert "ROLE_CONSISTENCY_VIOLATION" in failure(result)
    assert job.landed == []


def test_a_refusal_arrives_with_the_exit_code_asked_for(shop, job):
    shell = ["sh", "-c", '"$@"; code=$?; echo $code > code; exit $code', "sh"]
    asset = job.asset("write('bad')", before=shell, through=[*RUN, "--refusal-exit-code", "3"])
    assert "MISSING_OUTPUT_FIELD" in failure(shop.load(asset).run())
    assert (job.folder / "code").read_text() == "3\n"


def test_the_jobs_own_flags_add_to_the_terms(shop, job):
    asset = job.asset("write('from_control')", through=[*RUN, "--role-consistency", "--mode=warn"])
    assert "ROLE_CONSISTENCY_VIOLATION" in failure(shop.load(asset).run())


@pytest.mark.parametrize("line", ["", ONE_LINE.strip()], ids=["launcher", "one line"])
def test_what_the_script_and_its_asset_exchange_is_untouched(shop, job, line):
    body = f"""
    from dagster_pipes import *
    class Mine(PipesDefaultMessageWriter):
        def open(self, params):
            print("mine", file=open("landed", "a"), flush=True)
            return super().open(params)
    with open_dagster_pipes(message_writer=Mine()) as pipes:
        {line}
        write("good")
        pipes.report_custom_message(dict(pipes.extras))
        pipes.report_asset_check("fresh", True)
        pipes.report_asset_materialization(dict(rows=3))
    """

    @dg.asset(check_specs=[dg.AssetCheckSpec("fresh", asset="orders")])
    def orders(context):
        done = job.run(context, body, extras={"day": 1}, through=[] if line else RUN)
        assert list(done.get_custom_messages()) == [{"day": 1}]
        yield from done.get_results()

    result = shop.load(orders).run(raise_on_error=True)
    assert (shop.metadata()["rows"], shop.statuses(), job.landed) == (3, GREEN, ["mine", "good"])
    assert "fresh" in [each.check_name for each in result.get_asset_check_evaluations()]


AS_ARGUMENTS = (
    'exec env -u DAGSTER_PIPES_CONTEXT -u DAGSTER_PIPES_MESSAGES "$@" '
    '{} "$DAGSTER_PIPES_CONTEXT" {} "$DAGSTER_PIPES_MESSAGES"'
)
FLAGS = ("--dagster-pipes-context", "--dagster-pipes-messages")
OWN_LOADER = "PipesMappingParamsLoader(dict(zip(sys.argv[1::2], sys.argv[2::2])))"


@pytest.mark.parametrize(
    ("flags", "body"),
    [
        (FLAGS, "import argparse; argparse.ArgumentParser().parse_args()"),
        (FLAGS, OPEN + "open_dagster_pipes(params_loader=PipesCliArgsParamsLoader()).run_id + ''"),
        (
            ("DAGSTER_PIPES_CONTEXT", "DAGSTER_PIPES_MESSAGES"),
            OPEN + f"open_dagster_pipes(params_loader={OWN_LOADER})",
        ),
    ],
    ids=["unknown to the script", "read by the script", "its own loader"],
)
def test_parameters_can_come_as_arguments(shop, job, flags, body):
    before = ["sh", "-c", AS_ARGUMENTS.format(*flags), "sh"]
    assert shop.load(job.asset(body + "\nwrite('good')", before=before)).run().success
    assert shop.statuses() == GREEN


class FolderReader(dg.PipesBlobStoreMessageReader):
    """Numbered chunks in a folder, as on a Unity Catalog volume."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    @contextmanager
    def get_params(self):
        yield {"path": str(self.folder)}

    def messages_are_readable(self, params):
        return True

    def download_messages_chunk(self, index, params):
        chunk = self.folder / f"{index}.json"
        return chunk.read_text() if chunk.exists() else None

    def no_messages_debug_text(self):
        return ""


def test_the_launcher_picks_the_writer_that_the_reader_needs(shop, job, tmp_path):
    how = {
        "message_reader": FolderReader(tmp_path),
        "context_injector": dg.PipesEnvContextInjector(),
    }
    assert "MISSING_OUTPUT_FIELD" in failure(shop.load(job.asset("write('bad')", **how)).run())


class StutteringLogReader(dg.PipesMessageReader):
    """Reads the job's standard output, as on Kubernetes, and delivers each message twice."""

    def __init__(self, log):
        self.log = log

    @contextmanager
    def read_messages(self, handler):
        try:
            yield {"stdio": "stdout"}
        finally:
            for line in self.log.read_text().splitlines() * 2:
                handler.handle_message(json.loads(line))

    def no_messages_debug_text(self):
        return ""


def test_a_killed_jobs_violation_arrives_once_by_its_log(shop, job, tmp_path):
    asset = job.asset(
        "with suppress(Exception): write('bad')\nos.kill(os.getpid(), 9)",
        before=["sh", "-c", 'exec env -u PYTHONUNBUFFERED "$@" > log', "sh"],
        message_reader=StutteringLogReader(tmp_path / "log"),
    )
    events = []
    assert "MISSING_OUTPUT_FIELD" in failure(shop.load(asset, sinks=events.append).run())
    assert [each["status"] for each in events] == ["FAILED"]


def test_a_job_that_dies_with_its_messages_unsent_is_not_green(shop, job):
    shop.load(orders_that(write)).run()
    assert not shop.load(job.asset("os.kill(os.getpid(), 9)")).run().success
    shop.check_again()
    assert shop.statuses() == {**GREEN, "output": "WARN"}
    shop.load(orders_that(write)).run()
    assert shop.statuses() == GREEN


def test_a_refusal_by_the_jobs_own_policy_arrives(shop, job, tmp_path):
    rule = {"id": "tables-only", "type": "require_catalog"}
    (tmp_path / "policy.yaml").write_text(json.dumps({"version": "1.0", "policies": [rule]}))
    asset = job.asset("write('good')", through=[*RUN, "--org-policy", "policy.yaml"])
    assert "error[ORG_POLICY_VIOLATION]" in failure(shop.load(asset).run())
    assert (job.landed, shop.statuses()["output"]) == ([], "ERROR")


def test_references_and_scratch_travel_without_their_credentials(shop, job):
    body = """
    import shutil
    from dagster_pipes import decode_param
    shutil.copy(decode_param(os.environ["DAGSTER_PIPES_CONTEXT"])["path"], "context.json")
    write("elsewhere"); write("good")
    """
    document = sales(location="ref://orders").to_document()
    document["outputs"][1]["location"] = "s3://me:hunter2@lake/refunds"
    options = {"scratch": ["gold/elsewhere", "s3://me:hunter2@lake/tmp"]}
    options |= {"contracts": parse_contract(document), "locations": {"orders": "gold/orders"}}
    assert shop.load(job.asset(body), **options).run().success
    sent = Path(job.folder, "context.json").read_text()
    assert ("s3://lake/refunds" in sent, "hunter2" in sent) == (True, False)


def test_a_partitioned_multi_asset_with_two_contracts_and_a_free_asset(shop, job):
    document = sales().to_document()
    contracts = [
        parse_contract({**document, "id": each["name"], "outputs": [each]})
        for each in document["outputs"]
    ]
    days = dg.StaticPartitionsDefinition(["mon"])
    names = ["elsewhere", "orders", "refunds"]

    @dg.multi_asset(specs=[dg.AssetSpec(name, partitions_def=days) for name in names])
    def both(context):
        body = "write('refunds'); write('elsewhere'); write('good')"
        yield from job.run(context, body).get_results()

    events = []
    shop.load(both, contracts=contracts, sinks=events.append)
    assert shop.run(partition_key="mon").success
    assert shop.materialized == names
    for name in names[1:]:
        assert [each["output"] for each in shop.metadata(name)["invaract/writes"]] == [name]
    assert [each["job"]["attributes"]["dagster.partition"] for each in events] == ["mon", "mon"]


def test_a_dry_run_drafts_from_the_remote_write(shop, job):
    assert shop.load(job.asset("write('bad')"), contracts=[], dry_run=True).run().success
    assert "name: wrong" in shop.metadata()["invaract/draft"]


def test_an_asset_that_is_not_governed_cannot_write_behind_the_launcher(shop, job, capfd):
    assert not dg.materialize([job.asset("write('good')")], raise_on_error=False).success
    assert job.landed == []
    assert "No contract came through Dagster Pipes" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("in_dagster", "in_job", "landed"),
    [("/lake", None, True), ("/dev", None, False), (None, "/lake", True), (None, "/dev", False)],
)
def test_the_root_holds_whichever_side_sets_it(shop, job, in_dagster, in_job, landed):
    through = [*RUN, "--root", in_job] if in_job else RUN
    result = shop.load(job.asset("write('good')", through=through), root=in_dagster).run()
    assert (result.success, job.landed) == (landed, ["good"] * landed)
    if landed:
        assert shop.metadata()["invaract/writes"][0]["root"] == "/lake"
    else:
        assert "OUTPUT_LOCATION_MISMATCH" in failure(result)


def test_a_job_with_another_root_than_dagsters_writes_nothing(shop, job):
    asset = job.asset("write('good')", through=[*RUN, "--root", "/lake"])
    assert "Two different roots" in failure(shop.load(asset, root="/dev").run())
    assert job.landed == []


def test_the_root_travels_without_its_credentials(shop, job):
    body = "print(open(decode_param(os.environ['DAGSTER_PIPES_CONTEXT'])['path']).read(), "
    body += "file=open('context', 'w'))"
    shop.load(job.asset(OPEN + body), root="s3a://key:secret@lake.invalid").run()
    context = (job.folder / "context").read_text()
    assert "s3://lake.invalid" in context
    assert "secret" not in context


FOLLOWED = """
from invaract_dagster.writes.outcome import WriteOutcome, WriteStatistics
outcome = WriteOutcome()
submit(Statement([ObservedWrite.from_json(json.load(open("writes.json"))["good"])], outcome))
"""


@pytest.mark.parametrize(
    ("ending", "succeeds", "status"),
    [
        ("outcome.land(WriteStatistics(row_count=3))", True, "passed"),
        ("outcome.fail()", False, "ERROR"),
        ("outcome.skip()", True, "WARN"),
        ("pass", True, "WARN"),
        ("os._exit(9)", False, "ERROR"),
    ],
)
def test_dagster_hears_how_each_write_ended(shop, job, ending, succeeds, status):
    assert shop.load(job.asset(FOLLOWED + ending)).run().success == succeeds
    assert shop.statuses()["output"] == status
    assert status != "passed" or shop.metadata()["invaract/rows_written"] == 3


def test_a_jobs_fingerprints_reach_the_materialization(shop, job):
    body = """
        from invaract_dagster.writes.fingerprints import Fingerprints

        class Query:
            rows = None

            def fingerprints(self, identify):
                return Fingerprints(version=1, engine="test", rows="{}")

        good = ObservedWrite.from_json(json.load(open("writes.json"))["good"])
        submit(Statement([good.with_query(Query())]))
    """
    for rows_hash in "ab":
        assert shop.load(job.asset(body.format(rows_hash)), compute_fingerprint=True).run().success
    assert shop.metadata()["invaract/row_selection_changed"] is True


def test_the_job_is_held_to_its_runs_partition_and_to_the_steps_inputs(shop, job):
    body = """
        def overwrite(folder):
            target = {"paths": [f"/lake/{folder}"], "columns": good.target.columns}
            facts = {"save_mode": "overwrite", "partition_overwrite_mode": "static"}
            with suppress(Exception):
                submit(Statement([ObservedWrite(**{**dict(good), **facts, "target": target})]))
                print(folder, file=open("landed", "a"), flush=True)
        good = ObservedWrite.from_json(json.load(open("writes.json"))["good"])
        for folder in "gold/orders/day=2026-01-04 gold/orders/day=2026-01-05 bronze/raw x".split():
            overwrite(folder)
    """
    specs = [dg.AssetSpec("orders", metadata={"partition_expr": "day"}), dg.AssetSpec("free")]

    @dg.multi_asset(specs=specs, partitions_def=dg.DailyPartitionsDefinition("2026-01-01"))
    def both(context):
        yield from job.run(context, body).get_results()

    assert not shop.load(both).run(partition_key="2026-01-05").success
    assert job.landed == ["gold/orders/day=2026-01-05", "x"]
    assert "another partition than the run's" in shop.evaluations()["output"].description
