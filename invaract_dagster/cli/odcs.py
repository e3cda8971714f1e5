"""`invaract-dagster import-odcs` and `export-odcs`."""

import argparse
from pathlib import Path

from invaract_dagster.cli.arguments import path
from invaract_dagster.cli.saving import add_output_options, print_file, save
from invaract_dagster.contract import load_contract
from invaract_dagster.documents.reader import read_document
from invaract_dagster.drafts.draft import contract_yaml, tidy_yaml
from invaract_dagster.odcs.exporting import export_odcs
from invaract_dagster.odcs.importing import import_odcs
from invaract_dagster.terminal import CLEAN, write_note

_EXIT_STATUS = "Exit status: 0 converted, 1 the file cannot be converted, 2 bad usage."


class ImportOdcs:
    SUMMARY = "Turn a file of the Open Data Contract Standard into a contract."

    def configure(self, parser: argparse.ArgumentParser) -> None:
        parser.epilog = _EXIT_STATUS
        parser.add_argument("file", type=path, metavar="FILE", help="ODCS 3, as YAML or JSON")
        parser.add_argument("--server", metavar="NAME", help="the server that gives the locations")
        add_output_options(parser, "contract")

    def run(self, arguments: argparse.Namespace) -> int:
        contract, notes = import_odcs(read_document(arguments.file), arguments.server)
        return _deliver(contract_yaml(contract), notes, arguments)


class ExportOdcs:
    SUMMARY = "Write a contract in the Open Data Contract Standard."

    def configure(self, parser: argparse.ArgumentParser) -> None:
        parser.epilog = _EXIT_STATUS
        parser.add_argument("contract", type=path, metavar="CONTRACT", help="the contract's file")
        add_output_options(parser, "document")

    def run(self, arguments: argparse.Namespace) -> int:
        document, notes = export_odcs(load_contract(arguments.contract))
        return _deliver(tidy_yaml(document), notes, arguments)


def _deliver(text: str, notes: list[str], arguments: argparse.Namespace) -> int:
    if arguments.output:
        save(text.encode(), Path(arguments.output), arguments.force)
        notes = [*notes, f"Saved {arguments.output}."]
    else:
        print_file(text)
    for note in notes:
        write_note(note)
    return CLEAN
