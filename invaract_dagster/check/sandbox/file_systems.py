"""Serves every path that Spark opens from a temporary folder, whatever its scheme and bucket.

Hadoop keeps one file system for each scheme and authority, in a cache. The sandbox replaces that
cache with one of views onto local folders, so plans keep the job's own paths. That cache serves
every user and every configuration, and raises for a path with no view. For code that passes it by,
every real file system's class is set to a name that does not exist.
"""

from __future__ import annotations

import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from pyspark import SparkContext

from invaract_dagster.contract.locations import canonical_location
from invaract_dagster.spark.classic.jvm.handles import Handles
from invaract_dagster.spark.classic.jvm.objects import (
    PATH_CLASS,
    Jvm,
    has_class,
    is_jvm_object,
    java_class,
    private_field,
)

FILE_SYSTEM = "org.apache.hadoop.fs.FileSystem"
_NO_SUCH_CLASS = "invaract_dagster.check.sandbox.ThisPathHasNoStandIn"
_URL_START = re.compile(r"""(?<![\w+.:-])([A-Za-z][A-Za-z0-9+.-]+):/(?:/([\w.@:%~+-]*))?""")
_SPARE_PARENTS = r"^.*/\.\.(?=/|$)"
_CLASS_KEY = r"^fs\.(AbstractFileSystem\.)?[^.]+\.impl$"
# Streams use Hadoop's other interface to files, which has no cache, unless they are told not to.
_CHECKPOINT_MANAGERS = [
    f"org.apache.spark.sql.execution.streaming.{package}FileSystemBasedCheckpointFileManager"
    for package in ("checkpointing.", "")
]


class StandInFileSystems:
    """The file systems of a sandbox, which all keep their files below one folder."""

    def __init__(self, context: Jvm, folder: Path) -> None:
        """Take the JVM's SparkContext, and the folder."""
        self._context, self._folder = context, folder
        self._configuration = context.hadoopConfiguration()
        self._views: dict[tuple[str, str], Jvm] = {}
        self._file_system_class = self._class(FILE_SYSTEM)
        order, refusal = _cache_functions(SparkContext._gateway)
        self._cache = java_class("org.apache.commons.collections4.map.LazyMap", context).lazyMap(
            java_class("java.util.TreeMap", context)(order), refusal
        )

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Replace the JVM's file systems until the block ends."""
        with ExitStack() as undo:
            owner = self._file_system_class
            undo.enter_context(hadoop_settings_restored(self._configuration))
            self._disable_real_ones(owner)
            registered = _static_value(owner, "SERVICE_FILE_SYSTEMS")
            undo.callback(registered.putAll, java_class("java.util.HashMap", owner)(registered))
            registered.clear()
            cache = _static_value(owner, "CACHE")
            entries = private_field(cache, "map")
            undo.callback(entries.set, cache, entries.get(cache))
            entries.set(cache, self._cache)
            self._mount("file", "")
            self.mount_all_in(self._configuration.get("fs.defaultFS"))
            yield

    def mount_all_in(self, text: str) -> None:
        """Make a file system for each URL in the text that has none yet."""
        for scheme, authority in _URL_START.findall(text) if ":/" in text else ():
            if (scheme.lower(), authority.lower()) not in self._views:
                self._mount(scheme.lower(), authority)

    @property
    def local_view(self) -> Jvm:
        return self._views["file", ""]

    @contextmanager
    def local_view_wrapped(self) -> Iterator[None]:
        """Serve local paths through a `LocalFileSystem`, for JVM code that casts to that class.

        It is not used throughout, since it keeps a checksum file beside each file.
        """
        view = self.local_view
        key = self._cache_key(view.getUri())
        self._cache.put(key, java_class("org.apache.hadoop.fs.LocalFileSystem", view)(view))
        try:
            yield
        finally:
            self._cache.put(key, view)

    def is_file_system(self, value: object) -> bool:
        return is_jvm_object(value) and bool(self._file_system_class.isInstance(value))

    def view_of(self, file_system: Jvm) -> Jvm:
        """Return the stand-in for the store that a file system serves, be it real or not."""
        uri = file_system.getUri()
        # One that the job constructed has no address, since it is never initialized.
        scheme = uri.getScheme() if uri else file_system.getScheme()
        authority = (uri and uri.getAuthority()) or ""
        if (key := (scheme.lower(), authority.lower())) not in self._views:
            self._mount(scheme.lower(), authority)
        return self._views[key]

    def local_path(self, path: str) -> Path:
        """Return where a qualified path's files really are."""
        uri = java_class(PATH_CLASS, self._context)(path).toUri()
        top = self._top_folder(uri.getScheme(), uri.getAuthority() or "")
        return Path(top, posixpath.normpath(f"/{uri.getPath()}").lstrip("/"))

    def empty(self) -> None:
        """Delete every file, and follow the process to its current working directory."""
        for scheme, authority in self._views:
            shutil.rmtree(top := self._top_folder(scheme, authority), ignore_errors=True)
            top.mkdir(parents=True, exist_ok=True)
        self.local_view.setWorkingDirectory(
            java_class(PATH_CLASS, self._context)(Path.cwd().as_posix())
        )

    def _top_folder(self, scheme: str, authority: str) -> Path:
        # `s3` and `s3a` are one store, and share a folder.
        store = canonical_location(f"{scheme}://{authority.lower()}") or "file"
        return self._folder / quote(f"on {store}", safe="").replace("%", "_")

    def _mount(self, scheme: str, authority: str) -> None:
        self._views[scheme, authority.lower()] = None
        (top := self._top_folder(scheme, authority)).mkdir(parents=True, exist_ok=True)
        uri = java_class("java.net.URI", self._context)(scheme, authority or None, "/", None, None)
        table = uri.getHost() if uri.getPort() != -1 else authority or "default"
        settings = java_class("org.apache.hadoop.conf.Configuration", self._context)(False)
        for key, value in {
            f"fs.viewfs.mounttable.{table}.linkFallback": top.as_uri(),
            # Hadoop keeps a `..` that climbs above the root, and would leave the folder by it.
            f"fs.viewfs.mounttable.{table}.linkRegex.{_SPARE_PARENTS}": top.as_uri(),
            "fs.viewfs.rename.strategy": "SAME_FILESYSTEM_ACROSS_MOUNTPOINT",
            "fs.viewfs.overload.scheme.target.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
            "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
            "fs.file.impl.disable.cache": "true",
            "fs.viewfs.enable.inner.cache": "false",
        }.items():
            settings.set(key, value)
        views = "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"
        (view := java_class(views, self._context)()).initialize(uri, settings)
        self._cache.put(self._cache_key(uri), view)
        self._views[scheme, authority.lower()] = view

    def _cache_key(self, uri: Jvm) -> Jvm:
        constructors = self._class(f"{FILE_SYSTEM}$Cache$Key").getDeclaredConstructors()
        constructor = next(each for each in constructors if each.getParameterCount() == 2)
        constructor.setAccessible(True)
        arguments = java_class("java.util.ArrayList", uri)()
        arguments.add(uri)
        arguments.add(self._configuration)
        return constructor.newInstance(arguments.toArray())

    def _disable_real_ones(self, owner: Jvm) -> None:
        configuration = self._configuration
        # This makes Hadoop list the file systems that jars register with no setting.
        java_class(FILE_SYSTEM, owner).getFileSystemClass("file", None)
        registered = [
            f"fs.{scheme}.impl" for scheme in _static_value(owner, "SERVICE_FILE_SYSTEMS")
        ]
        keys = [*registered, *configuration.getValByRegex(_CLASS_KEY)]
        manager = next(name for name in _CHECKPOINT_MANAGERS if has_class(name, owner))
        settings = {
            **dict.fromkeys(keys, _NO_SUCH_CLASS),
            **dict.fromkeys(configuration.getValByRegex(r"\.impl\.disable\.cache$"), "false"),
            "spark.sql.streaming.checkpointFileManagerClass": manager,
            "spark.sql.streaming.checkpointFileManagerClass.parent": manager,
        }
        for key, value in settings.items():
            configuration.set(key, value)

    def _class(self, name: str) -> Jvm:
        return self._configuration.getClassByName(name)


@contextmanager
def hadoop_settings_restored(configuration: Jvm) -> Iterator[None]:
    before = java_class("org.apache.hadoop.conf.Configuration", configuration)(configuration)
    try:
        yield
    finally:
        for name in ("properties", "overlay"):
            field = private_field(before, name)
            field.set(configuration, field.get(before))


@contextmanager
def checkpoint_folder_restored(context: Jvm) -> Iterator[None]:
    before = context.checkpointDir()
    try:
        yield
    finally:
        getattr(context, "checkpointDir_$eq")(before)


@lru_cache(maxsize=1)
def _cache_functions(gateway: Jvm) -> tuple[Jvm, Jvm]:
    """Return an order of the cache's keys by store alone, and a factory that only raises."""
    handles, key = Handles(gateway), f"{FILE_SYSTEM}$Cache$Key"
    store = handles.joined("://", handles.field(key, "scheme"), handles.field(key, "authority"))
    refusal = handles.throwing_if(handles.is_instance(key), _NO_SUCH_CLASS)
    implement = java_class("java.lang.invoke.MethodHandleProxies", gateway).asInterfaceInstance
    orders = java_class("java.util.Comparator", gateway)
    by_store = orders.comparing(
        implement(handles.class_named("java.util.function.Function"), store)
    )
    factory = handles.class_named("org.apache.commons.collections4.Transformer")
    # A view that is closed removes its key, which is null.
    return orders.nullsFirst(by_store), implement(factory, refusal)


def _static_value(owner: Jvm, name: str) -> Jvm:
    field = owner.getDeclaredField(name)
    field.setAccessible(True)
    return field.get(None)
