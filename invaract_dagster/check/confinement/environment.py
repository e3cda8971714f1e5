"""The environment variables that make a confined process's children keep to its folder."""

import os
import socket
from dataclasses import asdict
from pathlib import Path

from invaract_dagster.check.confinement.rules import Rules

_FOLDER_VARIABLES = ("TMPDIR", "TEMP", "TMP", "SPARK_LOCAL_DIRS", "JOBLIB_TEMP_FOLDER")
_SITECUSTOMIZE = """\
import importlib, sys, types

if sys.version_info >= (3, 10):
    # The package's own __init__ is slow to import, and needs libraries that this Python may lack.
    package = sys.modules["invaract_dagster"] = types.ModuleType("invaract_dagster")
    package.__path__ = [{package!r}]
    from invaract_dagster.check.confinement import audit_hooks, rules

    audit_hooks.install(rules.Rules(**{rules!r}))
    for name in [name for name in sys.modules if name.split(".")[0] == "invaract_dagster"]:
        del sys.modules[name]

# Any sitecustomize that this one hides still runs.
sys.path[:] = [folder for folder in sys.path if folder != {folder!r}]
this = sys.modules.pop("sitecustomize")
try:
    importlib.import_module("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = this
"""


def variables_for(rules: Rules) -> dict[str, str]:
    """Return the variables, and write the files that they name."""
    Path(rules.temporary_folder).mkdir()
    return {
        **dict.fromkeys(_FOLDER_VARIABLES, rules.temporary_folder),
        "JAVA_TOOL_OPTIONS": _joined(" ", os.getenv("JAVA_TOOL_OPTIONS"), *_java_options(rules)),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": _joined(os.pathsep, _folder_with_hooks(rules), os.getenv("PYTHONPATH")),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }


def _folder_with_hooks(rules: Rules) -> str:
    """Return a folder whose `sitecustomize` gives each new Python process the audit hooks."""
    (folder := Path(rules.folder, "python")).mkdir()
    package = str(Path(__file__).parents[2])
    source = _SITECUSTOMIZE.format(package=package, rules=asdict(rules), folder=str(folder))
    (folder / "sitecustomize.py").write_text(source, "utf-8", "backslashreplace")
    return str(folder)


def _java_options(rules: Rules) -> list[str]:
    """Keep the JVM's own files in the folder, and give it a list of hosts in place of DNS."""
    addresses = {**rules.addresses, "localhost": ["127.0.0.1"], socket.gethostname(): ["127.0.0.1"]}
    hosts = Path(rules.folder, "hosts")
    hosts.write_text("".join(f"{ip} {name}\n" for name in addresses for ip in addresses[name]))
    return [
        f'"-Djava.io.tmpdir={rules.temporary_folder}"',
        f'"-Djdk.net.hosts.file={hosts}"',
        f'"-XX:ErrorFile={rules.temporary_folder}/jvm-crash.log"',
        "-XX:-UsePerfData",
    ]


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
