"""The root of an environment, on Beam."""

import apache_beam as beam

from tests.support.beam import ID, parquet_folder, refusal, run
from tests.support.writes import contract, types_of


def test_a_pipeline_stays_in_its_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parquet_folder(tmp_path / "dev/bronze/orders")
    against = contract([{"name": "orders", "location": "bronze/orders"}], location="gold/orders")

    def copy_to(environment):
        return lambda pipeline: (
            pipeline
            | beam.io.ReadFromParquet("dev/bronze/orders/*.parquet")
            | beam.io.WriteToParquet(f"{environment}/gold/orders/part", ID)
        )

    assert [each.passed for each in run(copy_to("dev"), against, root="dev")] == [True]
    assert types_of(refusal(copy_to("prod"), against, root="dev")) == ["OUTPUT_LOCATION_MISMATCH"]
    assert not (tmp_path / "prod").exists()
