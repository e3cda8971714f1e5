"""The guarantee that each DATA_ASSET output has a reader. It can never be disproved."""

from collections import defaultdict
from collections.abc import Iterator

from invaract_dagster.contract import DatasetType
from invaract_dagster.lint.declarations import ByLocation, Declaration, Witnesses, typed
from invaract_dagster.lint.findings import Level, LintFinding
from invaract_dagster.verify import Verdict

NAME = "data_asset_downstream_consumption"


def downstream_consumption(locations: ByLocation) -> Iterator[LintFinding]:
    readers = _readers(locations)
    for declared in locations.values():
        for asset in typed((it for it in declared.own if it.is_output), DatasetType.DATA_ASSET):
            location = asset.location
            subjects = (asset.subject(),)
            if reader := readers[asset].against(asset):
                message = f"'{location}', {asset}, is read by {reader.contract.reference}"
                yield LintFinding(
                    Level.OK, NAME, message, None, location, subjects, Verdict.CONFORMS
                )
            else:
                yield LintFinding(
                    Level.WARN,
                    NAME,
                    f"'{location}', {asset}, is read by no other contract in this run",
                    "Lint it together with its readers' contracts, if it has any.",
                    location,
                    subjects,
                    Verdict.CANNOT_DETERMINE,
                )


def _readers(locations: ByLocation) -> dict[Declaration, Witnesses]:
    """Return the readers of each output, of a pattern over it, or of a part of it."""
    found: dict[Declaration, Witnesses] = defaultdict(Witnesses)
    for declared in locations.values():
        own = Witnesses(each for each in declared.own if not each.is_output)
        by_pattern = Witnesses(each for each in declared.by_pattern if not each.is_output)
        for output in (each for each in declared.everyone if each.is_output):
            if reader := own.against(output) or by_pattern.against(output):
                found[output].add(reader)
        for output in declared.of_the_whole:
            if reader := own.against(output):
                found[output].add(reader)
    return found
