"""The guarantee that each DATA_ASSET output has a reader. It can never be disproved."""

from collections import defaultdict
from collections.abc import Iterator

from invaract_dagster.contract import DatasetType
from invaract_dagster.lint.declarations import ByLocation, Counterparts, Declaration, filter_by_type
from invaract_dagster.lint.findings import LintFinding
from invaract_dagster.verify import Verdict

NAME = "data_asset_downstream_consumption"


def downstream_consumption(locations: ByLocation) -> Iterator[LintFinding]:
    readers = _readers(locations)
    for declared in locations.values():
        for asset in filter_by_type(declared.own, DatasetType.DATA_ASSET, "outputs"):
            verdict, remediation = Verdict.CONFORMS, None
            if reader := readers[asset].counterpart_of(asset):
                who = reader.contract.reference
            else:
                verdict, who = Verdict.CANNOT_DETERMINE, "no other contract in this run"
                remediation = "Lint it together with its readers' contracts, if it has any."
            message = f"'{asset.location}', {asset}, is read by {who}"
            yield asset.finding(NAME, verdict, message, remediation)


def _readers(locations: ByLocation) -> dict[Declaration, Counterparts]:
    """Return the readers of each output, of a pattern over it, or of a part of it."""
    found: dict[Declaration, Counterparts] = defaultdict(Counterparts)
    for declared in locations.values():
        own = Counterparts(each for each in declared.own if not each.is_output)
        by_pattern = Counterparts(each for each in declared.by_pattern if not each.is_output)
        for output in (each for each in declared.everyone if each.is_output):
            if reader := own.counterpart_of(output) or by_pattern.counterpart_of(output):
                found[output].add(reader)
        for output in declared.of_the_whole:
            if reader := own.counterpart_of(output):
                found[output].add(reader)
    return found
