"""Describes the frames of pandas, Polars, Arrow and DuckDB as datasets, by way of narwhals.

No module here imports one of those libraries before the job has. `libraries.py` does not import
narwhals either, so it can be used on a cluster.
"""
