"""Installs an engine's hooks when the job imports that engine, if it ever does."""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from invaract_dagster.guard.watcher import EngineHooks, reporting_unsupported_platform


class LateHooks(MetaPathFinder):
    """Installs an engine's hooks once its module is imported, and never imports it for them."""

    def __init__(self, module: str, load: Callable[[], EngineHooks | None]) -> None:
        self._module, self._load = module, load
        self._hooks: EngineHooks | None = None
        self._is_wanted = False
        self._searching = threading.local()

    def install(self) -> None:
        self._is_wanted = True
        if self._module in sys.modules:
            self._hooks = self._hooks or self._load()
            if self._hooks:
                self._hooks.install()
        elif self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def uninstall(self) -> None:
        self._is_wanted = False
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        if self._hooks:
            self._hooks.uninstall()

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
            spec.loader = _NotifyingLoader(spec.loader, self._imported)
        return spec

    def _imported(self) -> None:
        if self._is_wanted:
            with reporting_unsupported_platform():
                self.install()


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
