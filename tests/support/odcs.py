"""Builds small ODCS documents, and converts them through their text."""

import yaml

from invaract_dagster.documents.reader import parse_document
from invaract_dagster.drafts.draft import tidy_yaml
from invaract_dagster.odcs.exporting import export_odcs
from invaract_dagster.odcs.importing import import_odcs

ID_COLUMN = {"name": "id", "physicalType": "long"}


def odcs(*columns, table=None, server=None, **keys):
    table = {"name": "orders", "properties": list(columns) or [ID_COLUMN], **(table or {})}
    header = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "shop", "version": "1.0.0"}
    servers = {"servers": [{"server": "prod", **server}]} if server else {}
    return {**header, "status": "active", "schema": [table], **servers, **keys}


def imported(document, server=None):
    text = document if isinstance(document, str) else tidy_yaml(document)
    return import_odcs(parse_document(text), server)


def exported(contract):
    """The document, as another tool's YAML reader sees it."""
    return yaml.safe_load(tidy_yaml(export_odcs(contract).document))
