"""Looks up JVM classes, and inspects JVM objects, in as few py4j round trips as possible."""

from typing import Any

from py4j.java_gateway import JavaClass, JavaMember, JavaObject
from py4j.protocol import STATIC_PREFIX, Py4JJavaError

Jvm = Any
"""An object in the JVM."""

PATH_CLASS = "org.apache.hadoop.fs.Path"
_OBJECT_UTILS = "org.apache.commons.lang3.ObjectUtils"
_fields: dict[object, Jvm] = {}


def java_class(name: str, beside: Jvm) -> Jvm:
    """Return a class from the JVM of `beside`, which is any object in it.

    Spelling the name out from `gateway.jvm` would cost a call for each dot.
    """
    return JavaClass(name, beside._gateway_client)


def scala_object(name: str, beside: Jvm) -> Jvm:
    return getattr(java_class(f"{name}$", beside), "MODULE$")


def static_method(owner: str, name: str, client: Jvm) -> Jvm:
    """Return a static method, without the call in which py4j would look it up."""
    return JavaMember(name, None, f"{STATIC_PREFIX}{owner}", client)


def class_name(value: Jvm) -> str:
    """Return an object's class name in one call, where `getClass().getName()` takes three."""
    describe = static_method(_OBJECT_UTILS, "identityToString", value._gateway_client)
    return str(describe(value)).rpartition("@")[0]


def simple_name(value: Jvm) -> str:
    return class_name(value).rpartition(".")[2]


def has_method(value: Jvm, name: str) -> bool:
    return name in dir(value)


def private_field(owner: Jvm, *names: str) -> Jvm:
    """Return the first of these fields that the object's class or its parents declare."""
    key = (owner._gateway_client, class_name(owner), names)
    if key not in _fields:
        _fields[key] = _find_field(owner, names)
    return _fields[key]


def _find_field(owner: Jvm, names: tuple[str, ...]) -> Jvm:
    declaring = owner.getClass()
    while declaring is not None:
        for name in names:
            try:
                field = declaring.getDeclaredField(name)
            except Py4JJavaError:
                continue
            field.setAccessible(True)
            return field
        declaring = declaring.getSuperclass()
    raise LookupError(f"{class_name(owner)} has no field {names[0]}")


def private_value(owner: Jvm, *names: str) -> Jvm:
    return private_field(owner, *names).get(owner)


def is_jvm_object(value: object) -> bool:
    return isinstance(value, JavaObject)


def has_class(name: str, beside: Jvm) -> bool:
    """Return whether Spark can load a class, from its own jars or from those that were added."""
    return bool(java_class("org.apache.spark.util.Utils", beside).classIsLoadable(name))
