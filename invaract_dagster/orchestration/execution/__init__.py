"""Runs a step under its guard, and records what became of each asset."""
