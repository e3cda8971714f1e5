"""Lists the sandbox's interceptors by JVM method, and gives each call to those that want it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from invaract_dagster.check.confinement.rules import Rules
from invaract_dagster.check.sandbox.earlier_objects import EarlierObjects
from invaract_dagster.check.sandbox.file_system_calls import FILE_SYSTEM_METHODS, redirect
from invaract_dagster.check.sandbox.outside_effects import (
    may_have_outside_effect,
    refuse_outside_effect,
)
from invaract_dagster.check.sandbox.stand_ins import StandIns
from invaract_dagster.spark.classic.jvm.calls import JvmCall

_Action = Callable[[JvmCall, StandIns], None]


class StandInInterceptor(NamedTuple):
    """What is done about a method of these classes. With no classes, it is done for any class."""

    action: _Action
    classes: tuple[str, ...]


INTERCEPTORS: dict[str, list[StandInInterceptor]] = {}


def intercepts(methods: str, *classes: str) -> Callable[[_Action], _Action]:
    """Have a function act on each call of these methods, on the classes as `is_on` names them."""

    def register(action: _Action) -> _Action:
        for method in methods.split():
            INTERCEPTORS.setdefault(method, []).append(StandInInterceptor(action, classes))
        return action

    return register


def rewrites(methods: str, *classes: str) -> Callable[[_Action], _Action]:
    """Like `intercepts`, for a function that changes a call before the others act on it.

    If it answers the call or gives it another target, the others do not act at all.
    """

    def register(action: _Action) -> _Action:
        for method in methods.split():
            INTERCEPTORS.setdefault(method, []).insert(0, StandInInterceptor(action, classes))
        return action

    return register


def is_intercepted(call: JvmCall) -> bool:
    """Return whether the call's name or class is of interest, without asking the JVM."""
    is_listed = call.method in INTERCEPTORS or call.method in FILE_SYSTEM_METHODS
    return is_listed or may_have_outside_effect(call)


def intercept(
    call: JvmCall, stand_ins: StandIns, earlier: EarlierObjects, rules: Rules | None
) -> None:
    """Stop the job if the call could reach real data, and otherwise prepare its stand-ins."""
    unexamined = earlier.unexamined_in(call)
    for value in unexamined:
        if not stand_ins.files.is_file_system(value):
            earlier.examine(stand_ins.job, value)
    refuse_outside_effect(stand_ins.job, call, rules)
    has_static_effect = call.static_class and may_have_outside_effect(call)
    if unexamined or has_static_effect or call.method in FILE_SYSTEM_METHODS:
        redirect(call, stand_ins.files)
    destination = call.target, call.answer
    for action, classes in INTERCEPTORS.get(call.method, ()):
        if not classes or call.is_on(*classes):
            action(call, stand_ins)
        if (call.target, call.answer) != destination:
            return
