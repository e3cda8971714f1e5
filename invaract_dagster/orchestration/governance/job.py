"""The governance job and its schedule, and adding them and the sensor to a project."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import dagster as dg

from invaract_dagster.lint import Level
from invaract_dagster.lint.linter import EXPIRING_WITHIN_DAYS
from invaract_dagster.orchestration import markdown
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.governance import lint_check, shown
from invaract_dagster.orchestration.governance.findings import LINT_CHECK, StoredFinding, note_items
from invaract_dagster.orchestration.governance.lint import LocationLint
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence, changes_since
from invaract_dagster.orchestration.governance.sensor import contract_lint_sensor
from invaract_dagster.orchestration.governance.snapshot import read_lint_inputs
from invaract_dagster.orchestration.internals import RETRY_TAG, definitions
from invaract_dagster.orchestration.markdown import MOST_ROWS, escaped_line, reason_in
from invaract_dagster.text import counted, first_few

_NAME = "contract_governance"
_MAX_NAMED = 5
_EXPIRING_TITLE = f"Exemptions that expire within {EXPIRING_WITHIN_DAYS} days"


@dataclass(frozen=True)
class GovernanceResult:
    """What one governance run found: the lint's findings and each asset's check results."""

    lint: LocationLint
    lint_results: Sequence[dg.AssetCheckResult]
    """The result of the lint check of each asset that has a contract, or has lost one."""
    writes: dict[dg.AssetKey, list[dg.AssetCheckResult]]
    """The results of the inputs, roles and output checks of each enforced asset."""
    ungoverned: Sequence[dg.AssetKey]

    def evaluations(self) -> Iterator[dg.AssetCheckEvaluation]:
        """Return each result, tied to the materialization that it is about.

        None is filed under a partition, so one bad partition holds no other back.
        """
        history = self.lint.evidence.history
        checks = shown.ShownChecks(history, self.writes, shown.WRITE_CHECKS)
        return map(history.as_latest_evaluation, filter(checks.may_report, self._results))

    def show_later_changes(self) -> None:
        """Correct the results of the assets that other runs have written since they were read."""
        lint, evidence = self.lint, self.lint.evidence
        instance = evidence.history.instance
        changed, _ = changes_since(instance, evidence.position, lint.bindings)
        for key in changed:
            shown.keep_failed_lint(instance, key)
        before, now = evidence.history, History(instance)
        in_doubt = {
            key: ()
            for key, binding in lint.bindings.items()
            if key in self.writes
            and (key in changed or before.damage(binding) != now.damage(binding))
        }
        assets = shown.assets_to_show(lint.bindings, lint.stale_bindings, in_doubt)
        shown.show_standing_results(instance, assets)

    @cached_property
    def red(self) -> dict[dg.AssetKey, dg.AssetCheckResult]:
        """The first check of each asset that failed with an error."""
        return _first_by_asset(filter(shown.is_red, self._results))

    @cached_property
    def yellow(self) -> dict[dg.AssetKey, dg.AssetCheckResult]:
        """The first failed check of each asset that is not red."""
        failed = _first_by_asset(each for each in self._results if not each.passed)
        return {key: result for key, result in failed.items() if key not in self.red}

    @cached_property
    def _results(self) -> list[dg.AssetCheckResult]:
        return list(chain(*self.writes.values(), self.lint_results))

    @property
    def headline(self) -> str:
        """A sentence that counts the blocking findings and the red assets."""
        if not (self.lint.bindings or self._blocking_reasons):
            return "No asset is bound to a contract, so nothing was checked."
        findings = counted(len(self._blocking_reasons), "blocking finding")
        return f"{findings}, {counted(len(self.red), 'red asset')}."

    @property
    def failure(self) -> str | None:
        """The reason why the run fails, or None if it passes."""
        red = (
            f"{key.to_user_string()}: {reason_in(each.description)}"
            for key, each in self.red.items()
        )
        reasons = [*self._blocking_reasons, *red]
        if reasons:
            return f"{self.headline} The first: {reasons[0]}"
        return None if self.lint.bindings else self.headline

    @property
    def _blocking_reasons(self) -> list[str]:
        blocking = (each for each in self.lint.findings if each.level is Level.FAIL)
        return [
            reason_in(markdown.check_description(each.message, each.remediation))
            for each in blocking
        ]


def _first_by_asset(
    results: Iterable[dg.AssetCheckResult],
) -> dict[dg.AssetKey, dg.AssetCheckResult]:
    first = {shown.check_of(result).asset_key: result for result in reversed(list(results))}
    return {key: first[key] for key in sorted(first)}


def run_governance(
    instance: dg.DagsterInstance,
    specs: Iterable[dg.AssetSpec],
    materializable: Collection[dg.AssetKey],
) -> GovernanceResult:
    inputs, evidence = read_lint_inputs(specs), InstanceEvidence(instance)
    evidence.history.preload(each.key for each in inputs.bindings)
    lint = LocationLint(inputs, evidence)
    lost = lint_check.lost_contracts(instance, inputs, materializable)
    lint.add_lost(lost)
    evidence.history.preload(lost)
    lint_results, writes = list(map(lint_check.lost_result, lost)), {}
    for key, binding in lint.bindings.items():
        findings = lint_check.findings_on(instance, lint, key)
        lint.add_stored(findings, [key])
        lint_results.append(lint_check.lint_result(binding, findings))
        if binding.enforced and key in materializable:
            asset = shown.AssetToShow(binding, load_failures=lint.stale_bindings.get(key, ()))
            writes[key] = shown.standing_results(evidence.history, asset)
    return GovernanceResult(
        lint, lint_results, writes, sorted(set(materializable) - set(lint.bindings))
    )


def summary(result: GovernanceResult) -> str:
    """Return the run's report in Markdown. It uses lists, since tables would be too wide."""
    red, yellow = result.red, result.yellow
    verified = len(result.writes.keys() - red.keys() - yellow.keys())
    outcome = "failed" if result.failure else "passed" if verified else "verified nothing"
    counts = f"Verified: {verified} of {counted(len(result.writes), 'enforced asset')}."
    sections = [
        f"# Contract governance {outcome}",
        f"{escaped_line(result.headline)} {counts}",
        *_section("Blocking findings", _finding_items(result, Level.FAIL)),
        *_section("Red assets", _asset_items(red)),
        *_section("Warnings", _finding_items(result, Level.WARN)),
        *_section("Assets that are unverified or have warnings", _asset_items(yellow)),
        *_section(_EXPIRING_TITLE, _exemptions(result)),
        "## Coverage",
        markdown.markdown_table(["What", "Count"], _coverage(result)),
        *_section("Notes, which fail nothing", note_items(result.lint.findings)),
        "## Assets with no contract",
        escaped_line(_first_names(result.ungoverned, MOST_ROWS) or "None."),
    ]
    return "\n\n".join(sections) + "\n"


def _coverage(result: GovernanceResult) -> list[Sequence[object]]:
    lint, red, yellow = result.lint, result.red, result.yellow
    green = lint.bindings.keys() - {*red, *yellow}
    return [
        ("Contracts", len(lint.current.contracts)),
        ("Contracts of other code locations", sum(map(len, lint.remote.values()))),
        ("Assets bound to a contract", len(lint.bindings)),
        ("Of those, verified", len(green & result.writes.keys())),
        ("Of those, red", len(lint.bindings.keys() & red)),
        ("Of those, unverified or with warnings", len(yellow)),
        ("Of those, external or not enforced", len(green - result.writes.keys())),
        ("Assets with no contract", len(result.ungoverned)),
        ("Of those, red for a lost contract", len(set(red) - lint.bindings.keys())),
        ("Outputs with no asset", len(lint.unbound)),
    ]


def _finding_items(result: GovernanceResult, level: Level) -> list[list[str]]:
    assets = result.lint.findings
    return [_finding_item(each, assets[each]) for each in assets if each.level is level]


def _finding_item(finding: StoredFinding, assets: Iterable[dg.AssetKey]) -> list[str]:
    labelled = {"Fix": finding.remediation, "Assets": _first_names(assets), "Where": finding.where}
    return [
        f"**{escaped_line(finding.check)}:** {escaped_line(finding.message)}",
        *(f"**{label}:** {escaped_line(text)}" for label, text in labelled.items() if text),
    ]


def _asset_items(results: dict[dg.AssetKey, dg.AssetCheckResult]) -> list[list[str]]:
    """Return an item for each result. The lint's share one, since its findings are listed."""
    linted = [key for key, result in results.items() if result.check_name == LINT_CHECK]
    names = escaped_line(_first_names(linted, MOST_ROWS))
    shared = [f"**{names}:** See the findings above."]
    items = [
        f"**{escaped_line(key.to_user_string())}:** {result.description}".split("\n\n")
        for key, result in results.items()
        if result.check_name != LINT_CHECK
    ]
    return [shared, *items] if linted else items


def _exemptions(result: GovernanceResult) -> list[list[str]]:
    rows = {
        f"**Last day {each.review_by}:** {escaped_line(each.description)}"
        for policy in result.lint.policies
        for each in policy.expiring(result.lint.inputs.today, EXPIRING_WITHIN_DAYS)
    }
    return [[row] for row in sorted(rows)]


def _first_names(keys: Iterable[dg.AssetKey], most: int = _MAX_NAMED) -> str:
    return first_few(sorted(key.to_user_string() for key in keys), most)


def _section(title: str, items: Sequence[Sequence[str]]) -> list[str]:
    """Return a heading and a list, each item of which has several paragraphs, or else nothing."""
    listed = ["- " + "\n\n  ".join(paragraphs) for paragraphs in items[:MOST_ROWS]]
    more = [f"And {len(items) - MOST_ROWS} more."] if len(items) > MOST_ROWS else []
    return [f"## {title}", *listed, *more] if items else []


def _build_job(
    specs: Sequence[dg.AssetSpec], materializable: Collection[dg.AssetKey]
) -> dg.JobDefinition:
    @dg.op(out=dg.Out(dg.Nothing))
    def audit_contracts(context: dg.OpExecutionContext) -> Iterator[object]:
        result = run_governance(context.instance, specs, materializable)
        yield from result.evaluations()
        result.show_later_changes()
        metadata = {"summary": dg.MetadataValue.md(summary(result))}
        if failure := result.failure:
            raise dg.Failure(failure, metadata=metadata, allow_retries=False)
        yield dg.Output(None, metadata=metadata)

    @dg.job(
        name=_NAME,
        description="Lints the contracts, and verifies each asset's recorded writes against them.",
        executor_def=dg.in_process_executor,
        tags={RETRY_TAG: "false"},
    )
    def governance() -> None:
        audit_contracts()

    return governance


contract_governance = definitions.job_over_asset_graph(_NAME, _build_job)

contract_governance_schedule = dg.ScheduleDefinition(
    name=f"{_NAME}_schedule",
    job_name=_NAME,
    cron_schedule="0 6 * * *",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Runs contract governance every day.",
)


_SENSOR = definitions.prevent_copies(contract_lint_sensor)
_SCHEDULE = definitions.prevent_copies(contract_governance_schedule)


def add_governance(defs: dg.Definitions) -> dg.Definitions:
    """Add the sensor, the job and the schedule, unless the user has defined one of that name."""
    instigators = [*(defs.sensors or ()), *(defs.schedules or ())]
    jobs = definitions.all_jobs(defs)
    return definitions.replace_fields(
        defs,
        sensors=_add_once(_SENSOR, defs.sensors, instigators),
        schedules=_add_once(_SCHEDULE, defs.schedules, instigators),
        jobs=_add_once(contract_governance, defs.jobs, jobs),
    )


def _add_once(ours: Any, listed: Iterable[Any] | None, defined: Iterable[Any]) -> list[Any]:
    theirs = [each for each in listed or () if each is not ours]
    is_taken = any(each is not ours and each.name == ours.name for each in defined)
    return theirs if is_taken else [*theirs, ours]
