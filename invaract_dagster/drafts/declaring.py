"""One observed dataset, declared as far as a contract can say it."""

from collections.abc import Sequence

from invaract_dagster.contract import CsvOptions, Dataset, Field, Schema
from invaract_dagster.contract.locations import (
    canonical_location,
    is_pattern,
    partition_columns_in,
    without_partition_folders,
)
from invaract_dagster.contract.types import CONTAINERS
from invaract_dagster.contract.validation.csv_options import csv_problems
from invaract_dagster.documents import Node
from invaract_dagster.drafts.claims import Claim, Facts
from invaract_dagster.drafts.places import Place, path_location
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.observed import ObservedDataset, ObservedWrite


def claim_on(
    place: Place,
    seen: ObservedDataset,
    write: ObservedWrite,
    root: str | None,
    notes: list[str],
    origin: str = "",
) -> Claim:
    has_own_folder = seen.table and seen.paths and not seen.is_metadata_table
    fields = _fields(place.location, seen, write, notes)
    csv, unsayable = _csv(seen.csv)
    notes += (
        f"{place.location} has no {key}: a contract cannot hold its value." for key in unsayable
    )
    dataset = Dataset.model_validate(
        {"name": "dataset", "location": place.location, "format": seen.format, "csv": csv}
        | ({"schema": Schema(fields=fields)} if fields else {})
    )
    fixed = (name for path in seen.paths for name in partition_columns_in(path))
    facts = Facts(
        stored_at=path_location(seen.paths[0], root) if has_own_folder else None,
        gathers=(place.gathers,) if place.gathers else (),
        fixed_columns=tuple(dict.fromkeys(fixed)),
        varies=(*unsayable, *(["schema"] if seen.columns is not None and not fields else [])),
        case_sensitive=write.case_sensitive,
    )
    return Claim(dataset, facts, origin)


def output_claim(location: str, write: ObservedWrite, root: str | None, notes: list[str]) -> Claim:
    if not write.lands_rows:
        notes.append(f"The job runs a {write.summary}, which takes `saveMode: overwrite`.")
        stored = ObservedDataset(paths=write.target.paths, table=write.target.table)
        claim = claim_on(Place(location), stored, write, root, [])
    else:
        claim = claim_on(Place(location), write.target, write, root, notes)
    folder_keys = _folder_keys(write.target)
    keys = (*folder_keys, *(write.partition_keys or ())) if write.lands_rows else ()
    fields = _with_keys(claim.dataset.fields, keys, write.case_sensitive)
    declared: dict[str, object] = {
        "name": "output",
        "save_mode": write.save_mode if write.lands_rows else "overwrite",
    }
    varies = claim.facts.varies
    # The next run finds the output there, unless each run has a location of its own.
    is_first = write.save_mode in ("error", "ignore") or write.target_exists is False
    creates = is_first and write.lands_rows and not (is_pattern(location) or folder_keys)
    if creates:
        declared["save_mode"] = None
    if fields:
        mode = write.partition_overwrite_mode if write.partition_keys else None
        if creates and mode == "static":
            mode = None
        declared |= {"schema_": Schema(fields=fields), "partition_overwrite_mode": mode}
    elif keys and claim.dataset.fields:
        notes.append(
            f"{location} is partitioned by {quoted_list(keys)}. That is not declared, as each "
            "key must be a written column of its own, with one more column left to store."
        )
    if not fields and (keys or (write.partition_keys == () and not claim.dataset.fields)):
        varies += ("partitioning",)
    drops_partitions = not write.lands_rows and write.row_change is not None
    is_selective = write.is_selective_overwrite or drops_partitions
    if is_selective:
        declared["partition_overwrite_mode"] = "dynamic"
    facts = {
        "operation": write.operation,
        "varies": varies,
        "created_in_mode": write.save_mode if creates else None,
        "adds_no_rows": write.adds_no_rows,
        "is_selective_overwrite": is_selective,
    }
    return Claim(claim.dataset.model_copy(update=declared), claim.facts.model_copy(update=facts))


def _fields(
    location: str, seen: ObservedDataset, write: ObservedWrite, notes: list[str]
) -> tuple[Field, ...]:
    if not seen.columns:
        notes.append(f"{location} has no schema, as the job states none.")
        return ()
    names = {it.name if write.case_sensitive else it.name.lower() for it in seen.columns}
    if len(names) < len(seen.columns) or not all(map(str.strip, names)):
        notes.append(f"{location} has no schema, as a column's name is blank or repeated.")
        return ()
    return tuple(
        Field(name=it.name, type=str(it.type), required=True, nullable=it.nullable)
        for it in seen.columns
    )


def _csv(options: CsvOptions | None) -> tuple[dict[str, object] | None, list[str]]:
    """The options that a contract accepts, and the keys of the rest, such as an empty quote."""
    given = options.model_dump(by_alias=True, exclude_none=True) if options else {}
    refused = [
        key
        for key, value in given.items()
        if any(problem.is_error for problem in csv_problems(Node({"csv": {key: value}})))
    ]
    accepted = {key: value for key, value in given.items() if key not in refused}
    return accepted or None, [f"csv.{key}" for key in refused]


def _folder_keys(target: ObservedDataset) -> tuple[str, ...]:
    """Return the keys of the partition folder that is written into, if it is one."""
    path = canonical_location(target.paths[0]) if target.paths and not target.table else ""
    return partition_columns_in(path.removeprefix(without_partition_folders(path)))


def _with_keys(
    fields: Sequence[Field], keys: Sequence[str], case_sensitive: bool
) -> tuple[Field, ...] | None:
    """The fields with the partition keys marked; None if there are none, or they cannot be."""
    fold = str if case_sensitive else str.lower
    simple = {fold(it.name) for it in fields if it.data_type.name not in CONTAINERS}
    positions = {fold(key): at for at, key in enumerate(keys, 1) if fold(key) in simple}
    if not 0 < len(positions) == len(keys) < len(fields):
        return None
    return tuple(
        field.model_copy(
            update={"partitioned": True, "partition_key_position": at if len(keys) > 1 else None}
        )
        if (at := positions.get(fold(field.name)))
        else field
        for field in fields
    )
