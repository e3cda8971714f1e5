"""Runs an unchanged script under a guard, from the command line or from `spark-submit`."""

from pathlib import Path

LAUNCHER = Path(__file__).with_name("invaract_launcher.py")
