"""The root of an environment, on Spark."""

import pytest

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.spark import enforce
from tests.support.spark import refused
from tests.support.writes import contract, types_of

COPY = contract([{"name": "orders", "location": "bronze/orders"}], location="gold/orders")


@pytest.fixture
def copy(spark, tmp_path):
    for environment in ("dev", "prod"):
        spark.range(1).write.parquet(str(tmp_path / environment / "bronze/orders"))

    def copy(source, target):
        orders = spark.read.parquet(str(tmp_path / source / "bronze/orders"))
        orders.write.mode("overwrite").parquet(str(tmp_path / target / "gold/orders"))

    return copy


def test_a_job_stays_in_its_environment(spark, tmp_path, copy):
    (tmp_path / "link").symlink_to(tmp_path / "dev")
    with enforce(spark, COPY, root=tmp_path / "dev"):
        copy("dev", "dev")
        assert types_of(refused(lambda: copy("dev", "prod"))) == ["OUTPUT_LOCATION_MISMATCH"]
        assert types_of(refused(lambda: copy("prod", "dev"))) == ["MISSING_INPUT"]
    assert not (tmp_path / "prod/gold").exists()
    with enforce(spark, COPY, root=(tmp_path / "link").as_uri()) as guard:
        copy("link", "link")
    assert guard.reports[0].root == str(tmp_path / "link")


def test_a_session_names_the_root(spark, tmp_path, copy):
    try:
        with enforce(spark, COPY):
            spark.conf.set("spark.invaract.root", str(tmp_path / "dev"))
            assert types_of(refused(lambda: copy("dev", "prod"))) == ["OUTPUT_LOCATION_MISMATCH"]
        with pytest.raises(ConfigurationError, match="Two different roots"):
            enforce(spark, COPY, root=tmp_path / "prod")
    finally:
        spark.conf.unset("spark.invaract.root")
