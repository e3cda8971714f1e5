"""Reads the text of SQL statements, for classic Spark, Spark Connect and the sandbox.

`SqlStatement` holds a statement's tokens, and the other modules each answer one question about it.
"""
