"""Proves constraints from a plan, by working out which values each of its columns can hold.

Every rule may say too little, and none may say too much. docs/reference/proofs.md lists them.
"""
