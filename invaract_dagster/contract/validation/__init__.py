"""Finds what is wrong with a contract beyond its shape."""
