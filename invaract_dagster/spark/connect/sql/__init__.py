"""Parses the head of a SQL statement, since a Connect client has no Spark parser."""
