"""Copies what the guard and its sinks log into the run's log, where Dagster's users look."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from invaract_dagster.orchestration.internals import Step

_LOGGER = "invaract_dagster"


class RunLog(logging.Handler):
    """Holds log records until the step's thread passes them on, as sinks log on other threads."""

    def __init__(self, step: Step) -> None:
        super().__init__(logging.INFO)
        self._step = step
        self._waiting: deque[tuple[int, str]] = deque()

    def emit(self, record: logging.LogRecord) -> None:
        self._waiting.append((record.levelno, self.format(record)))

    def pass_on(self) -> None:
        while self._waiting:
            self._step.log(*self._waiting.popleft())

    @contextmanager
    def listening(self) -> Iterator[None]:
        logger = logging.getLogger(_LOGGER)
        if not self._step.captures_logger(_LOGGER):
            logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
            self.pass_on()
