"""Stores each asset's writes in Dagster's event log, and reads them back."""
