"""Converts Scala and Java values to Python's, in as few py4j round trips as possible."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

from pyspark import SparkContext

from invaract_dagster.spark.classic.jvm.handles import Handles
from invaract_dagster.spark.classic.jvm.objects import (
    PATH_CLASS,
    Jvm,
    class_name,
    java_class,
    scala_object,
)
from invaract_dagster.spark.schema import columns_of
from invaract_dagster.writes.model import Column

_SEPARATOR, _FIELD_SEPARATOR = "\x00", "\x00\x1e\x00\x1e"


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
    return _split(sequence.mkString(_SEPARATOR))


def fields_as_texts(owner: Jvm, *names: str) -> list[tuple[str, ...]]:
    """Return several fields of an object in one call, each as the texts of its items.

    An `Option` gives whether it is defined, and any other single value gives its own text.
    """
    joined = _field_reader(SparkContext._gateway, class_name(owner), names).apply(owner)
    return list(map(_split, joined.split(_FIELD_SEPARATOR)))


def _split(joined: str) -> tuple[str, ...]:
    return tuple(joined.split(_SEPARATOR)) if joined else ()


@lru_cache(maxsize=16)
def _field_reader(gateway: Jvm, owner: str, names: tuple[str, ...]) -> Jvm:
    handles, collection = Handles(gateway), "scala.collection.Iterable"
    text = handles.method("java.lang.Object", "toString")
    is_defined = handles.chain(handles.method("scala.Option", "isDefined"), text)
    single = handles.choice(handles.is_instance("scala.Option"), is_defined, text)
    join = handles.method(collection, "mkString", "java.lang.String")
    value = handles.choice(
        handles.is_instance(collection), handles.with_arguments(join, _SEPARATOR), single
    )
    fields = (handles.chain(handles.method(owner, name), value) for name in names)
    return handles.function(handles.joined(_FIELD_SEPARATOR, *fields))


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
