"""`invaract-dagster export-evidence`."""

import argparse
import os
from importlib.util import find_spec

from invaract_dagster.cli.arguments import path
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.evidence import Evidence, save_record
from invaract_dagster.terminal import CLEAN, FINDINGS, write, write_note
from invaract_dagster.text import counted, printable

SUMMARY = "Save each asset's latest recorded writes, from the Dagster instance at DAGSTER_HOME."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 1 if a record cannot be read, or if there is none."
    parser.add_argument("folder", type=path, metavar="DIR", help="where to save them")


def run(arguments: argparse.Namespace) -> int:
    evidence = _evidence_in_instance()
    for record in evidence.records:
        save_record(record, arguments.folder)
    for each in evidence.skipped:
        write_note(f"warning: {each.source} is skipped: {each.reason}")
    if not evidence.records:
        write_note(
            "This instance has no readable record of a write. Materialize a governed asset, "
            "or check DAGSTER_HOME."
        )
        return FINDINGS
    write(printable(f"{counted(len(evidence.records), 'record')} saved in {arguments.folder}."))
    return FINDINGS if evidence.skipped else CLEAN


def _evidence_in_instance() -> Evidence:
    if not os.environ.get("DAGSTER_HOME"):
        raise ConfigurationError(
            "DAGSTER_HOME is not set. Set it to the folder that holds the instance's dagster.yaml."
        )
    if not find_spec("dagster"):
        raise ConfigurationError("Reading an instance takes Dagster. Install dagster.")
    import dagster as dg

    from invaract_dagster.orchestration.governance.recorded import instance_evidence

    try:
        instance = dg.DagsterInstance.get()
    except Exception as error:
        # Each storage plugin has errors of its own.
        raise ConfigurationError(
            f"The instance at DAGSTER_HOME cannot be opened: {error}"
        ) from error
    with instance:
        return instance_evidence(instance)
