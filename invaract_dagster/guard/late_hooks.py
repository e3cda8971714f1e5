"""Installs an engine's hooks when the job imports that engine, if it ever does."""

import sys
from collections.abc import Callable

from invaract_dagster.guard.watcher import EngineHooks, reporting_unsupported_platform
from invaract_dagster.import_hooks import ImportHook


class LateHooks:
    """Installs an engine's hooks once its module is imported, and never imports it for them."""

    def __init__(self, module: str, load: Callable[[], EngineHooks | None]) -> None:
        self._module, self._load = module, load
        self._hooks: EngineHooks | None = None
        self._is_wanted = False
        self._import_hook = ImportHook(module, self._install_if_wanted)

    def install(self) -> None:
        self._is_wanted = True
        if self._module in sys.modules:
            self._hooks = self._hooks or self._load()
            if self._hooks:
                self._hooks.install()
        else:
            self._import_hook.install()

    def uninstall(self) -> None:
        self._is_wanted = False
        self._import_hook.uninstall()
        if self._hooks:
            self._hooks.uninstall()

    def _install_if_wanted(self) -> None:
        if self._is_wanted:
            with reporting_unsupported_platform():
                self.install()
