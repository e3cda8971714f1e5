"""Files that a job puts under a table's name with LOCATION, once it has written them to scratch."""

from invaract_dagster.guard.scratch import ScratchPad
from invaract_dagster.verify.observed import (
    ColumnLineage,
    ObservedDataset,
    ObservedWrite,
    SourceColumn,
)
from invaract_dagster.verify.shape import PlanShape


def with_known_origin(write: ObservedWrite, scratch: ScratchPad) -> ObservedWrite:
    """Return a registration of scratch folders as a copy of them, and any other write as it is."""
    if not (write.has_no_query and write.target.given_folders):
        return write
    folders = ObservedDataset(paths=write.target.given_folders)
    contents = scratch.behind(folders)
    if not (contents and contents.writes and (written := contents.writes[-1].target.columns)):
        return write
    names = {column.name.lower() for column in written}
    keys = set(map(str.lower, write.partition_keys or ())) - names
    fixed = tuple(it for it in write.target.columns or () if it.name.lower() in keys)
    copied = (
        ColumnLineage(name=it.name, sources=(SourceColumn(read=0, path=(it.name,)),))
        for it in written
    )
    return write.model_copy(
        update={
            "has_no_query": False,
            "target": write.target.model_copy(update={"columns": (*written, *fixed)}),
            "reads": (folders.model_copy(update={"columns": written}),),
            "lineage": (*copied, *(ColumnLineage(name=it.name) for it in fixed)),
            "opaque_sources": (),
            "untraced": None,
            "shape": PlanShape(),
        }
    )
