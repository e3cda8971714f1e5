"""MLlib deletes the old model before it writes the new one, so a save is judged as a whole."""

import gc

import pytest

from invaract_dagster.spark import enforce
from tests.support.spark import files_under, refused
from tests.support.writes import contract, types_of

ml = pytest.importorskip("pyspark.ml")


class Unchanged(ml.Transformer, ml.util.DefaultParamsWritable):
    """A stage that is saved from Python."""

    def _transform(self, dataset):
        return dataset


@pytest.fixture(autouse=True)
def collect_models():
    """A Connect model sends a request as it is collected, which can deadlock within another."""
    yield
    gc.collect()


def fitted(lake):
    return ml.feature.StringIndexer(inputCol="cust", outputCol="index").fit(lake.orders)


MODELS = {
    "jvm": fitted,
    "pipeline": lambda lake: ml.PipelineModel([ml.feature.Binarizer(), Unchanged()]),
}


@pytest.mark.parametrize("kind", MODELS)
def test_a_save_is_refused_before_the_delete_unless_it_is_declared(lake, tmp_path, kind):
    model, old = MODELS[kind](lake), tmp_path / "old"
    old.mkdir()
    (old / "weights").write_text("precious")
    before = files_under(old)
    with enforce(lake.spark, contract(), scratch=[str(tmp_path / "work")]) as guard:
        report = refused(lambda: model.write().overwrite().save(str(old)))
        assert types_of(report) == ["OUTPUT_LOCATION_MISMATCH"]
        model.write().overwrite().save(str(tmp_path / "out"))
        model.save(str(tmp_path / "work" / "model"))
    assert files_under(old) == before
    assert [each.landed for each in guard.reports] == [False, True]
    assert "that input 'orders' is behind the saved model" in str(guard.reports[1].unproven)
    assert (tmp_path / "out" / "metadata").is_dir()


@pytest.mark.classic
def test_a_glue_dynamic_frame_is_refused_before_the_call(spark):
    sink = spark._jvm.java.lang.Object()
    with enforce(spark, contract()):
        assert "DynamicFrame" in refused(sink.pyWriteDynamicFrame).violations[0].message
