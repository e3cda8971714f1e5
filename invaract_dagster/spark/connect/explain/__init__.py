"""Lowers the text of an extended explain to the same typed nodes that classic Spark's JSON gives.

Spark prints names and literals unquoted, so every step here either recognizes all of its text or
raises. `plans/literals.py` keeps the job's own strings from looking like part of a plan.
"""
