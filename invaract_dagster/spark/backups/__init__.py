"""Backs up the table that a statement drops or empties, for classic Spark and Connect alike."""
