"""Reads several fields of a JVM object in one call, in place of two or three for each."""

from functools import lru_cache

from pyspark import SparkContext

from invaract_dagster.spark.classic.jvm.handles import Handles
from invaract_dagster.spark.classic.jvm.objects import Jvm, class_name
from invaract_dagster.spark.classic.jvm.scala import SEPARATOR, split_texts

_FIELD_SEPARATOR = f"{SEPARATOR}\x1e" * 2


def fields_as_texts(owner: Jvm, *names: str) -> list[tuple[str, ...]]:
    """Return each of these fields as the texts of its items.

    An `Option` gives whether it is defined, and any other single value gives its own text.
    """
    joined = _field_reader(SparkContext._gateway, class_name(owner), names).apply(owner)
    return list(map(split_texts, joined.split(_FIELD_SEPARATOR)))


@lru_cache(maxsize=16)
def _field_reader(gateway: Jvm, owner: str, names: tuple[str, ...]) -> Jvm:
    handles, collection = Handles(gateway), "scala.collection.Iterable"
    text = handles.method("java.lang.Object", "toString")
    is_defined = handles.chain(handles.method("scala.Option", "isDefined"), text)
    single = handles.choice(handles.is_instance("scala.Option"), is_defined, text)
    join = handles.method(collection, "mkString", "java.lang.String")
    value = handles.choice(
        handles.is_instance(collection), handles.with_arguments(join, SEPARATOR), single
    )
    fields = (handles.chain(handles.method(owner, name), value) for name in names)
    return handles.function(handles.joined(_FIELD_SEPARATOR, *fields))
