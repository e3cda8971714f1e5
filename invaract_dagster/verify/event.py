"""A report as the `CONTRACT_VALIDATION` and `WRITE` events that other systems consume."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from invaract_dagster.verify.observed import Engine, ObservedDataset
from invaract_dagster.verify.stored import Value

if TYPE_CHECKING:
    from invaract_dagster.verify.report import Report

EVENT_SCHEMA_VERSION = 1
CONTRACT_VALIDATION = "CONTRACT_VALIDATION"
WRITE = "WRITE"


def validation_event(report: Report) -> dict[str, Any]:
    roles = report.roles if report.options.role_consistency else ()
    details = {
        "status": "PASSED" if report.passed else "FAILED",
        "violations": [_as_json(violation) for violation in (*report.violations, *report.warnings)],
        "fingerprints": None,
        "dataQuality": [],
        "roleConformance": [_as_json(role) for role in roles],
        "unverifiableInputs": [],
        "columnLineage": {name: list(each) for name, each in report.column_lineage.items()},
    }
    return _event(CONTRACT_VALIDATION, report, report.write.observed_at.timestamp(), details)


def write_event(report: Report) -> dict[str, Any]:
    """Return the event of a write that has just landed."""
    write, target = report.write, report.write.target
    statistics = report.statistics
    output = next((each for each in report.contract.outputs if each.name == report.output), None)
    details = {
        "location": target.location,
        "format": target.format,
        "saveMode": None if write.changes_rows_in_place else write.save_mode,
        "operation": write.operation if write.changes_rows_in_place else None,
        "schema": [
            {"name": each.name, "type": each.type.text(), "nullable": each.nullable}
            for each in target.columns or ()
        ],
        "partitionColumns": list(write.partition_keys or ()),
        "catalog": _catalog(target),
        "datasetType": output.type.value if output and output.type else None,
        "durationMs": statistics.duration_ms,
        "rowCount": statistics.row_count,
        "bytesWritten": statistics.bytes_written,
        "fileCount": statistics.file_count,
        "deltaVersion": statistics.delta_version,
        "icebergSnapshotId": statistics.iceberg_snapshot_id,
    }
    return _event(WRITE, report, time.time(), details)


def _event(
    event_type: str, report: Report, seconds: float, details: Mapping[str, Any]
) -> dict[str, Any]:
    event = {
        "eventType": event_type,
        "timestamp": int(seconds * 1000),
        "metadata": report.contract.to_document().get("extensions", {}),
        "job": _job(report.write.engine, report.attributes),
        "contract": report.contract.reference,
        "output": report.output,
        "runId": report.write.engine.run_id,
        "writeKey": f"{report.write.target.location}#{report.sequence}",
        **details,
    }
    digest = hashlib.sha256(json.dumps(event, sort_keys=True, ensure_ascii=False).encode())
    return {**event, "schemaVersion": EVENT_SCHEMA_VERSION, "eventId": digest.hexdigest()}


def _job(engine: Engine, attributes: Mapping[str, str]) -> dict[str, Any]:
    return _known(
        engine=engine.name,
        engineVersion=engine.version,
        runId=engine.run_id,
        name=engine.job_name,
        user=engine.user,
        startTimeMs=engine.start_time_ms,
        engineDetails={},
        attributes=dict(attributes),
    )


def _catalog(target: ObservedDataset) -> dict[str, Any] | None:
    if not target.table:
        return None
    *qualifiers, table = target.table
    catalog = target.catalog
    return _known(
        technology=next(iter(catalog.technologies), None) if catalog else None,
        catalogName=next(iter(qualifiers), None),
        location=catalog.location if catalog else None,
        namespace=qualifiers[1:],
        table=table,
    )


def _known(**values: object) -> dict[str, Any]:
    """Below an event's top level, Invaract's schema forbids null."""
    return {key: value for key, value in values.items() if value is not None}


def _as_json(value: Value) -> dict[str, Any]:
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)
