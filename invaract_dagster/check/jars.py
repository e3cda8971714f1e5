"""Fetches the jars that Spark's settings name, for a process that can reach no repository."""

from __future__ import annotations

import hashlib
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from invaract_dagster.contract.credentials import text_without_credentials
from invaract_dagster.errors import ConfigurationError

_PACKAGES = "spark.jars.packages"
_FETCH_SETTINGS = "spark.jars."
_CHANGING_VERSION = re.compile(r"SNAPSHOT|latest|[+\[(]")
# spark-submit puts each jar that it fetched on its script's path.
_LIST_JARS = """\
import json, os, pathlib, sys
jars = [path for path in os.environ["PYTHONPATH"].split(os.pathsep) if path.endswith(".jar")]
fetched = [jar for jar in jars if not os.path.basename(jar).startswith("spark-core_")]
pathlib.Path(sys.argv[1]).write_text(json.dumps(fetched))
"""


def fetch_jars(settings: Mapping[str, str], *, shows_output: bool) -> list[str]:
    """Return the paths of the jars of `spark.jars.packages`, in Spark's own Ivy cache.

    Their list is kept in that cache too, since it takes a JVM to make it.
    """
    if not settings.get(_PACKAGES):
        return []
    wanted = {key: settings[key] for key in sorted(settings) if key.startswith(_FETCH_SETTINGS)}
    ivy = Path(wanted.get("spark.jars.ivy", "~/.ivy2")).expanduser()
    digest = hashlib.sha256(json.dumps(wanted).encode()).hexdigest()[:16]
    listing = ivy / "invaract-dagster" / f"{digest}.json"
    with suppress(OSError, ValueError):
        jars: list[str] = json.loads(listing.read_text())
        if all(Path(jar).is_file() for jar in jars):
            return jars
    jars = _resolve(wanted, shows_output)
    if not _CHANGING_VERSION.search(wanted[_PACKAGES]):
        with suppress(OSError):
            listing.parent.mkdir(parents=True, exist_ok=True)
            listing.write_text(json.dumps(jars))
    return jars


def settings_for_jars(settings: Mapping[str, str], jars: Sequence[str]) -> dict[str, str]:
    """Return the settings with the jars in place of the packages. A jar may hold a Python API."""
    local = {key: value for key, value in settings.items() if key != _PACKAGES}
    for key in ("spark.jars", "spark.submit.pyFiles") if jars else ():
        local[key] = ",".join(filter(None, (local.get(key), *(Path(jar).as_uri() for jar in jars))))
    return local


def _resolve(settings: Mapping[str, str], shows_output: bool) -> list[str]:
    from pyspark.find_spark_home import _find_spark_home

    from invaract_dagster.check.sandbox.sessions import without_cluster_settings

    output = sys.__stderr__ if shows_output else subprocess.DEVNULL
    options = [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    with tempfile.TemporaryDirectory() as folder, without_cluster_settings(Path(folder)):
        script, listing = Path(folder, "list_jars.py"), Path(folder, "jars.json")
        script.write_text(_LIST_JARS)
        submit = Path(_find_spark_home(), "bin", "spark-submit")
        command = [str(submit), "--master", "local", *options, str(script), str(listing)]
        if subprocess.run(command, stdout=output, stderr=output).returncode:
            raise ConfigurationError(
                f"Spark could not fetch {text_without_credentials(settings[_PACKAGES])}. Run with "
                "--verbose to see why, or name local files with --conf spark.jars=..."
            )
        jars: list[str] = json.loads(listing.read_text())
    return jars
