"""Hashes a Python UDF from the pickle that Spark sends to its workers.

The hash covers the bytecode, with the constants, closures, globals and helper functions that it
uses. Paths, line numbers, comments, docstrings and the names of variables are left out. Whatever
else the hash cannot see is reported, such as the state of a library's object.
"""

from __future__ import annotations

import dis
import io
import pickle
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial, reduce
from itertools import zip_longest
from types import (
    BuiltinMethodType,
    CodeType,
    EllipsisType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    NotImplementedType,
)
from typing import Any

from invaract_dagster.spark.libraries import library_of
from invaract_dagster.writes.fingerprints import hash_of
from invaract_dagster.writes.run_values import without_run_values

_REBUILDS_A_FUNCTION = frozenset(
    ["_builtin_type", "_function_setstate", "_make_cell", "_make_empty_cell", "_make_function"]
)
# Their arguments are numbered by the session, or named after the module.
_HANDLES = frozenset({"_deserialize_accumulator", "_from_id", "getLogger"})
_LAYOUT_ONLY = frozenset({"EXTENDED_ARG", "NOP", "NOT_TAKEN"})
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
# These give code or values that are not in the function. The first are built in.
_BUILT_IN_LOOKUPS = frozenset({"__import__", "eval", "exec", "globals", "open"})
_OTHER_LOOKUPS = frozenset({"environ", "getenv", "import_module", "read_bytes", "read_text"})
_OWN_MODULE = ("module", "")
_JUMPS = frozenset([*dis.hasjrel, *dis.hasjabs])
_PLAIN = (type(None), bool, int, float, complex, str, bytes, Decimal, date, time, timedelta, range)

NoteUnseen = Callable[[str], object]
"""Takes the description of a part in which a change would not move the hash."""
# These come with Python or Spark, so their code is not the job's.
_PLATFORM = frozenset({"numpy", "pandas", "pyarrow", "pyspark", *sys.stdlib_module_names})
_HASHED_WHOLE = frozenset(
    {list, tuple, set, frozenset, dict, Counter, re.Pattern}
    | {partial, MethodType, property, staticmethod, classmethod}
)
_STATELESS = frozenset(
    {object, EllipsisType, NotImplementedType, GetSetDescriptorType, MemberDescriptorType}
)
# The objects of these modules, and the classes of these names, decide no value that a UDF returns.
_MODULES_WITHOUT_LOGIC = frozenset(
    {"_thread", "abc", "dataclasses", "logging", "pyspark.accumulators", "threading", "typing"}
)
_CLASSES_WITHOUT_LOGIC = frozenset({"_tuplegetter", "_lru_cache_wrapper", "ufunc"})


class UnreadableCodeError(Exception):
    """The pickle does not hold the function."""


def hash_of_udf(command: bytes, note_unseen: NoteUnseen = lambda _: None) -> str:
    """Hash the function in a UDF's pickled command, without running any of the job's code."""
    loaded = _Unpickler(command, note_unseen).load()
    if isinstance(loaded, _Pickled):  # PySpark broadcasts a large command
        raise UnreadableCodeError
    function = _resolved(loaded[0] if isinstance(loaded, tuple) else loaded)
    return _Hasher(_package(function), note_unseen).of(function)


class _Pickled:
    """Stands in for an object of the pickle, and keeps all that it would have been made from.

    Each subclass stands in for the class or function in its `target`.
    """

    target: Any = None
    parts: list[Any]

    def __new__(cls, *arguments: Any, **keywords: Any) -> _Pickled:
        self = super().__new__(cls)
        is_handle = getattr(cls.target, "__name__", None) in _HANDLES
        self.parts = [] if is_handle else [arguments, keywords]
        return self

    def __call__(self, *arguments: Any) -> _Pickled:
        return _Pickled(self, *arguments)

    def append(self, *part: Any) -> None:
        self.parts.append(part)

    __setstate__ = __setitem__ = append


def _stand_in(target: Any) -> type[_Pickled]:
    return type("StandIn", (_Pickled,), {"target": staticmethod(target)})


def _resolved(value: Any) -> Any:
    return value.target if isinstance(value, type) and issubclass(value, _Pickled) else value


def _set_class_members(stand_in: type[_Pickled], state: tuple[dict[str, Any], Any]) -> None:
    stand_in.target = _without_metadata(state[0])


class _Unpickler(pickle.Unpickler):
    """Rebuilds functions and plain values. It imports nothing, and constructs no other object."""

    def __init__(self, command: bytes, note_unseen: NoteUnseen) -> None:
        super().__init__(io.BytesIO(command))
        self._note_unseen = note_unseen

    def _class(self, _: object, name: str, bases: tuple[Any, ...], *__: object) -> type[_Pickled]:
        if any(_package(_resolved(base)) not in _PLATFORM for base in bases):
            self._note_unseen(f"what the class {name} inherits")
        return _stand_in(None)

    def _enum(self, _: object, name: str, *__: object) -> type[_Pickled]:
        self._note_unseen(f"the members of {name}")
        return _stand_in(None)

    def find_class(self, module: str, name: str) -> Any:
        if "cloudpickle" in module:
            if name in _REBUILDS_A_FUNCTION:
                return super().find_class(module, name)
            if name == "subimport":
                return lambda imported: sys.modules.get(imported, imported)
            if name == "_make_skeleton_class":
                return self._class
            if name == "_make_skeleton_enum":
                return self._enum
            if name == "_class_setstate":
                return _set_class_members
        if name == "_from_id":
            self._note_unseen("the value of a broadcast variable")
        if module in ("datetime", "decimal"):
            return super().find_class(module, name)
        try:
            return _stand_in(reduce(getattr, name.split("."), sys.modules[module]))
        except (KeyError, AttributeError):
            return _stand_in(f"{module}.{name}")


class _Hasher:
    def __init__(self, package: str, note_unseen: NoteUnseen) -> None:
        self._package, self._note_unseen = package, note_unseen
        self._variable = "an object"
        # Each value is kept with its hash, so that no other object can take its id.
        self._seen: dict[int, tuple[object, str]] = {}

    def of(self, value: Any) -> str:
        value = _resolved(value)
        if isinstance(value, Enum):
            return hash_of(value.name, self.of(value.value))
        if isinstance(value, _PLAIN):
            text = str(value) if isinstance(value, date) else repr(value)
            if (blanked := without_run_values(text)) != text:
                self._note_unseen("the dates and UUIDs")
            return hash_of(blanked)
        if isinstance(value, ModuleType) and self._is_own(value):
            self._note_unseen(f"the contents of the module {value.__name__}")
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "recursion"
            self._seen[id(value)] = value, hash_of(*self._parts(value))
        return self._seen[id(value)][1]

    @contextmanager
    def _within(self, variable: str) -> Iterator[None]:
        """Have this variable named for whatever cannot be seen of its value."""
        outer, self._variable = self._variable, variable
        yield
        self._variable = outer

    def _note_package(self, package: str) -> None:
        if package not in ("", "None") and package not in _PLATFORM:
            self._note_unseen(f"the code of {package}")

    def _parts(self, value: Any) -> list[object]:
        if not isinstance(value, _Pickled) and self._has_hidden_state(value):
            self._note_unseen(f"the value of {self._variable}")
        if isinstance(value, list | tuple):
            return ["sequence", *map(self.of, value)]
        if isinstance(value, set | frozenset):
            return ["set", *sorted(map(self.of, value))]
        if isinstance(value, dict):
            return ["dict", *sorted((self.of(key), self.of(item)) for key, item in value.items())]
        if isinstance(value, _Pickled):
            return [self.of(type(value)), self.of(value.parts)]
        if isinstance(value, FunctionType) and self._is_followed(value):
            return self._function(value)
        if isinstance(value, ModuleType):
            if self._is_own(value):
                return list(_OWN_MODULE)
            self._note_package(value.__name__.partition(".")[0])
            return ["module", value.__name__]
        if isinstance(value, type) and self._is_own_class(value):
            return [self.of(_without_metadata(vars(value))), self.of(value.__bases__)]
        return [self.of(part) for part in self._attributes(value)]

    def _attributes(self, value: Any) -> list[Any]:
        """List what tells a live object apart. Of a library's objects, that is only their class."""
        if isinstance(value, partial):
            return [value.func, value.args, value.keywords]
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        own = getattr(value, "__dict__", {})
        if "__wrapped__" in own:
            return [own["__wrapped__"]]
        if self._is_own_class(type(value)):
            return [type(value), own]
        named = value if callable(value) and hasattr(value, "__name__") else type(value)
        self._note_package(_package(named))
        return [_package(named), named.__name__]

    def _has_hidden_state(self, value: Any) -> bool:
        """Return whether the object could be swapped for another without a move of its hash.

        Its state is not asked for: that would run a library's code, and a cache in it would make
        every run a change. The project's own objects are hashed by their `__dict__`.
        """
        kind = type(value)
        if kind in _HASHED_WHOLE or kind in _STATELESS or isinstance(value, type | ModuleType):
            return False
        if kind.__module__ in _MODULES_WITHOUT_LOGIC or kind.__name__ in _CLASSES_WITHOUT_LOGIC:
            return False
        if isinstance(value, FunctionType):
            # A library may have made the function on request, from arguments that it keeps.
            is_closure = value.__closure__ and "__wrapped__" not in vars(value)
            return bool(is_closure) and not (self._is_followed(value) or _is_found_by_name(value))
        if isinstance(value, BuiltinMethodType | MethodWrapperType):
            return not isinstance(value.__self__, ModuleType | type | None)
        if not self._is_own_class(kind):
            return not _is_found_by_name(value)
        bases = (own for own in kind.__mro__[:-1] if own.__module__ not in _MODULES_WITHOUT_LOGIC)
        return any(vars(base).get("__slots__") or not self._is_own_class(base) for base in bases)

    def _is_own_class(self, kind: type) -> bool:
        return self._is_own(sys.modules.get(kind.__module__))

    def _is_own(self, module: ModuleType | None) -> bool:
        """Return whether a module is the project's, which the UDF's own package always is."""
        if module is None or (package := module.__name__.partition(".")[0]) == "pyspark":
            return False
        if package == self._package and package not in sys.stdlib_module_names:
            return True
        return library_of(vars(module).get("__file__") or "<built in>") is None

    def _is_followed(self, function: FunctionType) -> bool:
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        is_rebuilt = module is None or vars(module) is not function.__globals__
        return is_rebuilt or self._is_own(module)

    def _function(self, function: FunctionType) -> list[object]:
        code, closure = function.__code__, {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                closure[name] = cell.cell_contents
        with self._within("a default"):
            defaults = self.of((function.__defaults__, function.__kwdefaults__))
        if not all(name.startswith("__") for name in vars(function)):
            self._note_unseen(f"the attributes of {function.__name__}")
        return [defaults, *self._instructions(code, function.__globals__, closure)]

    def _instructions(
        self, code: CodeType, module: Mapping[str, Any], closure: Mapping[str, Any]
    ) -> Iterator[object]:
        yield code.co_argcount, code.co_kwonlyargcount
        variables: dict[str, int] = {}
        loaded: Any = None
        steps = list(_steps(code))
        for step, following in zip_longest(steps, steps[1:]):
            name, argument, holder, loaded = step.opname, step.argval, loaded, None
            known: Mapping[str, Any] = {"LOAD_GLOBAL": module, "LOAD_DEREF": closure}.get(name, {})
            if name in _ATTRIBUTES and isinstance(holder, ModuleType) and self._is_own(holder):
                known = vars(holder)
            self._note_lookup(step, known)
            if isinstance(argument, CodeType):
                inherited = {
                    name: closure[name] for name in argument.co_freevars if name in closure
                }
                argument = list(self._instructions(argument, module, inherited))
            elif step.opcode in dis.hasconst:
                argument = self.of(argument)
            elif known and argument in known and not argument.startswith("__"):
                loaded = known[argument]
                argument = self._loaded(argument, loaded, following)
            elif step.opcode in dis.hasfree:
                argument = variables.setdefault(argument, len(variables))
            elif step.opcode not in dis.hasname:
                argument = step.arg
            yield name, argument

    def _loaded(self, variable: str, value: Any, following: dis.Instruction) -> str:
        """Hash a variable's value. Of the project's module, only the attribute taken counts."""
        attribute = following.argval if following.opname in _ATTRIBUTES else None
        if attribute and isinstance(value, ModuleType) and self._is_own(value):
            return hash_of(*_OWN_MODULE)
        is_iterated = following.opname == "GET_ITER" or attribute in ("items", "keys", "values")
        if is_iterated and isinstance(value, dict):
            self._note_unseen(f"the order of the keys of {variable}")
        with self._within(variable):
            return self.of(value)

    def _note_lookup(self, step: dis.Instruction, known: Mapping[str, Any]) -> None:
        """Note an instruction that reaches code or a value which is not followed."""
        if step.opcode not in dis.hasname:
            return
        name = step.argval
        if step.opname == "IMPORT_NAME":
            if name.partition(".")[0] not in _PLATFORM:
                self._note_unseen(f"what is imported from {name or 'its own package'}")
        elif name in _OTHER_LOOKUPS or (name in _BUILT_IN_LOOKUPS and step.opname == "LOAD_GLOBAL"):
            self._note_unseen(f"what comes from {name}")
        elif name in known and name.startswith("__") and not name.endswith("__"):
            self._note_unseen(f"the value of {name}")


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions without those that only mark a line. Jumps count instructions."""
    every = list(dis.get_instructions(code))
    positions, count = {}, 0
    for step in every:
        positions[step.offset] = count
        count += step.opname not in _LAYOUT_ONLY
    for step in every:
        if step.opcode in _JUMPS:
            yield step._replace(arg=positions.get(step.argval))
        elif step.opname not in _LAYOUT_ONLY:
            yield step


def _package(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _without_metadata(members: Mapping[str, Any]) -> dict[str, Any]:
    """Drop what Python itself adds to a class, such as its module's name and its docstring."""
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _is_found_by_name(value: Any) -> bool:
    """Return whether it is a library's function, or a method of its class, and so has a name."""
    if not callable(value) or not isinstance(name := getattr(value, "__name__", None), str):
        return False
    module = sys.modules.get(getattr(value, "__module__", ""))
    owner = getattr(value, "__objclass__", None) or module
    return getattr(owner, name, None) is value
