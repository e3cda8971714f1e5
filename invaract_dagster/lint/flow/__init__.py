"""Builds, from recorded writes, a graph of how columns flow between the contracts' datasets."""
