"""Looks up where a table is stored and what it holds, in the session's catalogs."""
