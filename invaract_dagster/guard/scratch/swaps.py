"""Describes a table that is built in scratch and renamed into place as one overwrite."""

from collections.abc import Sequence
from itertools import chain

from invaract_dagster.guard.changes import Rename
from invaract_dagster.guard.scratch.earlier_writes import Contents, inline_earlier_writes
from invaract_dagster.writes.fingerprints import merged
from invaract_dagster.writes.model import (
    Column,
    ColumnLineage,
    ObservedDataset,
    ObservedWrite,
    PlanShape,
    SchemaDrift,
    SourceColumn,
)
from invaract_dagster.writes.unknowns import UnknownFact


def overwrite_by(rename: Rename, contents: Contents | None) -> ObservedWrite:
    """Return the overwrite of the rename's target with all that its source was filled with."""
    made = [write for write in contents.writes if write.operation != "delete"] if contents else []
    has_unseen_write = contents and any(write.unknown("write") for write in contents.writes)
    if contents is None or not made or contents.may_hold_more or has_unseen_write:
        return _unverifiable_swap(rename)
    columns, keys = _columns(rename.source, made), rename.partition_keys
    whole = ObservedWrite(
        engine=rename.engine,
        target=made[-1].target.model_copy(
            update={
                "table": rename.target.table,
                "paths": rename.target.paths,
                "catalog": made[-1].target.catalog or rename.target.catalog,
                "columns": columns,
            }
        ),
        save_mode="overwrite",
        partition_keys=made[-1].partition_keys if keys is None else keys,
        partition_overwrite_mode="static",
        case_sensitive=made[-1].case_sensitive,
        reads=(ObservedDataset(),),
        lineage=tuple(
            _copied_lineage((column.name,), [write.lineage or () for write in made])
            for column in columns
        ),
        shape=PlanShape(),
        misplaced_columns=tuple(pair for write in made for pair in write.misplaced_columns),
        schema_drift=_left_out_by_all(made),
        renamed_from=rename.source.location,
        fingerprints=merged(write.fingerprints for write in contents.writes),
    )
    return inline_earlier_writes(whole, {0: contents})


def drop_by(rename: Rename) -> ObservedWrite:
    """Return what a rename into scratch does to its source, whose name is then free."""
    source, new_name = rename.source, rename.target.location
    return ObservedWrite(engine=rename.engine, operation="drop", target=source, renamed_to=new_name)


def drop_target_paths(write: ObservedWrite) -> ObservedWrite:
    """Return one side of a rename without its folder."""
    return write.model_copy(update={"target": write.target.model_copy(update={"paths": ()})})


def _left_out_by_all(writes: Sequence[ObservedWrite]) -> SchemaDrift | None:
    """Return the columns to which none of the writes has given a value."""
    by_write = (set(write.schema_drift.left_null if write.schema_drift else ()) for write in writes)
    left_null = tuple(sorted(set.intersection(*by_write)))
    return SchemaDrift(added=(), left_null=left_null) if left_null else None


def _unverifiable_swap(rename: Rename) -> ObservedWrite:
    reason = UnknownFact(
        reason=f"'{rename.source.location}' would become '{rename.target.location}', but this "
        "guard did not see where all of its rows came from",
        remediation="Create and fill the scratch table under the same guard as the rename. "
        "If it is left from an earlier run, drop it first.",
    )
    update = {"renamed_from": rename.source.location}
    return rename.as_write().with_unknown(reason).model_copy(update=update)


def _columns(table: ObservedDataset, writes: Sequence[ObservedWrite]) -> tuple[Column, ...]:
    """Return the table's columns, each of which can be null if any write may leave it null.

    A catalog calls most columns nullable, and only the writes show which are not.
    """
    written = [{each.name.lower(): each for each in write.target.columns or ()} for write in writes]
    columns = []
    for stored in table.columns or writes[-1].target.columns or ():
        found = [by_name.get(stored.name.lower()) for by_name in written]
        types = {match.type.text(nullability=True) if match else None for match in found}
        column = found[0] if found[0] and len(types) == 1 else stored
        nullable = any(match is None or match.nullable for match in found)
        columns.append(column.model_copy(update={"name": stored.name, "nullable": nullable}))
    return tuple(columns)


def _copied_lineage(
    path: tuple[str, ...], written: Sequence[Sequence[ColumnLineage]]
) -> ColumnLineage:
    """Return the lineage of a column, or a struct's field, that is taken from scratch unchanged."""
    found = [column for column in chain(*written) if column.name.lower() == path[-1].lower()]
    members = [column.members for column in found]
    names = dict.fromkeys(member.name for member in chain(*members)) if all(members) else ()
    return ColumnLineage(
        name=path[-1],
        sources=(SourceColumn(read=0, path=path),),
        always_null=bool(found) and all(column.always_null for column in found),
        members=tuple(_copied_lineage((*path, name), members) for name in names),
    )
