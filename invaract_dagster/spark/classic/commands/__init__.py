"""Describes each Spark command as the writes that it makes; to add one, see `dispatch.py`."""
