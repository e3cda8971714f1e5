"""A real PostgreSQL server on loopback, and Dagster instances that keep everything in it."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import dagster as dg
import psycopg2

from tests.support.servers import free_port

# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None


def _programs():
    """Debian keeps the server's programs off PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    assert found, "No PostgreSQL: install it, and put initdb on PATH"
    return Path(found).resolve().parent


@contextmanager
def postgres_server():
    """Yields its port."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        if _USER:
            shutil.chown(folder, _USER)

        def run(program, *arguments):
            command = [_programs() / program, "--pgdata", "data", *arguments]
            subprocess.run(command, cwd=folder, user=_USER, check=True, timeout=120)

        run("initdb", "--username", "dagster", "--auth", "trust", "--encoding", "UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "start", "--log", "log", "--options", options)
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "--mode", "immediate")


def postgres_instance(port):
    """An instance with a new database of its own."""
    server, name = f"postgresql://dagster@127.0.0.1:{port}", f"test_{uuid.uuid4().hex}"
    with closing(psycopg2.connect(f"{server}/postgres")) as connection:
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {name}")
    # dagster-postgres brings psycopg2, and SQLAlchemy 2.1 would choose psycopg 3.
    url = f"{server}/{name}".replace("postgresql:", "postgresql+psycopg2:")
    return dg.instance_for_test({"storage": {"postgres": {"postgres_url": url}}})
