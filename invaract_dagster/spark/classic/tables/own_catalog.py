"""Gives backups the tables and the files of a classic session."""

from functools import partial

from invaract_dagster.contract.names import Name, quoted
from invaract_dagster.spark.backups.catalog import OwnCatalog, RemovalClauses
from invaract_dagster.spark.classic.jvm import calls, objects, scala
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.tables.partitions import named_partitions
from invaract_dagster.spark.described import string

_BETWEEN_VALUES = "\x1f"


def own_catalog(session: Session, command: Jvm) -> OwnCatalog:
    """Return the session's catalog, for the backup of what this command removes.

    A `saveAsTable` that is verified before Spark has planned it has no command.
    """
    own = _OwnAccess(session)
    return OwnCatalog(own.rows, own.exists, own.folder_exists, partial(_clauses, command), own)


def _clauses(command: Jvm) -> RemovalClauses:
    def clause(spec: Jvm) -> str:
        return ", ".join(item(pair._1(), pair._2()) for pair in scala.items(spec.toList()))

    def item(key: str, value: str | None) -> str:
        return f"{quoted([key])} = {'NULL' if value is None else string(value)}"

    with calls.own_calls():
        if command is None or objects.simple_name(command) == "SaveAsV1TableCommand":
            return RemovalClauses(recreates_table=True)
        purges = objects.has_method(command, "purge") and command.purge()
        return RemovalClauses(purges, list(map(clause, named_partitions(command))))


class _OwnAccess:
    """Runs statements and moves files in a session, unseen by the guard."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._own_calls = partial(calls.own_statements, session.jvm._gateway_client)

    def rows(self, statement: str) -> list[tuple[str, ...]]:
        with self._own_calls():
            rows = self._session.jvm.sql(statement).collectAsList()
            texts = [rows.get(at).mkString(_BETWEEN_VALUES) for at in range(rows.size())]
        return [tuple(each.split(_BETWEEN_VALUES)) for each in texts]

    def exists(self, table: Name) -> bool:
        with self._own_calls():
            return bool(self._session.jvm.catalog().tableExists(quoted(table)))

    def folder_exists(self, folder: str) -> bool | None:
        with self._own_calls():
            files, path = self._locate(folder)
            return bool(files.exists(path))

    def move_contents(self, source: str, target: str) -> None:
        with self._own_calls():
            (files, old), (_, new) = self._locate(source), self._locate(target)
            files.mkdirs(new)
            for each in self._entries(files, old):
                if not files.rename(
                    each, objects.java_class(objects.PATH_CLASS, files)(new, each.getName())
                ):
                    raise OSError(f"could not move the files of {source}")

    def delete(self, folder: str, *, keep_folder: bool = False) -> None:
        with self._own_calls():
            files, path = self._locate(folder)
            for each in self._entries(files, path) if keep_folder else [path]:
                files.delete(each, True)

    def _entries(self, files: Jvm, folder: Jvm) -> list[Jvm]:
        statuses = files.listStatus(folder) if files.exists(folder) else []
        return [status.getPath() for status in statuses]

    def _locate(self, folder: str) -> tuple[Jvm, Jvm]:
        path = objects.java_class(objects.PATH_CLASS, self._session.jvm)(folder)
        return path.getFileSystem(self._session.state.newHadoopConf()), path
