"""Pipes within what its platforms allow: each reader's own pace, a log line, launch parameters."""

import json
import random
import uuid

import boto3
import dagster as dg
import pytest
from dagster_aws.pipes import PipesS3MessageReader
from dagster_pipes import encode_param
from moto.server import ThreadedMotoServer

from invaract_dagster.contract import parse_contract
from invaract_dagster.pipes.protocol import JobMessage, PartJoiner, ReportedStatement, in_parts
from invaract_dagster.writes.model import Column, ColumnLineage, SourceColumn
from tests.pipes.test_pipes import Job, StutteringLogReader
from tests.support.servers import free_port
from tests.support.shop import GREEN, ID, describe, sales

DOCKER_LINE, ECS_PARAMETERS = 16_384, 8_192


def names(count):
    """Names that do not compress well."""
    choose = random.Random(count)
    return [f"c{uuid.UUID(int=choose.getrandbits(128)).hex}" for _ in range(count)]


def wide_write(count):
    narrow, more = describe(), names(count - 1)
    columns = (*narrow.target.columns, *(Column(name=each, type="long") for each in more))
    lineage = [ColumnLineage(name=it, sources=(SourceColumn(read=0, path=(it,)),)) for it in more]
    target, raw = (
        it.model_copy(update={"columns": columns}) for it in (narrow.target, narrow.reads[0])
    )
    wide = {
        "target": target,
        "reads": (raw, narrow.reads[1]),
        "lineage": (*narrow.lineage, *lineage),
    }
    return narrow.model_copy(update=wide)


def job_with_wide_write(folder, count):
    job = Job(folder)
    (folder / "writes.json").write_text(json.dumps({"wide": wide_write(count).to_json()}))
    return job


@pytest.fixture
def s3(monkeypatch):
    port = free_port()
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    yield boto3.client("s3")
    server.stop()


@pytest.mark.slow
def test_fifty_wide_writes_reach_dagster_through_s3_at_the_default_interval(shop, s3, tmp_path):
    s3.create_bucket(Bucket="messages.invalid")
    reader = PipesS3MessageReader(bucket="messages.invalid", client=s3)
    body = """
        import time
        for _ in range(50):
            write("wide")
            time.sleep(1)
    """
    asset = job_with_wide_write(tmp_path, 300).asset(body, message_reader=reader)
    assert shop.load(asset).run().success
    assert shop.statuses() == GREEN
    assert len(shop.metadata()["invaract/writes"]) == 50


def test_no_line_of_a_jobs_log_is_longer_than_docker_keeps_whole(shop, tmp_path):
    log = tmp_path / "log"
    how = {"message_reader": StutteringLogReader(log), "before": ["sh", "-c", '"$@" > log', "sh"]}
    assert (
        shop.load(job_with_wide_write(tmp_path, 1000).asset("write('wide')", **how)).run().success
    )
    assert shop.statuses() == GREEN
    lengths = [len(line) for line in log.read_bytes().splitlines()]
    assert max(lengths) < DOCKER_LINE < sum(lengths)


def test_a_message_is_whole_only_once_every_part_has_come_in_any_order():
    news = JobMessage(
        sender="job", number=3, statement=ReportedStatement(writes=(wide_write(1000),))
    )
    first, *others = in_parts(news)
    joiner = PartJoiner()
    assert not any(joiner.completed_by(each) for each in [*reversed(others), *others])
    assert joiner.completed_by(first) == news


class MeasuringInjector(dg.PipesEnvContextInjector):
    def inject_context(self, context_data):
        with super().inject_context(context_data) as parameters:
            self.size = len(encode_param(parameters))
        return super().inject_context(context_data)


@pytest.mark.parametrize(("columns", "fits"), [(60, True), (600, False)])
def test_the_terms_fit_in_launch_parameters_or_the_log_names_the_cure(
    shop, tmp_path, columns, fits
):
    document, words = sales().to_document(), iter(names(columns * 15))
    for dataset in (*document["inputs"], document["outputs"][0]):
        described = [
            {
                "name": next(words)[:12],
                "type": "long",
                "required": False,
                "description": " ".join(next(words) for _ in range(4)),
            }
            for _ in range(columns)
        ]
        dataset["schema"] = {"fields": [*ID["fields"], *described]}
    injector = MeasuringInjector()
    asset = Job(tmp_path).asset("write('good')", context_injector=injector)
    result = shop.load(asset, contracts=parse_contract(document)).run()
    assert result.success
    log = [each.user_message for each in shop.instance.all_logs(result.run_id)]
    assert (injector.size < ECS_PARAMETERS) is fits
    assert any("PipesS3ContextInjector" in line for line in log) is not fits
