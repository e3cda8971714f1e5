"""Hashes the code of a Python UDF, from the pickle that PySpark makes of it."""
