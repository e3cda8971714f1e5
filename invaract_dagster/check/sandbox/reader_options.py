"""Writes a stand-in's plain files so that a reader finds every row, whatever its options."""

from __future__ import annotations

import bz2
import gzip
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from pyspark.sql.types import DecimalType, StringType, StructField, StructType

from invaract_dagster.check.sandbox.local_rows import Row, session_zone
from invaract_dagster.spark.classic.jvm.objects import Jvm, java_class

GLOB = re.compile(r"\{([^{},]*)[^{}]*\}|\[([^\]^!])[^\]]*\]|\*+|\?")
"""Finds each wildcard of a Hadoop glob. A group holds the first choice that it offers, if any."""

_NOT_FOR_WRITER = frozenset({"avroschema", "codec", "compression", "path", "singlevariantcolumn"})
_TEXT_ENCODING = ("charset", "encoding", "linesep")
_CODECS: dict[str, Callable[[bytes], bytes]] = {".gz": gzip.compress, ".bz2": bz2.compress}
_MARGIN = timedelta(hours=1)

Options = Mapping[str, str]
"""A reader's options, with their keys in lower case."""


def text_matching(wildcard: re.Match[str]) -> str:
    """Return a text that one wildcard of `GLOB` selects."""
    return next((choice for choice in wildcard.groups() if choice is not None), "1")


def writer_options(file_format: str, options: Options) -> dict[str, str]:
    """Return the options for the format's writer, which ignores those that only a reader has."""
    applied_later = _TEXT_ENCODING if _is_one_json_document(file_format, options) else ()
    left_out = {*_NOT_FOR_WRITER, *applied_later}
    return {key: value for key, value in options.items() if key not in left_out}


def file_name(file_format: str, options: Options) -> str:
    """Return a name for a file that the reader does not pass over."""
    return GLOB.sub(text_matching, options.get("pathglobfilter", f"part-0.{file_format}"))


def localize_decimals(
    session: Jvm, file_format: str, options: Options, schema: StructType, rows: Sequence[Row]
) -> tuple[StructType, Sequence[Row]]:
    """Spell decimals as texts in a CSV reader's locale, which Spark's writer does not follow."""
    if file_format != "csv" or "locale" not in options:
        return schema, rows
    locale = java_class("java.util.Locale", session).forLanguageTag(options["locale"])
    point = java_class("java.text.DecimalFormatSymbols", session)(locale).getDecimalSeparator()
    names = [field.name for field in schema if isinstance(field.dataType, DecimalType)]
    fields = [
        StructField(each.name, StringType()) if each.name in names else each for each in schema
    ]
    texts = (
        {name: f"{row[name]:f}".replace(".", point) for name in names if row[name] is not None}
        for row in rows
    )
    return StructType(fields), [{**row, **own} for row, own in zip(rows, texts, strict=True)]


def finish_file(session: Jvm, file: Path, file_format: str, options: Options) -> None:
    """Give a written file the layout, the compression and the age that its reader expects."""
    if _is_one_json_document(file_format, options):
        document = b"[" + b",\n".join(file.read_bytes().splitlines()) + b"]"
        encoding = options.get("encoding") or options.get("charset") or "UTF-8"
        file.write_bytes(document.decode().encode(encoding))
    if compress := _CODECS.get(file.suffix.lower()):
        file.write_bytes(compress(file.read_bytes()))
    with suppress(ValueError):  # Spark has its own error for a time that it cannot read.
        if moment := _modification_time(options):
            seconds = moment.replace(tzinfo=moment.tzinfo or session_zone(session)).timestamp()
            os.utime(file, (seconds, seconds))


def _modification_time(options: Options) -> datetime | None:
    after, before = (
        datetime.fromisoformat(options[key]) if key in options else None
        for key in ("modifiedafter", "modifiedbefore")
    )
    if after and before:
        return after + (before - after) / 2
    return after + _MARGIN if after else before and before - _MARGIN


def _is_one_json_document(file_format: str, options: Options) -> bool:
    return file_format == "json" and options.get("multiline", "").lower() == "true"
