"""Traces column lineage over Spark's analyzed plan, however that plan was obtained."""
