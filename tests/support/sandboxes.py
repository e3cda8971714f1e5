"""Short ways to write the contracts of the sandbox's tests."""

import socket
import threading
from contextlib import contextmanager, suppress

from invaract_dagster.contract import parse_contract

ORDERS = "id long, amount double, region string"


def dataset(name, location, columns=ORDERS, keys=(), **more):
    pairs = [each.split() for each in columns.split(", ")] if columns else []
    fields = [{"name": it, "type": kind, "partitioned": it in keys} for it, kind in pairs]
    return {
        "name": name,
        "location": location,
        **({"schema": {"fields": fields}} if fields else {}),
        **more,
    }


def contract(inputs, outputs, id="job"):
    return parse_contract({"id": id, "version": "1.0", "inputs": inputs, "outputs": outputs})


def copying(source, target, reads=None, writes=None):
    """A contract that reads `orders` and writes `out`, with the same columns."""
    return contract(
        [dataset("orders", source, **(reads or {}))], [dataset("out", target, **(writes or {}))]
    )


def ids(frame):
    return sorted(row.id for row in frame.collect())


@contextmanager
def silent_server():
    """Yields the address of a loopback server, and fails afterwards if anything connected to it."""
    callers = []

    def hang_up():
        with suppress(OSError):
            while True:
                connection, caller = listener.accept()
                callers.append(caller)
                connection.close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=hang_up, daemon=True)).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
    assert callers == []


def files_in(folder):
    return {it: it.is_file() and it.read_bytes() for it in folder.rglob("*")}
