"""Finds the Pipes parameters of this process, and opens Pipes with the loaders they need."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.pipes.protocol import INTERVAL_KEY, STORE_KEY

if TYPE_CHECKING:
    from dagster_pipes import PipesContext, PipesContextLoader, PipesMessageWriter

_FLAGS = {
    "--dagster-pipes-context": "DAGSTER_PIPES_CONTEXT",
    "--dagster-pipes-messages": "DAGSTER_PIPES_MESSAGES",
}
# By the store: the module of its client, the client's arguments, and its name in dagster-pipes.
_STORES = {
    "s3": ("boto3", "client", ("s3",), "S3"),
    "gcs": ("google.cloud.storage", "Client", (), "GCS"),
}
_DEFAULT_INTERVAL = 10
OPEN_IT_YOURSELF = (
    "Call open_dagster_pipes in the script, before its first write, with the loaders and the "
    "message writer that your Pipes client needs."
)


def split_parameters(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Return the Pipes parameters, from the arguments or environment, and the other arguments."""
    found = {name: os.environ[name] for name in _FLAGS.values() if name in os.environ}
    others = []
    remaining = iter(arguments)
    for argument in remaining:
        flag, _, value = argument.partition("=")
        if flag in _FLAGS:
            found[_FLAGS[flag]] = value or next(remaining, "")
        else:
            others.append(argument)
    return found, others


def open_pipes(parameters: Mapping[str, str]) -> PipesContext:
    """Return the context that the script has opened, or else open one as the process's own."""
    import dagster_pipes as pipes

    # Where it finds no parameters, `open_dagster_pipes` leaves a stand-in that does nothing.
    kind = pipes.PipesContext
    if kind.is_initialized() and isinstance(kind.get(), kind):
        return kind.get()
    if len(parameters) < len(_FLAGS):
        raise ConfigurationError(
            "The contract is to come through Dagster Pipes, but this process has no Pipes "
            f"parameters. Launch it with a Pipes client. {OPEN_IT_YOURSELF}"
        )
    loader = pipes.PipesMappingParamsLoader(parameters)
    try:
        messages = loader.load_messages_params()
        context_loader = _context_loader(loader.load_context_params(), messages)
        context = kind(loader, context_loader, _message_writer(messages))
    except Exception as error:
        raise ConfigurationError(
            f"Dagster Pipes cannot be opened ({type(error).__name__}: {error}). {OPEN_IT_YOURSELF}"
        ) from error
    kind.set(context)
    return context


def _context_loader(context: Mapping[str, Any], messages: Mapping[str, Any]) -> PipesContextLoader:
    import dagster_pipes as pipes

    if "bucket" in context:
        return cast("PipesContextLoader", _for_store(messages, "ContextLoader"))
    if _is_on_dbfs(context):
        return pipes.PipesDbfsContextLoader()
    return pipes.PipesDefaultContextLoader()


def _message_writer(messages: Mapping[str, Any]) -> PipesMessageWriter[Any]:
    import dagster_pipes as pipes

    # The reader takes one chunk in each interval, and only a few once the job has ended. A writer
    # that is any faster leaves it ever further behind.
    interval = messages.get(INTERVAL_KEY, _DEFAULT_INTERVAL) + 1
    if "bucket" in messages:
        writer = _for_store(messages, "MessageWriter", interval=interval)
        return cast("PipesMessageWriter[Any]", writer)
    if _is_on_dbfs(messages):
        return pipes.PipesDbfsMessageWriter(interval=interval)
    if "path" in messages and Path(messages["path"]).is_dir():
        return pipes.PipesUnityCatalogVolumesMessageWriter(interval=interval)
    return pipes.PipesDefaultMessageWriter()


def _for_store(messages: Mapping[str, Any], role: str, **options: object) -> Any:
    if messages.get(STORE_KEY) not in _STORES:
        raise LookupError("its parameters name a bucket, and not whose it is")
    module, factory, arguments, name = _STORES[messages[STORE_KEY]]
    client = getattr(import_module(module), factory)(*arguments)
    return getattr(import_module("dagster_pipes"), f"Pipes{name}{role}")(client, **options)


def _is_on_dbfs(parameters: Mapping[str, Any]) -> bool:
    path = parameters.get("path")
    return bool(path and not Path(path).exists() and Path("/dbfs", path.lstrip("/")).exists())
