"""Names a dataset as OpenLineage's naming conventions do, so that other tools mean the same one."""

import re
from collections.abc import Sequence
from posixpath import dirname
from typing import NamedTuple

from invaract_dagster.contract import locations
from invaract_dagster.contract.credentials import JDBC_PREFIX
from invaract_dagster.writes.model import ObservedDataset

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):(?://([^/]*))?(/.*)?", re.DOTALL)
_OBJECT_STORES = {"s3": "s3", "gs": "gs", "abfs": "abfss", "wasb": "wasbs"}
_JDBC = re.compile(
    r"(?:jtds:)?(?P<driver>\w+)(?::\w+)*:(?:@?//|@)(?P<hosts>[^/;]*)/?(?P<database>[^;]*)"
    r"(?:;\w+=(?P<property>.*))?"
)
_HOST = re.compile(r"(\[.*?\]|[^:]*)(?::(\d+))?(?::(.*))?")
_JDBC_SCHEMES = {"postgresql": "postgres"}
_DEFAULT_PORTS = {
    "db2": "50000",
    "mysql": "3306",
    "oracle": "1521",
    "postgres": "5432",
    "teradata": "1025",
    "trino": "443",
}


class DatasetName(NamedTuple):
    namespace: str
    name: str


def names_of(dataset: ObservedDataset) -> list[DatasetName]:
    """Return the name of each place that a dataset covers. A table is named by its folder."""
    if dataset.format == "kafka":
        topics = dataset.table[-1].split(",") if dataset.table else ()
        namespace = f"kafka://{dataset.broker}" if dataset.broker else "kafka"
        return [DatasetName(namespace, topic.strip()) for topic in topics]
    if dataset.table and (dataset.is_metadata_table or not dataset.paths):
        return [_table_name(dataset, dataset.table)]
    paths = dataset.paths[:1] if dataset.table else dataset.paths
    if len(paths) > 1:
        paths = tuple(dirname(path) if locations.is_file_name(path) else path for path in paths)
    return list(dict.fromkeys(map(_location_name, paths)))


def symlink_of(dataset: ObservedDataset) -> DatasetName | None:
    """Return the name that the catalog has for a table which is named by its folder."""
    if not dataset.table or dataset.format == "kafka":
        return None
    name = _table_name(dataset, dataset.table)
    return None if name in names_of(dataset) else name


def _location_name(location: str) -> DatasetName:
    if locations.is_jdbc(location):
        address, _, table = location.rpartition("/")
        return _jdbc_name(address, table)
    path = locations.whole_dataset(location)
    if not (url := _URL.fullmatch(path)):
        return DatasetName("file", path)
    scheme, host, name = url[1], url[2], url[3] or "/"
    if scheme in _OBJECT_STORES:
        return DatasetName(f"{_OBJECT_STORES[scheme]}://{host}", name[1:] or "/")
    return DatasetName(f"{scheme}://{host}" if host else scheme, name)


def _jdbc_name(url: str, table: str) -> DatasetName:
    address = JDBC_PREFIX.sub("", locations.jdbc_address(url), count=1)
    table = re.sub(r'["`\[\]]', "", table)
    if not (parts := _JDBC.fullmatch(address)):
        return DatasetName(address, table)
    scheme = _JDBC_SCHEMES.get(driver := parts["driver"].lower(), driver)
    hosts, database = [], parts["database"].strip("/:") or parts["property"]
    for host, port, oracle_sid in (_HOST.findall(entry)[0] for entry in parts["hosts"].split(",")):
        hosts.append(":".join(filter(None, [host.lower(), port or _DEFAULT_PORTS.get(scheme)])))
        database = database or oracle_sid
    namespace = f"{scheme}://{','.join(hosts)}"
    if scheme == "snowflake":
        namespace = namespace.partition(".snowflakecomputing.com")[0]
    names_database = table.count(".") >= (1 if scheme in ("mysql", "mariadb", "teradata") else 2)
    return DatasetName(
        namespace, table if names_database or not database else f"{database}.{table}"
    )


def _table_name(dataset: ObservedDataset, table: Sequence[str]) -> DatasetName:
    if dataset.format == "bigquery" or not dataset.catalog:
        return DatasetName(dataset.format or "table", ".".join(table))
    catalog, *parts = table
    name = ".".join(parts)
    if address := dataset.catalog.location:
        if locations.is_jdbc(address):
            return _jdbc_name(address, name)
        return DatasetName(re.sub("^thrift:", "hive:", address.split(",")[0].rstrip("/")), name)
    technology = next(iter(dataset.catalog.technologies), "table")
    return DatasetName(_warehouse(dataset.paths, parts) or f"{technology}://{catalog}", name)


def _warehouse(paths: Sequence[str], table: Sequence[str]) -> str | None:
    """Return the folder that stands for a catalog with no address: the one above its databases."""
    *databases, name = (part.lower() for part in table)
    layouts = [f"/{'/'.join(databases)}{suffix}/{name}" for suffix in (".db", "")]
    if databases == ["default"]:
        layouts.append(f"/{name}")
    for path in map(locations.canonical_location, paths[:1]):
        for layout in layouts:
            if path.lower().endswith(layout):
                namespace, folder = _location_name(path[: -len(layout)])
                separator = "" if "://" in namespace else ":"
                return f"{namespace}{separator}/{folder.lstrip('/')}".rstrip("/")
    return None
