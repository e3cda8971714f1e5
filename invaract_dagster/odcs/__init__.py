"""Converts between contracts and the Open Data Contract Standard. See docs/guides/odcs.md."""
