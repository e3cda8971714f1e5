"""The component that calls `govern` for a `dg` project, from YAML."""

from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field, create_model

from invaract_dagster.events.sinks import as_sinks, is_sink_file
from invaract_dagster.guard.root import as_root
from invaract_dagster.orchestration.govern import govern
from invaract_dagster.orchestration.internals import definitions
from invaract_dagster.verify.options import OPTION_DESCRIPTIONS, Mode

_OPTION_FIELDS: dict[str, Any] = {
    name: (bool, Field(default=False, description=description))
    for name, description in OPTION_DESCRIPTIONS.items()
}
_OptionAttributes = create_model("_OptionAttributes", __base__=dg.Model, **_OPTION_FIELDS)


class ContractsScaffolder(dg.Scaffolder[Any]):
    def scaffold(self, request: dg.ScaffoldRequest[Any]) -> None:
        # A dry run is the one setting that loads before there is any contract.
        dg.scaffold_component(request, {"dry_run": True, "contracts": []})


@dg.scaffold_with(ContractsScaffolder)
class DataContractsComponent(dg.Component, _OptionAttributes, dg.Resolvable):
    """Holds the assets in its folder, and in every folder below, to their data contracts.

    A Spark write that breaks its contract is refused before it lands. Relative paths start at the
    component's folder.
    """

    contracts: str | list[str] = Field(
        default=[], description="Contract files, or folders of them.", examples=["contracts"]
    )
    org_policy: str | list[str] | None = Field(
        default=None, description="A policy file, or a base policy and its overlays."
    )
    sinks: str | list[str] | None = Field(
        default=None,
        repr=False,
        description='Where events go: "log", "openlineage", URLs or files.',
    )
    sink_event_types: str | list[str] | None = Field(
        default=None,
        description="What the sinks get: CONTRACT_VALIDATION (the default), WRITE, or both.",
        examples=[["CONTRACT_VALIDATION", "WRITE"]],
    )
    scratch: str | list[str] | None = Field(
        default=None, repr=False, description="Locations where a job may write and drop freely."
    )
    locations: str | dict[str, str] | None = Field(
        default=None, repr=False, description="What each ref://<id> stands for, or a file of that."
    )
    root: str | None = Field(
        default=None,
        repr=False,
        description="The folder that relative paths, in contracts and in scratch, lie under.",
        examples=["s3://lake-prod", "{{ env.LAKE_ROOT }}"],
    )
    webserver_url: str | None = Field(
        default=None, description="Lets the lint see the contracts of other code locations."
    )
    webserver_headers: dict[str, str] | None = Field(
        default=None, repr=False, description="Headers for the webserver, such as a token."
    )
    mode: Mode = Field(
        default="enforce", description="`warn` reports a violation without blocking the write."
    )
    dry_run: bool = Field(
        default=False,
        description="Draft a contract for each asset that has none. Those assets run as usual, "
        "and nothing of theirs is blocked.",
    )
    drafts: str | None = Field(
        default=None, description="A folder in which a dry run also saves its drafts."
    )

    @classmethod
    def get_spec(cls) -> dg.ComponentTypeSpec:
        return dg.ComponentTypeSpec(description=cls.__doc__, tags=["spark", "data-contracts"])

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        here = context.path if context.path.is_dir() else context.path.parent
        locations = self.locations
        sinks = [here / sink if is_sink_file(sink) else sink for sink in _as_list(self.sinks)]
        return govern(
            definitions.definitions_below(context),
            [here / each for each in _as_list(self.contracts)],
            org_policy=[here / each for each in _as_list(self.org_policy)],
            sinks=as_sinks(sinks, self.sink_event_types),
            scratch=self.scratch,
            locations=here / locations if isinstance(locations, str) else locations,
            root=self._root(here),
            webserver_url=self.webserver_url,
            webserver_headers=self.webserver_headers,
            mode=self.mode,
            dry_run=self.dry_run,
            drafts=here / self.drafts if self.drafts else None,
            **{name: getattr(self, name) for name in OPTION_DESCRIPTIONS},
        )

    def _root(self, here: Path) -> str | None:
        # `{{ env.NAME }}` gives None for a variable that is not set, which is no choice of no root.
        is_left_blank = self.root is None and "root" in self.model_fields_set
        return as_root("" if is_left_blank else self.root, here)


def _as_list(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []
