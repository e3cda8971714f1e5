"""Runs a job in a test against stand-ins for its datasets, at their production locations."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from datetime import date
from functools import partial
from importlib import import_module

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType
from typing_extensions import Unpack

from invaract_dagster.check.sandbox import NotCheckedError, Sandbox, SandboxJob
from invaract_dagster.check.sandbox.declarations import (
    datasets_of,
    declarations_named,
    outputs_of,
    require_usable_rows,
)
from invaract_dagster.check.sandbox.jobs import Rows
from invaract_dagster.check.sandbox.rows import stand_in_rows
from invaract_dagster.check.sandbox.schemas import merged_fields, struct_type
from invaract_dagster.check.sandbox.sessions import require_local
from invaract_dagster.contract.references import LocationSource, location_map
from invaract_dagster.contract_files import ContractSources, load_sources, pinned_sources
from invaract_dagster.engines import available_engines
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.guard import Guard
from invaract_dagster.guard.late_hooks import LateHooks
from invaract_dagster.guard.root import RootSource
from invaract_dagster.guard.scratch.tracking import ScratchSources
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.patching import Patches
from invaract_dagster.policy.loading import PolicySource
from invaract_dagster.spark.classic.jvm.calls import own_calls
from invaract_dagster.spark.settings import PREFIX
from invaract_dagster.verify import Report
from invaract_dagster.verify.options import Mode, OptionKeywords, takes_options

__all__ = ["NotCheckedError", "SandboxLake", "sandbox", "spark_schema"]


class SandboxLake:
    """What the jobs in a `sandbox` block have written, and the reports of their writes."""

    def __init__(self, opened: Sandbox, job: SandboxJob) -> None:
        self._sandbox, self._job = opened, job

    @property
    def reports(self) -> list[Report]:
        """One report for each write, passed or not, in order."""
        return self._job.reports

    def read(self, name: str) -> DataFrame:
        """Return the rows that an output holds now. The result still works after the block.

        Args:
            name: The dataset's name in its contract.
        """
        declared = declarations_named(name, outputs_of(self._job.contracts), "output")
        if not self._sandbox.is_running(self._job):
            raise ConfigurationError(
                f"The sandbox is closed, and its files are gone. Read '{name}' inside the block."
            )
        targets = self._sandbox.written_targets(declared)
        spark = self._sandbox.session()
        if not targets or name in self._job.stored_outputs:
            # It holds the rows that were given, if any, or those that an asset returned.
            fields, given = merged_fields(*declared), self._job.rows.get(name, [])
            rows = stand_in_rows(fields, day=self._job.day, given=given)
            return spark.createDataFrame(rows, struct_type(fields))
        # These reads are the test's, and must not count among those of the job's next write.
        with own_calls():
            stored = self._sandbox.read_written(targets)
            return spark.createDataFrame(stored.collect(), stored.schema)


@contextmanager
@takes_options
def sandbox(
    spark: SparkSession,
    contracts: ContractSources,
    *,
    rows: Rows | None = None,
    day: date | None = None,
    org_policy: PolicySource | None = None,
    mode: Mode = "enforce",
    scratch: ScratchSources = None,
    locations: LocationSource = None,
    root: RootSource = None,
    **options: Unpack[OptionKeywords],
) -> Iterator[SandboxLake]:
    """Run the block's jobs against stand-ins, and verify each write against the contracts.

    The jobs read and write their production paths and tables, and Spark reaches nothing real. A
    write that breaks its contract raises `ContractViolationError`, and the use of a source that
    has no stand-in raises `NotCheckedError`. However the block ends, Spark's work is stopped, and
    then the session is put back as it was.

    Args:
        spark: A classic session in local mode. Every builder in the block returns it.
        contracts: A contract, a file, a folder, or a list of them.
        rows: The rows of some datasets, by name. What a row leaves out is filled in. Any other
            input has a few made-up rows, and any other output starts empty.
        day: The date that made-up dates lead up to. It is today by default.
        org_policy: A policy or its file, or a list of files: the base, then overlays.
        mode: "warn" reports violations and lets the write through.
        scratch: Folders, tables or namespaces where the job may write and drop freely.
        locations: What each `ref://<id>` stands for: a mapping, or a properties file.
        root: The folder that relative paths, in the contracts and in `scratch`, lie under.
        **options: The `VerificationOptions` to turn on, such as `role_consistency=True`.

    Example:
        >>> from pyspark.sql import SparkSession
        >>> from invaract_dagster.contract import parse_contract
        >>> contract = parse_contract('''
        ... id: totals
        ... version: "1.0"
        ... inputs:
        ...   - name: orders
        ...     location: s3://lake.invalid/orders
        ...     schema: {fields: [{name: id, type: long}, {name: amount, type: long}]}
        ... outputs: [{name: totals, location: main.gold.totals}]
        ... ''')
        >>> spark = SparkSession.builder.getOrCreate()
        >>> with sandbox(spark, contract, rows={"orders": [{"amount": 5}, {"amount": 7}]}) as lake:
        ...     orders = spark.read.parquet("s3://lake.invalid/orders")
        ...     orders.selectExpr("sum(amount) AS total").write.saveAsTable("main.gold.totals")
        ...     lake.read("totals").collect()
        [Row(total=12)]
    """
    require_local(spark)
    settings = GuardSettings.from_arguments(options, mode, org_policy, None, scratch, root)
    loaded = load_sources(pinned_sources(contracts), location_map(locations))
    rooted = [each.with_root(settings.root) for each in loaded]
    require_usable_rows(rows or {}, rooted)
    # A governed asset has a guard of its own, which takes further options from the session.
    turned_on = settings.options.model_dump(by_alias=True, exclude_defaults=True)
    conf = {PREFIX + key: "true" for key in turned_on}
    guard = Guard(loaded, settings, engines=available_engines())
    with Sandbox(spark, conf, refuses_writes=True) as opened, opened.job(rooted, rows, day) as job:
        steps = LateHooks("dagster", partial(_sandboxed_steps, opened))
        try:
            steps.install()
            # Opened for no thread in particular, it leaves such an asset's writes to that guard.
            copy_context().run(guard.open)
            guard.check_policy()
            yield SandboxLake(opened, job)
        finally:
            steps.uninstall()
            with opened.work.stopped():
                guard.close()


def _sandboxed_steps(opened: Sandbox) -> Patches:
    """Return the patches of Dagster, which need not be installed until a test imports it."""
    isolation = import_module("invaract_dagster.check.assets.isolation")
    patches: Patches = isolation.sandboxed_steps(opened)
    return patches


def spark_schema(contracts: ContractSources, name: str) -> StructType:
    """Return a dataset's Spark schema, with the fields that its producer and its readers declare.

    Args:
        contracts: A contract, a file, a folder, or a list of them.
        name: The dataset's name in a contract.

    Example:
        >>> from invaract_dagster.contract import parse_contract
        >>> fields = [{"name": "id", "type": "long"}, {"name": "tags", "type": "array<string>"}]
        >>> orders = {"name": "orders", "location": "gold/orders", "schema": {"fields": fields}}
        >>> contract = parse_contract({"id": "sales", "version": "1.0", "outputs": [orders]})
        >>> spark_schema(contract, "orders").simpleString()
        'struct<id:bigint,tags:array<string>>'
    """
    loaded = load_sources(pinned_sources(contracts), None)
    if not (fields := merged_fields(*declarations_named(name, datasets_of(loaded)))):
        raise ConfigurationError(f"No contract gives '{name}' any fields. Declare its schema.")
    return struct_type(fields)
