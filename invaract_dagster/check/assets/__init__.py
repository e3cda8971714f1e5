"""Runs a project's governed assets in the sandbox, each alone, for `invaract-dagster check`."""
