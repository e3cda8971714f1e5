"""`check` of assets that launch a script through Pipes."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.classic

SCRIPT = """
import os, sys
from dagster_pipes import PipesCliArgsParamsLoader, open_dagster_pipes
from invaract_dagster.pipes import enforce_pipes

with open_dagster_pipes(params_loader=PipesCliArgsParamsLoader()) as pipes:
    enforce_pipes()
    assert pipes.partition_key == "b"
    ids = read().select(F.col(pipes.get_extra("column")).alias("id"))  # column
    ids.write.parquet(LAKE + (os.environ.get("TARGET") or sys.argv[1]))
    pipes.report_custom_message("written")
"""
PROJECT = """
import subprocess

letters = dg.StaticPartitionsDefinition(["a", "b"])
ID = {"column": "id"}

class Cluster(dg.PipesClient):
    def run(self, *, context, extras=None, **parameters):
        Path("launched").touch()

@dg.asset(partitions_def=letters)
def by_command(context, local: dg.PipesSubprocessClient):
    command = "spark-submit --py-files lib.py --conf spark.a=1 jobs/job.py by_command".split()
    done = local.run(context=context, command=command, extras=ID)
    assert done.get_custom_messages() == ("written",)
    return done.get_materialize_result()

@dg.asset(partitions_def=letters, metadata={"invaract/script": "jobs/job.py"})
def by_metadata(context, cluster: dg.ResourceParam[Cluster]):
    job = {"entryPoint": "s3://code.invalid/v2.py", "entryPointArguments": ["by_metadata"]}
    return cluster.run(context=context, extras=ID, params={"sparkSubmit": job}).get_results()

@dg.asset(partitions_def=letters)
def inline(context):
    return dg.PipesSubprocessClient(env={"TARGET": "inline"}).run(
        context=context, command=["python", "job.py"], cwd="jobs", extras={"column": "amout"}
    ).get_results()

@dg.asset(partitions_def=letters, metadata={"invaract/script": "jobs/job.py"})
def own_session(context):
    command = ["launch", "job.py", "own_session"]
    injector, reader = dg.PipesEnvContextInjector(), dg.PipesTempFileMessageReader()
    with dg.open_pipes_session(context, injector, reader, ID) as session:
        Path("launched").touch()
    return session.get_results()

@dg.asset(metadata={"invaract/script": "jobs/gone.py"})
def wrong_path(context, cluster: dg.ResourceParam[Cluster]):
    cluster.run(context=context)  # gone
"""


def test_the_script_is_checked_and_nothing_is_launched(folder):
    for name in ("by_command", "by_metadata", "inline", "own_session", "wrong_path"):
        folder.contract(name)
    folder.code("jobs/job.py", SCRIPT)
    resources = 'resources={"local": dg.PipesSubprocessClient(), "cluster": Cluster()}'
    folder.project(PROJECT, definitions=resources)
    checked = folder.check_project()
    assert checked.places() == [("unpromised_column", "column"), ("not_checked", "gone")]
    assert list(checked.statuses.values()).count("passed") == 3
    assert not Path("launched").exists()
