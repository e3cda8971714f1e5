"""Tells which live objects hold more than the hash of a UDF takes from them.

Their state is not asked for: that would run a library's code, and a cache in it would make every
run a change.
"""

import re
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from types import (
    BuiltinMethodType,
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


def is_platform(package: str) -> bool:
    """Return whether a package comes with Python or Spark, so that its code is not the job's."""
    return package in _PLATFORM


def has_hidden_state(value: Any, is_own: Callable[[ModuleType | None], bool]) -> bool:
    """Return whether the object could be swapped for another without a move of its hash.

    `is_own` says whether a module is the project's, whose objects are hashed by their `__dict__`.
    """
    kind = type(value)
    if kind in _HASHED_WHOLE or kind in _STATELESS or isinstance(value, type | ModuleType):
        return False
    if kind.__module__ in _MODULES_WITHOUT_LOGIC or kind.__name__ in _CLASSES_WITHOUT_LOGIC:
        return False
    if isinstance(value, FunctionType):
        return _is_closure_of_library(value, is_own)
    if isinstance(value, BuiltinMethodType | MethodWrapperType):
        return not isinstance(value.__self__, ModuleType | type | None)
    if is_own(sys.modules.get(kind.__module__)):
        bases = [
            base for base in kind.__mro__[:-1] if base.__module__ not in _MODULES_WITHOUT_LOGIC
        ]
        return any(
            vars(base).get("__slots__") or not is_own(sys.modules.get(base.__module__))
            for base in bases
        )
    return not _is_found_by_name(value)


def _is_closure_of_library(
    function: FunctionType, is_own: Callable[[ModuleType | None], bool]
) -> bool:
    """Return whether a library made the function on request, from arguments that it keeps."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    if module is None or vars(module) is not function.__globals__ or is_own(module):
        return False
    is_wrapper = "__wrapped__" in vars(function)
    return bool(function.__closure__) and not (is_wrapper or _is_found_by_name(function))


def _is_found_by_name(value: Any) -> bool:
    """Return whether it is a library's function, or a method of its class, and so has a name."""
    if not callable(value) or not isinstance(name := getattr(value, "__name__", None), str):
        return False
    owner = getattr(value, "__objclass__", None) or sys.modules.get(
        getattr(value, "__module__", "")
    )
    return getattr(owner, name, None) is value
