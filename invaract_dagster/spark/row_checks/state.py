"""Keeps the state of a row check until the request to Spark that it belongs to has ended."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from invaract_dagster.errors import InvaractError

_log = logging.getLogger("invaract_dagster")


@dataclass(slots=True, eq=False, kw_only=True)
class RowCheckState:
    """The part of a JVM call, or of a request to a Connect server, that a row check uses."""

    refusal: BaseException | None = None
    """The error that the job gets in place of the request's own result or error."""
    check_ended: Callable[[str], None] | None = None
    """Set where rows are checked inside the write. It takes the text of the write's error."""
    releases: list[Callable[[], object]] = field(default_factory=list)
    """Each frees some rows that were kept for the request."""

    def end_row_check(self, error_text: str = "") -> None:
        """Have the guard report a write whose rows were checked inside it, and keep its refusal."""
        ended, self.check_ended = self.check_ended, None
        try:
            if ended:
                ended(error_text)
        except InvaractError as refusal:
            # Spark's error names the files that were being written, and so partitions' values.
            refusal.__context__ = None
            self.refusal = self.refusal or refusal

    def release_rows(self) -> None:
        while self.releases:
            try:
                self.releases.pop()()
            except Exception:
                _log.debug("could not free the rows of a write, so Spark will", exc_info=True)
