"""Ties each asset to an output of a contract, as the definitions load."""
