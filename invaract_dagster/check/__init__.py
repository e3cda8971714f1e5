"""Runs jobs in a sandbox, and words what they did as findings, for `invaract-dagster check`."""
