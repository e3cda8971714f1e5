"""Hashes the logic of a plan: each column's formula, and what selects the rows.

A column's hash is made from the hashes of the columns that it uses, so names and steps leave no
mark, and each node is hashed once. A change here that moves a hash must raise `HASH_VERSION`.
"""
