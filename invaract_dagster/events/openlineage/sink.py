"""The sink that sends runs through `openlineage-python`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any

from invaract_dagster.errors import ConfigurationError

if TYPE_CHECKING:
    from openlineage.client import OpenLineageClient


@dataclass(frozen=True)
class OpenLineageSink:
    """Sends each write to OpenLineage as a run, with its lineage and the contract's verdicts.

    A write that is refused, or that the engine fails, is a failed run. It needs the extra
    `openlineage`.

    Args:
        client: The client to send with, which stays yours to close. By default each guard makes
            one from OpenLineage's own configuration, such as `OPENLINEAGE_URL`.

    Example:
        >>> from invaract_dagster.events.sinks import as_sinks
        >>> as_sinks("openlineage") == (OpenLineageSink(),)
        True
    """

    client: OpenLineageClient | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        try:
            import_module("invaract_dagster.events.openlineage.run_events")
        except ImportError as error:
            raise ConfigurationError(
                f"the OpenLineage sink needs openlineage-python ({error}); install the extra "
                "invaract-dagster[openlineage] or, on a cluster, openlineage-python itself"
            ) from None
        if self.client is not None and not hasattr(self.client, "emit"):
            raise ConfigurationError(
                f"the client of an OpenLineageSink cannot be a {type(self.client).__name__}; give "
                "an OpenLineageClient, or give none and set OPENLINEAGE_URL"
            )

    def __call__(self, event: dict[str, Any]) -> None:
        raise ConfigurationError(
            "an OpenLineageSink needs more than an event holds; list the sink itself in `sinks`"
        )

    @contextmanager
    def connected(self) -> Iterator[Callable[[dict[str, Any]], None]]:
        """Yield the function that sends what a `Publisher` says of a run.

        A client of its own is closed afterwards, which empties an asynchronous transport.
        """
        from openlineage.client import OpenLineageClient

        from invaract_dagster.events.openlineage.run_events import run_event

        client = self.client

        def send(change: dict[str, Any]) -> None:
            nonlocal client
            client = client or OpenLineageClient()
            report, nonce = change["run"]
            client.emit(run_event(report, nonce, change["eventType"], change["time"]))

        yield send
        if client is not None and client is not self.client:
            client.close()
