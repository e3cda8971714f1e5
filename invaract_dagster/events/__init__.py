"""Sends each write's `CONTRACT_VALIDATION` and `WRITE` events, or its run, to other systems."""

from invaract_dagster.events.openlineage.sink import OpenLineageSink
from invaract_dagster.events.sinks import FileSink, HttpSink, LogSink

__all__ = ["FileSink", "HttpSink", "LogSink", "OpenLineageSink"]
