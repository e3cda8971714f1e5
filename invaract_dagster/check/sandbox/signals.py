"""Holds back the signals that would interrupt a sandbox while it closes."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_INTERRUPTS = [
    getattr(signal, name) for name in ("SIGINT", "SIGALRM", "SIGTERM") if hasattr(signal, name)
]


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Run the Python handlers of Ctrl-C, a timer and SIGTERM only once the block has ended."""
    received: set[int] = set()

    def deliver() -> None:
        for number in sorted(received):
            signal.raise_signal(number)

    # Python runs handlers on its main thread, so no other thread is ever interrupted.
    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as undo:
        undo.callback(deliver)
        for number in _INTERRUPTS if is_main else ():
            if callable(handler := signal.getsignal(number)):
                undo.callback(signal.signal, number, handler)
                signal.signal(number, lambda caught, _: received.add(caught))
        yield
