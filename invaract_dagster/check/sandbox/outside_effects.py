"""Lists the Java calls by which a job would have the JVM itself act outside the sandbox."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pyspark import SparkContext

from invaract_dagster.check.confinement.rules import Rules
from invaract_dagster.check.confinement.stops import Stop, StopLog
from invaract_dagster.check.sandbox.jobs import SandboxJob
from invaract_dagster.spark.classic.jvm.calls import CONSTRUCTOR, JvmCall
from invaract_dagster.spark.classic.jvm.objects import Jvm, class_name, is_jvm_object, java_class

_CHANGES_FILES = "changes files outside the temporary folder"
_CONNECTS = "opens a connection"
_STARTS_PROCESS = "starts a process"
_HAS_NO_STAND_IN = "bypasses the sandbox's file systems"
_FILE_CLASS = re.compile(r"java\.io\.File|sun\.nio\.fs\.\w+Path")
_ANY = ".*"
_ANY_BUT_READS = (
    "(?!byteCount|canRead|checksum|content|exists|find|get|is[A-Z]|iterate|line|list|mismatch"
    "|newBufferedReader|newDirectoryStream|newInputStream|notExists|openInput|probe|read|size"
    "|stat2|to[A-Z]|walk).*"
)


class _Effect(NamedTuple):
    description: str
    classes: str
    """A pattern for the classes' full names."""
    static_methods: str = _ANY
    """A pattern for the static methods, and for `new`."""
    instance_methods: str = ""
    """The methods of an instance, by name, since only those calls are looked at."""


_EFFECTS = [
    _Effect(
        _CHANGES_FILES,
        r"java\.io\.File",
        "createTempFile",
        """createNewFile delete deleteOnExit mkdir mkdirs renameTo setExecutable setLastModified
        setReadable setReadOnly setWritable""",
    ),
    _Effect(
        _CHANGES_FILES,
        r"java\.io\.(FileOutputStream|FileWriter|PrintStream|PrintWriter|RandomAccessFile)"
        r"|org\.apache\.commons\.io\.output\.\w*FileWriter\w*",
        CONSTRUCTOR,
    ),
    _Effect(
        _CHANGES_FILES,
        r"java\.nio\.(file\.Files|channels\.\w*FileChannel)|org\.apache\.hadoop\.fs\.FileUtil"
        r"|org\.apache\.commons\.io\.(FileUtils|file\.PathUtils)|.*\.io\.(More)?Files",
        _ANY_BUT_READS,
    ),
    _Effect(_CHANGES_FILES, r"org\.apache\.spark\.(network\.)?util\.\w*Utils", "deleteRecursively"),
    _Effect(
        _HAS_NO_STAND_IN,
        r"org\.apache\.hadoop\.fs\.(AbstractFileSystem|FileContext.*|FsShell|Trash\w*)",
        _ANY,
        """checkpoint copy create createSymlink delete deleteOnExit expunge expungeImmediately mkdir
        moveToTrash open rename run setOwner setPermission truncate""",
    ),
    _Effect(
        _CONNECTS,
        r"java\.net\.(\w*Socket|http\..*)|java\.nio\.channels\.\w*(Socket|Datagram)Channel"
        r"|javax\.naming\.(\w+\.)?Initial\w+",
    ),
    _Effect(_CONNECTS, r"java\.net\.URL", "", "getContent openConnection openStream"),
    _Effect(_CONNECTS, r"org\.apache\.commons\.io\.FileUtils", "copyURLToFile"),
    _Effect(
        _CONNECTS,
        _ANY,
        "getConnection",
        "connect createSocket createStatement getConnection prepareCall prepareStatement",
    ),
    _Effect(_CONNECTS, r".*Statement\w*", "", "execute executeBatch executeQuery executeUpdate"),
    _Effect(
        _CONNECTS,
        r"(com\.(amazonaws|azure|datastax|google\.cloud|jcraft|microsoft\.azure|mongodb)"
        r"|net\.snowflake|okhttp3|redis\.clients|software\.amazon"
        r"|org\.apache\.(commons\.net|hadoop\.(hbase|hive\.metastore)|hc|http|kafka))\..*"
        r"|org\.apache\.hadoop\.hdfs\.DFSClient",
    ),
    _Effect(_STARTS_PROCESS, r"java\.lang\.ProcessBuilder", "startPipeline", "start"),
    _Effect(_STARTS_PROCESS, r"java\.lang\.Runtime", "", "exec"),
    _Effect(_STARTS_PROCESS, r"org\.apache\.spark\..*RDD", "", "pipe"),
    _Effect(_STARTS_PROCESS, r"org\.apache\.hadoop\.util\.Shell.*", "execCommand|new"),
    _Effect(_STARTS_PROCESS, r"scala\.sys\.process\..*|org\.apache\.spark\.launcher\..*"),
]
_INSTANCE_METHODS = frozenset(" ".join(effect.instance_methods for effect in _EFFECTS).split())


@cache
def static_effect(full_class: str, method: str) -> str | None:
    """Return what a static method or a constructor may do outside the sandbox, if anything."""
    for effect in reversed(_EFFECTS):
        if re.fullmatch(effect.classes, full_class) and re.fullmatch(effect.static_methods, method):
            return effect.description
    return None


def may_have_outside_effect(call: JvmCall) -> bool:
    """Return whether the call needs a closer look, without asking the JVM."""
    if call.static_class:
        return static_effect(call.static_class, call.method) is not None
    return call.method in _INSTANCE_METHODS


def is_client(full_class: str) -> bool:
    """Return whether every use of the class may reach a server."""
    return static_effect(full_class, CONSTRUCTOR) == _CONNECTS


def refuse_outside_effect(job: SandboxJob, call: JvmCall, rules: Rules | None) -> None:
    """Stop the job if the call would change a real file, connect, or start a process.

    In a confined process its `rules` decide, as they do for what the job's Python does.
    """
    if not (effect := _effect_of(call)):
        return
    if effect == _CONNECTS and call.full_class == "java.net.URL" and _is_local(call.receiver):
        return
    name = f"{call.full_class}.{call.method}"
    if rules and effect != _HAS_NO_STAND_IN:
        StopLog(rules.folder).enforce(_stop_by_rules(effect, name, call, rules))
    elif effect != _CHANGES_FILES or not all(
        _may_change(file, call) for file in _changed_files(call)
    ):
        job.stop(f"the job calls {name}, which {effect}")


def _stop_by_rules(effect: str, name: str, call: JvmCall, rules: Rules) -> Stop | None:
    if effect == _CHANGES_FILES:
        stops = (rules.stop_for_path("write", str(file)) for file in _changed_files(call))
        return next((replace(stop, is_incidental=False) for stop in stops if stop), None)
    if not rules.is_kernel_enforced:
        return Stop("call", name)
    # The kernel would stop it too, but a name that the JVM cannot look up would go unreported.
    return Stop("use client", name) if effect == _CONNECTS and not rules.allowed_ports else None


def _effect_of(call: JvmCall) -> str | None:
    if call.static_class:
        return static_effect(call.static_class, call.method)
    for effect in _EFFECTS:
        is_listed = call.method in effect.instance_methods.split()
        if is_listed and re.fullmatch(effect.classes, call.full_class):
            return effect.description
    return None


def _is_local(url: Jvm) -> bool:
    return bool(re.match(r"(jar:)?file:/(?!/[^/])", url.toString()))


def _changed_files(call: JvmCall) -> Iterator[Path]:
    beside, values = SparkContext._gateway, [call.receiver, *call.arguments]
    if call.method.startswith("copy"):
        # Its source comes first, and is only read.
        values = call.arguments[1:]
    elif call.method == CONSTRUCTOR:
        values = call.arguments[:1]
    takes_names = call.method == CONSTRUCTOR or call.method in ("chmod", "setOwner", "symLink")
    for value in values:
        is_file = is_jvm_object(value) and _FILE_CLASS.fullmatch(class_name(value))
        if is_file or (takes_names and isinstance(value, str)):
            # The JVM's working folder need not be Python's.
            text = java_class("java.util.Objects", beside).toString(value)
            yield Path(java_class("java.io.File", beside)(text).getAbsolutePath())


def _may_change(file: Path, call: JvmCall) -> bool:
    folder, real = Path(tempfile.gettempdir()).resolve(), file.resolve()
    return folder in real.parents or (real == folder and call.method.startswith(("create", "mk")))
