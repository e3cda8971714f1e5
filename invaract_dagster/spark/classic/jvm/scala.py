"""Converts Scala and Java values to Python's, in as few py4j round trips as possible."""

import json
from collections.abc import Sequence
from typing import cast

from pyspark import SparkContext

from invaract_dagster.spark.classic.jvm.objects import PATH_CLASS, Jvm, java_class, scala_object
from invaract_dagster.spark.schema import columns_of
from invaract_dagster.writes.model import Column

SEPARATOR = "\x00"


def items(sequence: Jvm) -> list[Jvm]:
    return [sequence.apply(index) for index in range(sequence.size())]


def sequence(values: Sequence[Jvm], beside: Jvm) -> Jvm:
    built = scala_object("scala.collection.immutable.Nil", beside)
    for value in reversed(values):
        built = getattr(built, "$colon$colon")(value)
    return built


def java_array(kind: str, values: Sequence[Jvm]) -> Jvm:
    gateway = cast(Jvm, SparkContext._gateway)
    array = gateway.new_array(java_class(kind, gateway), len(values))
    for index, value in enumerate(values):
        array[index] = value
    return array


def copy_with(node: Jvm, old: Jvm, new: Jvm) -> Jvm:
    """Copy a plan's node with one of its fields replaced, whatever other fields its class has."""
    fields = [node.productElement(index) for index in range(node.productArity())]
    position = next(index for index, field in enumerate(fields) if old.equals(field))
    fields[position] = new
    return node.makeCopy(java_array("java.lang.Object", fields))


def texts(sequence: Jvm) -> tuple[str, ...]:
    return split_texts(sequence.mkString(SEPARATOR))


def split_texts(joined: str) -> tuple[str, ...]:
    return tuple(joined.split(SEPARATOR)) if joined else ()


def as_bytes(sequence: Jvm) -> bytes:
    return bytes(sequence.toArray(scala_object("scala.reflect.ClassTag", sequence).Byte()))


def optional(option: Jvm) -> Jvm | None:
    return option.get() if option.isDefined() else None


def text_map(scala_map: Jvm | tuple[str, ...]) -> dict[str, str]:
    """Return a map, given the object or the texts of its entries."""
    entries = scala_map if isinstance(scala_map, tuple) else texts(scala_map)
    return {key: value for key, _, value in (entry.partition(" -> ") for entry in entries)}


def options_of(scala_map: Jvm | tuple[str, ...]) -> dict[str, str]:
    """Return a reader's or writer's options with lower-case keys, as Spark ignores their case."""
    return {key.lower(): value for key, value in text_map(scala_map).items()}


def java_options(java_map: Jvm) -> dict[str, str]:
    converters = java_class("scala.collection.JavaConverters", java_map)
    return options_of(converters.mapAsScalaMap(java_map))


def schema_columns(struct_type: Jvm) -> tuple[Column, ...]:
    return columns_of(json.loads(struct_type.json()))


def path_text(uri: Jvm) -> str:
    """Return a URI as Hadoop spells it, with no percent-escapes."""
    return str(java_class(PATH_CLASS, uri)(uri).toString())
