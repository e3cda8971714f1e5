"""Describes the frames of pandas, Polars, Arrow and DuckDB as datasets, by way of narwhals.

No module here imports one of those libraries before the job has. `callers.py`, `libraries.py` and
`places.py` do not import narwhals either, so they can be used on a cluster.
"""
