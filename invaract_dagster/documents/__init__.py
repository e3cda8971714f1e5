"""Reading YAML documents into models, with every problem placed at its file and line."""

from invaract_dagster.documents.files import encoding_of, find_documents, leading_bytes, whole_bytes
from invaract_dagster.documents.models import (
    Boolean,
    DocumentModel,
    Integer,
    Name,
    Text,
    Values,
    build_model,
    misspelled_keys,
)
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import InvalidDocumentError, Problem, Severity
from invaract_dagster.documents.reader import Document, parse_document, read_document
from invaract_dagster.documents.source_map import KeyPath, Position, SourceMap
from invaract_dagster.text import choose_from, nearest

__all__ = [
    "Boolean",
    "Document",
    "DocumentModel",
    "Integer",
    "InvalidDocumentError",
    "KeyPath",
    "Name",
    "Node",
    "Position",
    "Problem",
    "Severity",
    "SourceMap",
    "Text",
    "Values",
    "build_model",
    "choose_from",
    "encoding_of",
    "find_documents",
    "leading_bytes",
    "misspelled_keys",
    "nearest",
    "parse_document",
    "read_document",
    "whole_bytes",
]
