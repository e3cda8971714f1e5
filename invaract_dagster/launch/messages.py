"""Prints a script's refusals, and what it changed, once it has ended."""

import sys
from collections.abc import Sequence

from invaract_dagster.guard import Guard
from invaract_dagster.terminal import write
from invaract_dagster.text import printable
from invaract_dagster.verify import Report
from invaract_dagster.verify.refusal import changes_made, explain

_CHANGES_SHOWN = 20


def print_refusals(guard: Guard) -> None:
    """Print each refusal. If the script went on after one, list all its changes first."""
    refusals = guard.refusals
    messages = list(map(str, refusals))
    if len(guard.let_through) > len(refusals[0].earlier):
        print_changes(guard.let_through)
        messages = [explain(it) for each in refusals for it in each.reports if not it.passed]
        messages.append("What was refused changed nothing.")
    write("\n\n".join(dict.fromkeys(messages)), sys.stderr)


def print_changes(let_through: Sequence[Report]) -> None:
    if not (changes := changes_made(let_through)):
        return
    lines = ["invaract-dagster: the job's changes:"]
    lines += [f"  - {change}" for change in changes[:_CHANGES_SHOWN]]
    if len(changes) > _CHANGES_SHOWN:
        lines.append(f"  - and {len(changes) - _CHANGES_SHOWN} more")
    write("\n".join(map(printable, lines)), sys.stderr)
