"""Short ways to write the contracts of the sandbox's tests."""

import re
import socket
import threading
from contextlib import contextmanager, suppress

from invaract_dagster.check.sandbox.interceptors.registry import INTERCEPTORS
from invaract_dagster.contract import parse_contract

ORDERS = "id long, amount double, region string"


def dataset(name, location, columns=ORDERS, keys=(), **more):
    pairs = [each.split() for each in columns.split(", ")] if columns else []
    fields = [{"name": key, "type": kind, "partitioned": key in keys} for key, kind in pairs]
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
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def methods_of(spark, class_name):
    """The names of a JVM class's public methods."""
    java = spark._jvm
    methods = java.org.apache.spark.util.Utils.classForName(class_name, False, False).getMethods()
    return set(re.findall(r"(\w+)\(", java.org.apache.commons.lang3.ArrayUtils.toString(methods)))


def intercepted_methods(class_name=None):
    """The methods that the sandbox intercepts on a class, or else on every class."""
    return {
        method
        for method, interceptors in INTERCEPTORS.items()
        if any(class_name in (each.classes or [None]) for each in interceptors)
    }
