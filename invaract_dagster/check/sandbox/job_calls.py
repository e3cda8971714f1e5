"""Describes one call that a job makes into the JVM."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from py4j.java_gateway import JavaClass, JavaMember
from py4j.protocol import STATIC_PREFIX

from invaract_dagster.spark.classic.jvm.objects import Jvm, class_name, is_jvm_object

CONSTRUCTOR = "new"
"""Stands for the method's name where a class is instantiated."""


@dataclass
class JobCall:
    """A call from the job into the JVM. An interceptor may change any of its fields."""

    target: JavaMember | JavaClass
    arguments: list[Any]
    answer: list[Any] = field(default_factory=list)
    """Its one item is returned in place of making the call."""
    afterwards: Callable[[Any], None] | None = None

    def __post_init__(self) -> None:
        self.receiver: Jvm = None
        self.static_class = ""
        """The class of a constructor or a static method, which is known with no call."""
        if isinstance(self.target, JavaClass):
            self.method, self.static_class = CONSTRUCTOR, self.target._fqn
        elif is_jvm_object(self.target.container):
            self.method, self.receiver = self.target.name, self.target.container
        else:
            self.method = self.target.name
            self.static_class = self.target.target_id.removeprefix(STATIC_PREFIX)

    @cached_property
    def full_class(self) -> str:
        return self.static_class or class_name(self.receiver)

    @property
    def owner(self) -> str:
        """The full name of a static method's class, or the simple name of the receiver's."""
        return self.static_class or self.full_class.rpartition(".")[2]
