"""Runs code in a process that changes nothing outside one folder, and reaches no service.

`process.py` starts that process. `rules.py` says what it may do. The kernel holds it and its
children to those rules where it can, and Python's audit hooks do so everywhere.

Every Python process of a job loads the hooks, so this package needs only the standard library.
"""
