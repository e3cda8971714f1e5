"""Acts when a module is imported, so that a library can be patched without being imported."""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


class ImportHook(MetaPathFinder):
    """Calls a function once a module has been imported, or at once if it already is."""

    def __init__(self, module: str, on_import: Callable[[], None]) -> None:
        self._module, self._on_import = module, on_import
        self._searching = threading.local()

    def install(self) -> None:
        if self._module in sys.modules:
            self._on_import()
        elif self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def uninstall(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != self._module or getattr(self._searching, "is_on", False):
            return None
        self._searching.is_on = True
        try:
            spec = find_spec(fullname)
        finally:
            self._searching.is_on = False
        if spec and spec.loader:
            spec.loader = _NotifyingLoader(spec.loader, self._on_import)
        return spec


class _NotifyingLoader(Loader):
    """A module loader that calls back once the module has been executed."""

    def __init__(self, loader: Loader, announce: Callable[[], None]) -> None:
        self._loader, self._announce = loader, announce

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._announce()
