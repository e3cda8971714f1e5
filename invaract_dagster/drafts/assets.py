"""Decides which merged output belongs to which Dagster asset, from the drafts of a dry run."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pydantic

from invaract_dagster.contract import Contract
from invaract_dagster.drafts.claims import AssetWriter, DatasetClaim
from invaract_dagster.drafts.places import distinct_names, name_for
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.text import quoted_list

ASSETS_KEY = "dagsterAssets"

_LISTING = pydantic.TypeAdapter(dict[str, tuple[str, ...]])
_BOOKKEEPING = re.compile(
    r"audit|watermark|checkpoint|bookmark|quarantine|reject|dead_letter"
    r"|(?:^|_)(?:logs?|runs|state|control|offsets?|errors)(?:_|$)"
)


def listed_assets(contract: Contract) -> Mapping[str, tuple[str, ...]]:
    """Return the keys of the assets that the contract lists for its outputs, by output name."""
    subject = f"The {ASSETS_KEY} of contract '{contract.id}'"
    try:
        listing = _LISTING.validate_python(contract.extensions.get(ASSETS_KEY, {}))
    except pydantic.ValidationError:
        raise ConfigurationError(
            f"{subject} must give each output a list of asset keys, as in "
            "`orders: [silver/orders]`."
        ) from None
    if unknown := sorted(listing.keys() - {output.name for output in contract.outputs}):
        raise ConfigurationError(
            f"{subject} lists {quoted_list(unknown)}, but no output has that name. "
            "Rename the entry as its output was renamed, or remove it."
        )
    return listing


@dataclass(frozen=True, eq=False)
class WrittenOutput:
    """A merged output, with the drafted writes behind it."""

    location: str
    writes: Sequence[DatasetClaim]
    has_sources: bool
    is_only_fetched: bool
    """Whether the job reads it back only on the driver, as it does a watermark."""

    @property
    def writers(self) -> list[AssetWriter]:
        return [writer for write in self.writes for writer in write.writers]


class AssetOutputs:
    """Picks each asset's own output from all that it writes, such as a watermark and an audit."""

    def __init__(self, outputs: Sequence[WrittenOutput]) -> None:
        self._outputs = outputs
        self._assets: dict[WrittenOutput, list[str]] = {output: [] for output in outputs}
        self._writer_counts = {
            output: len({writer.assets[:1] for writer in output.writers}) for output in outputs
        }
        writes = ((output, writer) for output in outputs for writer in output.writers)
        choices = [(asset, output, writer) for output, writer in writes for asset in writer.assets]
        choices.sort(key=lambda choice: self._rank(*choice))
        bound: set[str] = set()
        for asset, output, writer in choices:
            # A write that could be any asset's of a multi-asset is the write of only one.
            if asset not in bound and set(writer.assets).isdisjoint(self._assets[output]):
                self._assets[output].append(asset)
                bound.add(asset)

    def _rank(self, asset: str, output: WrittenOutput, writer: AssetWriter) -> tuple[int, ...]:
        """Return how likely it is that this is the asset's own output. Lower is likelier."""
        name = name_for(output.location)
        return (
            not writer.is_certain,
            name != name_for(f"/{asset}"),
            _BOOKKEEPING.search(name) is not None,
            not output.has_sources,
            output.is_only_fetched,
            -len(_words(asset) & _words("/".join(output.location.split("/")[-2:]))),
            self._writer_counts[output],
            writer.assets.index(asset),
            writer.position,
        )

    def names(self) -> list[str]:
        """Return each output's name: that of its asset, or else that of its location."""
        keys = {output: assets[0] for output, assets in self._assets.items() if assets}
        namesakes = Counter(key.rpartition("/")[2] for key in keys.values())
        wanted = (
            last if namesakes[last := key.rpartition("/")[2]] == 1 else key.replace("/", "_")
            for key in keys.values()
        )
        names = dict(zip(keys, distinct_names(wanted), strict=True))
        rest = [output for output in self._outputs if output not in names]
        others = distinct_names((name_for(output.location) for output in rest), names.values())
        names |= zip(rest, others, strict=True)
        return [names[output] for output in self._outputs]

    def listing(self) -> Mapping[str, list[str]]:
        """Return what `govern` binds by: the keys of each output's assets, by its name."""
        named = zip(self.names(), self._outputs, strict=True)
        return {name: self._assets[output] for name, output in named if output.writers}

    def assets_that_skip(self, output: WrittenOutput, idle: Collection[str]) -> list[str]:
        """Return the output's assets that had a run in which they did not write it."""
        likeliest = (writer.assets[0] for writer in output.writers if writer.assets)
        return [
            asset
            for asset in dict.fromkeys(self._assets[output] or likeliest)
            if asset in idle or _runs(asset, self._outputs) > _runs(asset, [output])
        ]

    def notes(self) -> Iterator[str]:
        for output, assets in self._assets.items():
            for asset in assets:
                is_guess = all(
                    len(each.assets) > 1 for each in output.writers if asset in each.assets
                )
                if is_guess and name_for(output.location) != name_for(f"/{asset}"):
                    yield (
                        f"{output.location} is taken to be the output of asset {asset}, but any "
                        f"asset of that multi-asset may have written it. Check {ASSETS_KEY}."
                    )


def _runs(asset: str, outputs: Sequence[WrittenOutput]) -> set[str]:
    writers = (writer for output in outputs for writer in output.writers)
    return {writer.run for writer in writers if writer.run and asset in writer.assets}


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z0-9]+", text.lower())}
