"""Replaces functions of other libraries, after checking that each has the expected signature."""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from invaract_dagster.errors import InvaractError

Function = Callable[..., Any]


class UnsupportedLibraryError(InvaractError):
    """A library lacks a function that the guard must wrap, so writes would go unseen."""


@dataclass(frozen=True)
class Patch:
    """One function of a module or class, and the wrapper that takes its place."""

    owner: object
    name: str
    parameters: tuple[str, ...]
    """The leading parameters that the wrapper relies on, as in `("self", "*args")`."""
    wrapper: Function
    """It is called with the original and then the caller's arguments, the leading ones by
    position. It must pass any further arguments on."""

    @property
    def target(self) -> str:
        return f"{getattr(self.owner, '__name__', type(self.owner).__name__)}.{self.name}"

    def mismatch(self) -> str | None:
        """Return how the function differs from the expected one, or None if it does not."""
        original = getattr(self.owner, self.name, None)
        if not callable(original):
            return f"it has no {self.target}"
        if not self.parameters:
            return None
        parameters = inspect.signature(original).parameters.values()
        found = [str(inspect.Parameter(each.name, each.kind)) for each in parameters]
        # Another library's wrapper may hide the signature, and passes every argument on.
        if tuple(found[: len(self.parameters)]) == self.parameters or _takes_anything(found):
            return None
        return f"{self.target} takes ({', '.join(found)}), not ({', '.join(self.parameters)})"


class Patches:
    """The patches of one library, which are installed all together or not at all."""

    def __init__(self, library: str, patches: Sequence[Patch], guarded: str = "writes") -> None:
        """Take the `library` as its name and version, and what is `guarded`, for the error."""
        self._library, self._guarded = library, guarded
        self._patches = patches
        self._lock = threading.RLock()
        self._replaced: dict[int, tuple[object, object]] = {}
        self.are_installed = False

    def install(self) -> None:
        """Raise `UnsupportedLibraryError`, with nothing changed, if any function has moved."""
        with self._lock:
            if self.are_installed:
                return
            for patch in self._patches:
                if cause := patch.mismatch():
                    raise unsupported(self._library, cause, self._guarded)
            for index, patch in enumerate(self._patches):
                if not self._is_in_place(index):
                    before = vars(patch.owner).get(patch.name)
                    setattr(patch.owner, patch.name, ours := self._replacement(patch))
                    self._replaced[index] = (before, ours)
            self.are_installed = True

    def uninstall(self) -> None:
        """Put each original back.

        A wrapper that another library has since wrapped stays, and passes every call through, since
        removing it would remove that library's wrapper too.
        """
        with self._lock:
            self.are_installed = False
            for index, (before, ours) in list(self._replaced.items()):
                patch = self._patches[index]
                if vars(patch.owner).get(patch.name) is ours:
                    del self._replaced[index]
                    if before is None:
                        delattr(patch.owner, patch.name)
                    else:
                        setattr(patch.owner, patch.name, before)

    def _is_in_place(self, index: int) -> bool:
        """Return whether our wrapper is still there, under another library's or not."""
        if index not in self._replaced:
            return False
        patch, (before, _) = self._patches[index], self._replaced[index]
        return vars(patch.owner).get(patch.name) is not before

    def _replacement(self, patch: Patch) -> object:
        original = getattr(patch.owner, patch.name)
        names = [each for each in patch.parameters if not each.startswith("*")]

        @functools.wraps(original, updated=())
        def replacement(*arguments: Any, **keywords: Any) -> Any:
            if not self.are_installed:
                return original(*arguments, **keywords)
            while keywords and len(arguments) < len(names) and names[len(arguments)] in keywords:
                arguments = (*arguments, keywords.pop(names[len(arguments)]))
            return patch.wrapper(original, *arguments, **keywords)

        declared = inspect.getattr_static(patch.owner, patch.name)
        takes_no_instance = isinstance(declared, staticmethod | classmethod)
        return staticmethod(replacement) if takes_no_instance else replacement


def unsupported(library: str, cause: str, guarded: str = "writes") -> UnsupportedLibraryError:
    return UnsupportedLibraryError(
        f"Cannot guard {guarded} on {library}: {cause}. "
        "Upgrade invaract-dagster, or pin a version that it supports."
    )


def _takes_anything(parameters: Sequence[str]) -> bool:
    return [each.count("*") for each in parameters if each != "self"] == [1, 2]
