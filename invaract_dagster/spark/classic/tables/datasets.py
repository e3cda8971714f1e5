"""Converts each of Spark's descriptions of a table or a folder to an `ObservedDataset`."""

from collections.abc import Iterable, Mapping

from invaract_dagster.contract.names import Name
from invaract_dagster.spark import iceberg, places
from invaract_dagster.spark.classic.jvm import objects, scala
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.session_facts import format_name
from invaract_dagster.spark.stand_in_sources import source_in_production
from invaract_dagster.writes.model import ObservedDataset


def catalog_table(session: Session, table: Jvm) -> ObservedDataset:
    """Describe a table of the session catalog, whether it exists or is about to be created."""
    identifier, storage = table.identifier(), table.storage()
    provider = scala.optional(table.provider()) or "hive"
    options = scala.options_of(storage.properties())
    if (location := scala.optional(storage.locationUri())) is not None:
        options["path"] = scala.path_text(location)
    elif "path" not in options:
        options["path"] = scala.path_text(session.catalog.defaultTablePath(identifier))
    if format_name(provider) == "hive":
        options["outputformat"] = scala.optional(storage.outputFormat()) or ""
        options["serde"] = scala.optional(storage.serde()) or ""
    dataset = places.from_options(session, provider, options)
    dataset = dataset or ObservedDataset(format=format_name(provider))
    return places.named(session, session.table_name(identifier), dataset)


def new_catalog_table(session: Session, table: Jvm) -> ObservedDataset:
    """Describe a table that the statement creates, noting any folder that the job chose for it."""
    dataset = catalog_table(session, table)
    return places.in_given_folder(dataset) if table.storage().locationUri().isDefined() else dataset


def default_path(session: Session, name: Name) -> str:
    """Return where the session catalog keeps a managed table of this full name."""
    return scala.path_text(session.catalog.defaultTablePath(session.identifier(name)))


def v1_relation(session: Session, relation: Jvm, table: Jvm | None) -> ObservedDataset | None:
    """Describe what a `LogicalRelation` scans, or return None if the source does not say."""
    if table is not None:
        return catalog_table(session, table)
    kind = objects.simple_name(relation)
    # Delta's is a subclass with no name.
    if kind == "HadoopFsRelation" or objects.has_method(relation, "fileFormat"):
        paths = scala.texts(relation.location().rootPaths())
        options = scala.options_of(relation.options())
        provider = provider_name(relation.fileFormat())
        real_provider, real_options = source_in_production(provider, options)
        if real_provider != provider:
            # The folder is the stand-in's, and the source that it stands for has none.
            own = {key: value for key, value in real_options.items() if key != "path"}
            return places.from_options(session, real_provider, own)
        return places.files(paths, provider, options)
    if kind.endswith("DeltaCDFRelation"):
        folder = relation.snapshotWithSchemaMode().snapshot().deltaLog().dataPath()
        return places.files((folder.toString(),), "delta", {})
    if kind == "JDBCRelation":
        return places.jdbc_table(jdbc_options(relation))
    return _library_files(session, relation)


def provider_name(source: Jvm) -> str:
    """Return the name by which a job asks for a file format or a data source."""
    name = format_name(objects.class_name(source))
    is_unknown = "." in name and objects.has_method(source, "shortName")
    return source.shortName() if is_unknown else name


def jdbc_options(source: Jvm) -> dict[str, str]:
    """Return the options of a `JDBCRelation` or a `JDBCTable`."""
    return scala.options_of(source.jdbcOptions().parameters())


def _library_files(session: Session, relation: Jvm) -> ObservedDataset | None:
    """Describe the files of a third-party relation, by looking for its path in the usual fields."""
    options = library_options(relation)
    path = options.get("path") or _field_value(relation, "path", "location", "filePath")
    if not isinstance(path, str):
        return None
    dataset = places.files((session.qualified_path(path),), objects.class_name(relation), options)
    return _without_class_as_format(dataset)


def _without_class_as_format(dataset: ObservedDataset) -> ObservedDataset:
    """Leave the format unknown if it is only the name of a class, which no contract could state."""
    is_short = "." not in (dataset.format or "")
    return dataset if is_short else dataset.model_copy(update={"format": None})


def library_options(relation: Jvm) -> dict[str, str]:
    options = _field_value(relation, "parameters", "options")
    is_map = objects.is_jvm_object(options) and objects.has_method(options, "mkString")
    return scala.options_of(options) if is_map else {}


def library_has_own_schema(relation: Jvm) -> bool:
    return _field_value(relation, "userSchema", "userSpecifiedSchema") is not None


def _field_value(relation: Jvm, *names: str) -> Jvm | None:
    """Return the first of these fields that a relation has, unwrapped from any `Option`."""
    try:
        value = objects.private_value(relation, *names)
    except LookupError:
        return None
    is_option = objects.is_jvm_object(value) and objects.class_name(value) in (
        "scala.Some",
        "scala.None$",
    )
    return scala.optional(value) if is_option else value


def v2_relation(session: Session, relation: Jvm, options: Jvm) -> ObservedDataset | None:
    """Describe a `DataSourceV2Relation`, or a `StreamingRelationV2`."""
    table = relation.table()
    if objects.simple_name(table) == "RowLevelOperationTable":
        table = table.table()
    catalog, identifier = scala.optional(relation.catalog()), scala.optional(relation.identifier())
    storage = v2_storage(session, table, scala.java_options(options))
    if catalog is None or identifier is None or objects.simple_name(identifier) == "PathIdentifier":
        return storage
    return _v2_named(session, table, v2_name(catalog, identifier), storage)


def _v2_named(
    session: Session, table: Jvm, name: tuple[str, ...], storage: ObservedDataset | None
) -> ObservedDataset:
    if storage and storage.format == "iceberg" and iceberg.ROW_SELECTOR.fullmatch(name[-1]):
        is_own_name = _iceberg_table(table).name().endswith(".".join(name[1:]))
        name = name if is_own_name else name[:-1]
    return places.named(session, name, storage or ObservedDataset())


def _iceberg_table(table: Jvm) -> Jvm:
    return objects.private_value(table, "icebergTable", "table")


def _iceberg_storage(session: Session, table: Jvm, options: Mapping[str, str]) -> ObservedDataset:
    is_changelog = objects.simple_name(table) == "SparkChangelogTable"
    stored = _iceberg_table(table) if is_changelog else table.table()
    dataset = places.files((session.qualified_path(stored.location()),), "iceberg", {})
    if is_changelog:
        return dataset
    # Only a metadata table has another table behind it.
    if objects.has_method(stored, "table"):
        if suffix := stored.name().partition("#")[2]:
            return iceberg.metadata_table_at(dataset, suffix)
        return dataset.model_copy(update={"is_metadata_table": True})
    branch = table.branch() or options.get("branch")
    # Iceberg ignores the session's branch for a table that has not opted in.
    if not branch and str(stored.properties().get("write.wap.enabled")).lower() == "true":
        branch = session.facts.settings.get("spark.wap.branch")
    return iceberg.on_branch(dataset, branch)


def v2_name(catalog: Jvm, identifier: Jvm) -> tuple[str, ...]:
    return (catalog.name(), *identifier.namespace(), identifier.name())


def v2_storage(session: Session, table: Jvm, options: Mapping[str, str]) -> ObservedDataset | None:
    provider = objects.class_name(table)
    if provider.endswith(".V1Table"):
        return catalog_table(session, table.v1Table())
    if provider.endswith(".DeltaTableV2"):
        registered = scala.optional(table.catalogTable())
        if registered is not None:
            return catalog_table(session, registered)
        return places.files((table.path().toString(),), provider, options)
    if provider.endswith((".source.SparkTable", ".SparkChangelogTable")):
        return _iceberg_storage(session, table, options)
    if provider.endswith(".JDBCTable"):
        return places.jdbc_table(jdbc_options(table))
    if provider.endswith(".PythonTable"):
        return places.from_options(session, table.name(), options)
    if objects.has_method(table, "fileIndex"):
        return places.files(scala.texts(table.fileIndex().rootPaths()), table.formatName(), options)
    properties = scala.java_options(table.properties())
    if "location" in properties:
        options = {**options, "path": properties["location"]}
    dataset = places.from_options(session, properties.get("provider", provider), options)
    return (
        _without_class_as_format(dataset) if dataset and "provider" not in properties else dataset
    )


def v2_partition_keys(transforms: Iterable[Jvm]) -> tuple[str, ...]:
    """Return the columns that a table is partitioned by. Bucketing and clustering make no keys."""
    return tuple(
        ".".join(column.fieldNames())
        for transform in transforms
        if "bucket" not in transform.name() and transform.name() != "cluster_by"
        for column in transform.references()
    )


def v2_existing(session: Session, resolved: Jvm) -> ObservedDataset | None:
    """Describe the table that a `ResolvedIdentifier` or a `ResolvedTable` names, if it exists."""
    catalog, identifier = resolved.catalog(), resolved.identifier()
    if not objects.has_method(catalog, "tableExists") or not catalog.tableExists(identifier):
        return None
    table = catalog.loadTable(identifier)
    return _v2_named(session, table, v2_name(catalog, identifier), v2_storage(session, table, {}))


def find_table(session: Session, name: Name) -> ObservedDataset | None:
    """Return the table that a name means in this session, or None if there is none."""
    full = session.complete_name(name)
    if (table := session.v2_table(full)) is None:
        return None
    return _v2_named(session, table, full, v2_storage(session, table, {}))


def load_table(session: Session, name: Name) -> tuple[ObservedDataset, Jvm] | None:
    """Return the table of this full name, as a dataset and as its catalog's object, or None."""
    if (table := session.v2_table(name)) is None:
        return None
    return places.named(session, name, v2_storage(session, table, {}) or ObservedDataset()), table
