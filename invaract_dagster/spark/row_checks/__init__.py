"""Checks the rows of a Spark write against constraints, on classic Spark and Spark Connect."""
