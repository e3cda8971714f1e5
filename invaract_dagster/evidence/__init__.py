"""Saves and loads recorded writes, decides which still count, and verifies them again."""

from invaract_dagster.evidence.files import Evidence, Skipped, load_evidence, save_record

__all__ = ["Evidence", "Skipped", "load_evidence", "save_record"]
