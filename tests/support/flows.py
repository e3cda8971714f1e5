"""Chains of contracts with their recorded writes, in a few words each."""

from datetime import datetime, timedelta, timezone

from invaract_dagster.contract import parse_contract
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.writes.model import (
    Column,
    ColumnLineage,
    Engine,
    ObservedDataset,
    ObservedWrite,
    SourceColumn,
)


def field(name, *tags, type="string", waives=None, **keys):
    waivers = [{"tag": waives, "reason": "A salted hash."}] if waives else []
    tagging = {"sensitivityTags": list(tags), "sensitivityWaivers": waivers}
    return {"name": name, "type": type, **tagging, **keys}


def dataset(location, *fields, type="DATA_ASSET"):
    listed = [field(each) if isinstance(each, str) else each for each in fields]
    name = location.rpartition("/")[2]
    return {"name": name, "location": location, "type": type, "schema": {"fields": listed}}


def document(id, output, *inputs, version="1.0.0"):
    return {"id": id, "version": version, "inputs": list(inputs), "outputs": [output]}


def contract(id, output, *inputs, **keys):
    return parse_contract(document(id, output, *inputs, **keys))


def seen(place, table=None, format=None, **types):
    """A dataset as a job sees it. A relative place lies under /lake."""
    if isinstance(place, ObservedDataset):
        return place
    columns = tuple(Column(name=name, type=type) for name, type in types.items())
    paths = (place if place.startswith("/") else f"/lake/{place}",) if place else ()
    return ObservedDataset(paths=paths, table=table, format=format, columns=columns or None)


def source(text):
    """`1:a.b` is member b of column a of the second read."""
    read, _, path = text.rpartition(":")
    return SourceColumn(read=int(read or 0), path=tuple(path.split(".")))


def traced(name, sources):
    """`?a` only might reach the column, `!` is an opaque source, and a dict gives members."""
    if isinstance(sources, dict):
        whole = traced(name, " ".join(sources.values()))
        return whole.model_copy(update={"members": tuple(traced(*it) for it in sources.items())})
    words = sources.split()
    return ColumnLineage(
        name=name,
        sources=tuple(source(word) for word in words if word[0] not in "?!"),
        possible_sources=tuple(source(word[1:]) for word in words if word[0] == "?"),
        opaque_sources=("an RDD",) if "!" in words else (),
    )


def record(id, target, reads, columns, *, days=0, blocked=False, version="1.0.0", **facts):
    write = {
        "engine": Engine(name="test"),
        "observed_at": datetime.now(timezone.utc) - timedelta(days=days),
        "target": seen(target, **dict.fromkeys(columns, "string")),
        "reads": tuple(map(seen, reads)),
        "lineage": tuple(traced(*each) for each in columns.items()),
        **facts,
    }
    return RecordedWrite(
        contract_id=id,
        contract_version=version,
        output=write["target"].location.rpartition("/")[2],
        blocked=blocked,
        write=ObservedWrite(**write),
    )
