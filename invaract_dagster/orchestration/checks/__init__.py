"""Computes the results of an asset's checks from the event log."""
