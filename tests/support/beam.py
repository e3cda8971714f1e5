import apache_beam as beam
import pyarrow
import pyarrow.parquet
from apache_beam.options.pipeline_options import PipelineOptions

from invaract_dagster.beam import enforce
from tests.support.spark import refused

ID = pyarrow.schema([("id", pyarrow.int64())])


def pipeline(*flags):
    # The default runner would first try to download another one.
    return beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner", *flags]))


def parquet_folder(folder):
    folder.mkdir(parents=True)
    pyarrow.parquet.write_table(pyarrow.table({"id": [1, 2]}), folder / "part-0.parquet")
    return folder


def run(build, against, *flags, **options):
    """The reports of a pipeline that is let through, and has run."""
    with enforce(against, **options) as guard, pipeline(*flags) as it:
        build(it)
    return guard.reports


def refusal(build, against, *flags, **options):
    return refused(lambda: run(build, against, *flags, **options))


class Idle(beam.runners.PipelineRunner):
    """For a pipeline whose services are not here: it is verified, and then nothing is done."""

    def run_pipeline(self, pipeline, options):
        return None


def verified(build, against, **options):
    with enforce(against, mode="warn", **options) as guard:
        it = beam.Pipeline(Idle(), PipelineOptions(["--project=shop"]))
        build(it)
        it.run(False)
    return guard.reports
