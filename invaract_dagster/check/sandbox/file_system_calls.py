"""Sends what a job asks of any Hadoop `FileSystem` to the sandbox's one for the same store."""

from __future__ import annotations

import shutil
from functools import partial
from pathlib import Path
from typing import cast

from invaract_dagster.check.sandbox.file_systems import FILE_SYSTEM, StandInFileSystems
from invaract_dagster.spark.classic.jvm.calls import JvmCall, own_calls
from invaract_dagster.spark.classic.jvm.objects import Jvm, java_class

_UPLOADS = ("copyFromLocalFile", "moveFromLocalFile")
_DOWNLOADS = ("copyToLocalFile", "moveToLocalFile")
_LOCAL_GETTERS = ("getLocal", "newInstanceLocal")
_UNWRAPPERS = ("getRaw", "getRawFileSystem")
_IGNORED = ("close", "closeAll", "closeAllForUGI", "initialize", "setConf")
# Spark asks Hadoop for the local file system when it makes an RDD of any store's files.
_RDD_READS = (
    "binaryRecords",
    "hadoopFile",
    "hadoopRDD",
    "newAPIHadoopFile",
    "newAPIHadoopRDD",
    "objectFile",
    "sequenceFile",
    "textFile",
)
_DATA_METHODS = """access append appendFile completeLocalOutput concat create createBulkDelete
createFile createMultipartUploader createNewFile createNonRecursive createSnapshot createSymlink
delete deleteOnExit deleteSnapshot exists getContentSummary getFileBlockLocations getFileChecksum
getFileLinkStatus getFileStatus getLength globStatus isDirectory isFile listFiles listLocatedStatus
listStatus listStatusIterator mkdirs modifyAclEntries open openFile removeAcl removeAclEntries
removeDefaultAcl removeXAttr rename renameSnapshot setAcl setOwner setPermission setReplication
setTimes setWorkingDirectory setXAttr truncate"""
FILE_SYSTEM_METHODS = frozenset(
    (
        *_UPLOADS,
        *_DOWNLOADS,
        *_LOCAL_GETTERS,
        *_UNWRAPPERS,
        *_IGNORED,
        *_DATA_METHODS.split(),
        *_RDD_READS,
    )
)


def redirect(call: JvmCall, files: StandInFileSystems) -> None:
    """Put a stand-in in the place of each file system that the call is made on, or is given."""
    call.arguments = [
        files.view_of(value) if files.is_file_system(value) else value for value in call.arguments
    ]
    if call.method not in FILE_SYSTEM_METHODS:
        return
    if call.method in _RDD_READS:
        call.answer = partial(_make_rdd, call, files)
    elif call.method in _LOCAL_GETTERS and call.static_class.endswith("FileSystem"):
        call.answer = lambda: files.local_view
    elif call.method in _IGNORED:
        if call.static_class == FILE_SYSTEM or files.is_file_system(call.receiver):
            call.answer = lambda: None
    elif files.is_file_system(call.receiver):
        view = files.view_of(call.receiver)
        if call.method in _UNWRAPPERS:
            call.answer = lambda: view
        elif call.method in (*_UPLOADS, *_DOWNLOADS):
            _copy(call, view, files)
            call.answer = lambda: None
        else:
            call.target = getattr(view, call.method)


def _make_rdd(call: JvmCall, files: StandInFileSystems) -> Jvm:
    with own_calls(), files.local_view_wrapped():
        return cast(Jvm, call.target)(*call.arguments)


def _copy(call: JvmCall, view: Jvm, files: StandInFileSystems) -> None:
    """Copy to or from the local stand-in, which Hadoop's own methods cannot use."""
    source, target = (path for path in call.arguments if not isinstance(path, bool))
    deletes_source = call.method.startswith("move") or call.arguments[0] is True
    origin, destination = view, files.local_view
    if call.method in _UPLOADS:
        origin, destination = destination, origin
        # The job's Python code may have just written the file, and so not in the sandbox.
        path = origin.makeQualified(source)
        real, stand_in = Path(path.toUri().getPath()), files.local_path(path.toString())
        if real.exists() and not stand_in.exists():
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if real.is_dir() else shutil.copyfile)(real, stand_in)
    java_class("org.apache.hadoop.fs.FileUtil", view).copy(
        origin, source, destination, target, deletes_source, view.getConf()
    )
