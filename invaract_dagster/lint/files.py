"""Lints files and folders. A file that does not load is a finding, and the rest are compared."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence

from invaract_dagster.contract import Contract
from invaract_dagster.contract_files import (
    LoadedFiles,
    PathLike,
    load_files,
    read_files,
    try_locations,
)
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.evidence import Evidence
from invaract_dagster.lint.findings import (
    Level,
    LintFinding,
    LintResult,
    no_contracts_finding,
    problem_finding,
    subject_at,
)
from invaract_dagster.lint.linter import EXPIRING_WITHIN_DAYS, lint_contracts
from invaract_dagster.lint.replay import replay
from invaract_dagster.policy import OrgPolicy, check_policy_files
from invaract_dagster.text import quoted_list
from invaract_dagster.verify import RecordedWrite


def lint_paths(
    paths: PathLike | Iterable[PathLike],
    org_policy: PathLike | OrgPolicy | None = None,
    overlays: PathLike | Iterable[PathLike] = (),
    *,
    extra_contracts: Iterable[Contract] = (),
    today: datetime.date | None = None,
    evidence: Evidence | Iterable[RecordedWrite] = (),
    locations: Mapping[str, str] | None = None,
    expiring_within_days: int = EXPIRING_WITHIN_DAYS,
) -> LintResult:
    """Lint the contracts in these files and folders.

    Args:
        paths: Contract files, or folders to search for them.
        org_policy: The policy to apply, or its file.
        overlays: Further policy files, on top of the file `org_policy`.
        extra_contracts: Loaded contracts to lint together with the files.
        today: The day on which exemptions are evaluated.
        evidence: Recorded writes, for the type guarantees. An `Evidence` is also replayed.
        locations: The location that each `ref://` id stands for.
        expiring_within_days: Warn of the exemptions that end this soon.

    Example:
        >>> lint_paths("missing.yaml").findings[0].message
        'no such file'
    """
    paths, overlays, extra = _listed(paths), _listed(overlays), tuple(extra_contracts)
    policy, findings = _load_policy(org_policy, overlays)
    policy_files = (
        org_policy.paths if isinstance(org_policy, OrgPolicy) else [org_policy, *overlays]
    )
    try:
        loaded = load_files(read_files(paths), filter(None, policy_files))
    except ConfigurationError as error:
        loaded = LoadedFiles()
        findings.append(LintFinding(Level.FAIL, "contract", str(error)))
    else:
        if not (loaded.contracts or loaded.broken) and (paths or not extra):
            where = f" in {quoted_list(map(str, paths))}" if paths else ""
            findings.append(no_contracts_finding(f"no contract files found{where}"))
    findings += (problem_finding("contract", it) for each in loaded.broken.values() for it in each)
    contracts = [*loaded.contracts.values(), *extra]
    if locations is not None:
        located = [try_locations(each, locations) for each in contracts]
        contracts = [contract for contract, _ in located]
        # A reference that the map lacks would stop the job, so it fails the lint.
        findings += (
            LintFinding(Level.FAIL, "location_map", error, subjects=(subject_at(it, ("id",)),))
            for it, error in located
            if error
        )
    result = lint_contracts(
        contracts,
        policy,
        today=today,
        evidence=evidence.records if isinstance(evidence, Evidence) else tuple(evidence),
        expiring_within_days=expiring_within_days,
    )
    findings += result.findings
    if isinstance(evidence, Evidence):
        findings += replay(result.contracts, policy, evidence)
    return LintResult(tuple(findings), result.contracts)


def _listed(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _load_policy(
    base: PathLike | OrgPolicy | None, overlays: Sequence[PathLike]
) -> tuple[OrgPolicy | None, list[LintFinding]]:
    if base is None or isinstance(base, OrgPolicy):
        if overlays:
            raise ConfigurationError("Overlays need a base policy: give the path of its file too.")
        return base, []
    policy, problems = check_policy_files(base, overlays)
    # A policy that loads reports its own warnings.
    return policy, [] if policy else [problem_finding("policy", each) for each in problems]
