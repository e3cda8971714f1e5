"""Traces each column of a plan back to the columns that it is read from."""
