"""A query's plan as typed nodes that know no engine, and all that is worked out from one.

An adapter lowers its engine's plan to the nodes of `operators.py` and `expressions.py`, once.
`lineage`, `proofs` and `fingerprints` each fold over those nodes, and never ask the engine.
"""
