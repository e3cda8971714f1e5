"""An audit, as one page of Markdown that leads with what is red and how to mend it.

Reasons are paragraphs, since a table of them would be wider than the screen.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import dagster as dg

from invaract_dagster.orchestration.governance.audit import Audit
from invaract_dagster.orchestration.governance.findings import Finding, Weight
from invaract_dagster.orchestration.markdown import MOST_ROWS, escaped_line, markdown_table
from invaract_dagster.text import counted, first_few

_MAX_NAMED = 5
_EXPIRY_NOTICE_DAYS = 30


def summary(audit: Audit) -> str:
    red = audit.assets_with(dg.AssetCheckSeverity.ERROR)
    yellow = audit.assets_with(dg.AssetCheckSeverity.WARN)
    verified = len(audit.writes) - len(red) - len(yellow)
    outcome = "failed" if audit.failure else "passed" if verified else "verified nothing"
    counts = f"Verified: {verified} of {counted(len(audit.writes), 'enforced asset')}."
    sections = [
        f"# Contract governance {outcome}",
        f"{escaped_line(audit.headline)} {counts}",
        *_section("Blocking findings", _findings(audit, Weight.FAIL)),
        *_section("Red assets", _assets(red)),
        *_section("Warnings", _findings(audit, Weight.WARN)),
        *_section("Assets that are unverified or have warnings", _assets(yellow)),
        *_section(f"Exemptions that expire within {_EXPIRY_NOTICE_DAYS} days", _expiring(audit)),
        *_section("Notes", _findings(audit, Weight.NOTE)),
        "## Coverage",
        markdown_table(["What", "Count"], _coverage(audit, len(red), len(yellow))),
        "## Assets with no contract",
        escaped_line(_some_of(audit.ungoverned, MOST_ROWS) or "None."),
    ]
    return "\n\n".join(sections) + "\n"


def _coverage(audit: Audit, red: int, yellow: int) -> list[Sequence[object]]:
    review = audit.review
    return [
        ("Contracts", len(review.shelf.contracts)),
        ("Contracts of other code locations", sum(map(len, review.remote.values()))),
        ("Assets bound to a contract", len(review.bindings)),
        ("Of those, verified", len(audit.writes) - red - yellow),
        ("Of those, red", red),
        ("Of those, unverified or with warnings", yellow),
        ("Of those, external or not enforced", len(review.bindings) - len(audit.writes)),
        ("Assets with no contract", len(audit.ungoverned)),
        ("Outputs with no asset", len(review.unbound)),
    ]


def _findings(audit: Audit, weight: Weight) -> list[list[str]]:
    assets = audit.review.findings
    return [_finding(each, assets[each]) for each in assets if each.weight is weight]


def _finding(finding: Finding, assets: Iterable[dg.AssetKey]) -> list[str]:
    labelled = {"Fix": finding.remediation, "Assets": _some_of(assets), "Where": finding.where}
    return [
        f"**{escaped_line(finding.check)}:** {escaped_line(finding.message)}",
        *(f"**{label}:** {escaped_line(text)}" for label, text in labelled.items() if text),
    ]


def _assets(descriptions: dict[dg.AssetKey, str]) -> list[list[str]]:
    """A check's description is Markdown already, with the reason and the fix."""
    return [
        f"**{escaped_line(key.to_user_string())}:** {description}".split("\n\n")
        for key, description in descriptions.items()
    ]


def _expiring(audit: Audit) -> list[list[str]]:
    rows = {
        f"**Last day {each.review_by}:** {escaped_line(each.description)}"
        for policy in audit.review.policies
        for each in policy.expiring(audit.review.survey.today, _EXPIRY_NOTICE_DAYS)
    }
    return [[row] for row in sorted(rows)]


def _some_of(keys: Iterable[dg.AssetKey], most: int = _MAX_NAMED) -> str:
    return first_few(sorted(key.to_user_string() for key in keys), most)


def _section(title: str, items: Sequence[Sequence[str]]) -> list[str]:
    """Return a heading and a list, each item of which has several paragraphs, or else nothing."""
    listed = ["- " + "\n\n  ".join(paragraphs) for paragraphs in items[:MOST_ROWS]]
    more = [f"And {len(items) - MOST_ROWS} more."] if len(items) > MOST_ROWS else []
    return [f"## {title}", *listed, *more] if items else []
