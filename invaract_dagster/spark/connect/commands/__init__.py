"""Describes each request as the writes that it makes; to add a command, see `dispatch.py`."""
