"""Finds contracts that contradict each other about one location. These checks always run."""

from collections.abc import Iterator, Sequence

from invaract_dagster.contract import DatasetType
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import covers, endings_of, is_table_name
from invaract_dagster.lint.declarations import (
    ByLocation,
    Declaration,
    Declared,
    contracts_of,
    covering_pairs,
    filter_by_counterpart,
    filter_by_type,
    some_of,
)
from invaract_dagster.lint.findings import LintFinding, verdict_finding
from invaract_dagster.verify import Verdict

_BY_SUFFIX = "by suffix only"
_AS_A_TABLE = "only if the slashes stand for the dots of a table's name"
_NARROW = "Narrow one pattern so that no name fits both, or declare the input a DATA_ASSET."
_SPELL_ALIKE = "If they are one dataset, spell its location the same way in each contract."


def contradictions(locations: ByLocation) -> Iterator[LintFinding]:
    for declared in locations.values():
        if len(declared.everyone) > 1 or declared.of_the_whole:
            yield from _role_contradictions(declared)
            yield from _several_producers(declared)
            yield from _control_and_asset_warnings(declared)
    for (key, how), longer in _lookalikes(locations).items():
        yield from _lookalike_warnings(locations[key].own, longer, how)
    yield from _overlapping_patterns(locations)


def _asset_and_source_pairs(
    producers: Sequence[Declaration], readers: Sequence[Declaration]
) -> Iterator[tuple[Declaration, Declaration]]:
    assets = filter_by_type(producers, DatasetType.DATA_ASSET, "outputs")
    return covering_pairs(assets, filter_by_type(readers, DatasetType.SOURCE, "inputs"))


def _role_contradictions(declared: Declared) -> Iterator[LintFinding]:
    pairs = (
        *_asset_and_source_pairs(declared.own, declared.everyone),
        *_asset_and_source_pairs((*declared.by_pattern, *declared.of_the_whole), declared.own),
    )
    for asset, source in pairs:
        location = (asset if declared.concerns([asset]) else source).location
        message = f"'{location}' is a DATA_ASSET as {asset}, but a SOURCE as {source}"
        fix = f"Declare {source} a DATA_ASSET: a SOURCE is data that no contract here produces."
        subjects, check = (source.subject("type"), asset.subject("type")), "role_contradiction"
        yield verdict_finding(Verdict.CONTRADICTS, check, message, fix, location, subjects)


def _several_producers(declared: Declared) -> Iterator[LintFinding]:
    outputs = [each for each in declared.everyone if each.is_output]
    if declared.concerns(producers := filter_by_counterpart(outputs, outputs)):
        location = producers[0].location
        message = f"'{location}' is written by more than one contract: {contracts_of(producers)}"
        remediation = "Give the location one producer, unless they are meant to share it."
        yield _warning("several_producers", message, remediation, location, producers)


def _control_and_asset_warnings(declared: Declared) -> Iterator[LintFinding]:
    assets = filter_by_type(declared.everyone, DatasetType.DATA_ASSET)
    controls = filter_by_counterpart(filter_by_type(declared.everyone, DatasetType.CONTROL), assets)
    assets = filter_by_counterpart(assets, controls)
    if declared.concerns((*controls, *assets)):
        location = declared.own[0].location
        message = (
            f"'{location}' is CONTROL in {contracts_of(controls)}, "
            f"but a DATA_ASSET in {contracts_of(assets)}"
        )
        remediation = "Agree on one type, unless a data product really does only steer that job."
        about = (*controls, *assets)
        yield _warning("control_or_data_asset", message, remediation, location, about, "type")


def _lookalikes(locations: ByLocation) -> dict[tuple[str, str], list[Declaration]]:
    """Return, for each key and way of matching, the other declarations that it may stand for."""
    index = LocationIndex((each.own[0].location, key) for key, each in locations.items())
    found: dict[tuple[str, str], list[Declaration]] = {}
    for key, declared in locations.items():
        location = declared.own[0].location
        matches: dict[str, str] = {}
        for ending in endings_of(location):
            matches |= dict.fromkeys((*index.at(ending), *index.covering(ending)), _BY_SUFFIX)
        for name in (location, *endings_of(location)) if is_table_name(location) else ():
            matches |= dict.fromkeys(index.with_other_separator(name), _AS_A_TABLE)
        for other, how in matches.items():
            if other != key:
                found.setdefault((other, how), []).extend(declared.own)
    return found


def _overlapping_patterns(locations: ByLocation) -> Iterator[LintFinding]:
    """Warn of a SOURCE pattern that shares some names, but not all, with a DATA_ASSET's."""
    patterns = [own for key, each in locations.items() if "*" in key for own in each.own]
    assets = filter_by_type(patterns, DatasetType.DATA_ASSET, "outputs")
    index = LocationIndex((each.location, each) for each in assets)
    for source in filter_by_type(patterns, DatasetType.SOURCE, "inputs"):
        in_part = (
            each
            for each in index.overlapping(source.location)
            if each.contract.id != source.contract.id
            and not covers(each.location, source.location)
            and not covers(source.location, each.location)
        )
        if asset := next(in_part, None):
            message = (
                f"'{asset.location}' is a DATA_ASSET as {asset}, and '{source.location}' a SOURCE "
                f"as {source}: a contradiction if any dataset matches both patterns"
            )
            yield _warning("pattern_overlap", message, _NARROW, source.location, (source, asset))


def _lookalike_warnings(
    short: Sequence[Declaration], long: Sequence[Declaration], how: str
) -> Iterator[LintFinding]:
    at_odds = [*_asset_and_source_pairs(short, long), *_asset_and_source_pairs(long, short)]
    for asset, source in at_odds:
        message = (
            f"'{asset.location}' is a DATA_ASSET as {asset}, and '{source.location}' a SOURCE as "
            f"{source}: a contradiction if they are one dataset, but they match {how}"
        )
        yield _warning("suffix_match", message, _SPELL_ALIKE, short[0].location, (source, asset))
    named = {each for pair in at_odds for each in pair}
    short, long = filter_by_counterpart(short, long), filter_by_counterpart(long, short)
    if not named.issuperset((*short, *long)):
        endings = some_of(f"'{each.location}'" for each in long)
        message = (
            f"'{short[0].location}' in {contracts_of(short)} matches {endings} in "
            f"{contracts_of(long)} {how}, so they were not compared"
        )
        yield _warning("suffix_match", message, _SPELL_ALIKE, short[0].location, (*short, *long))


def _warning(
    check: str,
    message: str,
    fix: str,
    location: str,
    about: Sequence[Declaration],
    key: str = "location",
) -> LintFinding:
    subjects = tuple(each.subject(key) for each in about)
    return verdict_finding(Verdict.CANNOT_DETERMINE, check, message, fix, location, subjects)
