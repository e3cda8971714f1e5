"""Runs a job on a local Spark, against stand-ins for its datasets."""
