"""Loads a project's definitions in this process, as Dagster's own commands find them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg
import tomli
from dagster._core.definitions.reconstruct import repository_def_from_target_def
from dagster._core.workspace.load_target import get_target_from_toml_data
from dagster._grpc.utils import get_loadable_targets

from invaract_dagster.errors import ConfigurationError

_TARGET_KEYS = (
    "python_file",
    "module_name",
    "package_name",
    "autoload_defs_module_name",
    "attribute",
)


def load_repositories(folder: Path, **target_keys: str | None) -> list[dg.RepositoryDefinition]:
    """Load the code that a key such as `python_file=` names, with imports starting at `folder`."""
    given: dict[str, Any] = dict.fromkeys(_TARGET_KEYS) | target_keys
    targets = get_loadable_targets(**given, working_directory=str(folder), resolve_lazy_defs=False)
    repositories = []
    for name, target in targets:
        # Dagster calls an attribute that is a plain function, too.
        repository = repository_def_from_target_def(target) or (
            callable(target) and repository_def_from_target_def(target())
        )
        if not repository:
            raise ConfigurationError(
                f"'{name}' is a {type(target).__name__}. Name the project's Definitions."
            )
        repositories.append(repository)
    return repositories


def project_targets(folder: Path) -> list[Mapping[str, str | None]]:
    """Return the arguments of `load_repositories` for each module that a project's file names."""
    data: dict[str, Any] = {}
    if (file := folder / "dg.toml").is_file():
        data = {"tool": {"dg": tomli.loads(file.read_text("utf-8"))}}
    elif (file := folder / "pyproject.toml").is_file():
        data = tomli.loads(file.read_text("utf-8"))
    found = get_target_from_toml_data(data) or []
    targets = found if isinstance(found, list) else [found]
    return [{key: getattr(target, key, None) for key in _TARGET_KEYS} for target in targets]
