"""Guards Apache Beam's pipelines. Beam is imported only once the job imports it."""

from invaract_dagster.beam.enforcement import enforce

__all__ = ["enforce"]
