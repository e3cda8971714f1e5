"""Tells an interrupt from a failure, so that nothing keeps a job that is being stopped waiting."""

import signal
import traceback


def is_interrupt(error: BaseException | None) -> bool:
    """Return whether the error, or one that it was raised during, asks the job to stop now.

    That is true of `KeyboardInterrupt`, of Dagster's interrupt, and of whatever the handler of
    SIGINT or SIGTERM raised, such as `SystemExit`. It is not true of an ordinary `sys.exit`.
    """
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        if not isinstance(error, Exception | SystemExit | GeneratorExit) or _is_from_handler(error):
            return True
        seen.add(id(error))
        error = error.__context__
    return False


def _is_from_handler(error: BaseException) -> bool:
    handlers = map(signal.getsignal, (signal.SIGINT, signal.SIGTERM))
    codes = [getattr(each, "__code__", None) for each in handlers]
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))
