"""Dagster's side of a Pipes session: it sends the contracts, and receives the job's writes."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dagster as dg
from dagster_pipes import encode_param

from invaract_dagster.contract import Contract
from invaract_dagster.contract.locations import without_credentials
from invaract_dagster.errors import ConfigurationError, InvaractError
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.binding.metadata import contract_document
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.pipes import protocol
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.writes.outcome import WriteOutcome
from invaract_dagster.writes.own_partitions import OwnPartitions
from invaract_dagster.writes.unknowns import UnknownFact

# ECS has the lowest limit, and it covers the command and the other variables too.
_ECS_LIMIT = 8_192
_MOST_CHARACTERS = 7_000
_MOST_OTHER_KEYS = 100

OnStatement = Callable[[protocol.ReportedStatement, WriteOutcome | None], None]
"""It is called with each statement, and the outcome that a later message will end."""

_log = logging.getLogger("invaract_dagster")

_STORE_BY_READER = {"PipesS3MessageReader": "s3", "PipesGCSMessageReader": "gcs"}
_NO_GUARD = UnknownFact(
    reason="no guard reported from the job that was launched through Pipes",
    remediation="Start the script through `invaract-dagster run` or the launcher, with no "
    "contract of its own, or call enforce_pipes() in it. If the job writes nothing that a "
    f'contract covers, launch it with extras={{"{protocol.KEY}": False}}.',
)
_CUT_SHORT = UnknownFact(
    reason="the Pipes job died, or some of its messages were lost",
    remediation="Look at the job's own log, and run it again.",
)
_FAILED = UnknownFact(
    reason="the Pipes job failed, so a write that was let through may not be complete",
    remediation="Look at the job's own log, and let its failure fail the asset.",
)


def _inject_context(
    original: Function, injector: object, context: Mapping[str, Any], *more: Any, **kw: Any
) -> Any:
    """Shorten the contracts in a context that is too long for launch parameters, or warn."""
    sent = context["extras"].get(protocol.KEY)
    if isinstance(sent, dict) and len(encode_param(context)) > _MOST_CHARACTERS:
        contracts = [_remove_field_descriptions(each) for each in sent.get("contracts", ())]
        extras = {**context["extras"], protocol.KEY: {**sent, "contracts": contracts}}
        context = {**context, "extras": extras}
        if (size := len(encode_param(context))) > _MOST_CHARACTERS:
            dg.get_dagster_logger().warning(
                f"With its contracts, the Pipes context of this job takes {size:,} characters of "
                f"its launch parameters, and Amazon ECS allows {_ECS_LIMIT:,} for them all. If the "
                "launch fails, give the Pipes client a context_injector that stores the context, "
                "such as PipesS3ContextInjector."
            )
    return original(injector, context, *more, **kw)


def _remove_field_descriptions(contract: Mapping[str, Any]) -> dict[str, Any]:
    """Remove the fields' descriptions, which decide no verdict and are often most of the text."""

    def field(declared: Mapping[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in declared.items() if key != "description"}
        nested = list(map(field, kept.get("properties") or ()))
        return kept | ({"properties": nested} if nested else {})

    def dataset(declared: Mapping[str, Any]) -> dict[str, Any]:
        schema = declared.get("schema") or {}
        fields = list(map(field, schema.get("fields", ())))
        return {**declared, **({"schema": {**schema, "fields": fields}} if fields else {})}

    sides = (side for side in ("inputs", "outputs") if side in contract)
    return {**contract, **{side: list(map(dataset, contract[side])) for side in sides}}


_INJECTION = Patch(
    dg.PipesEnvContextInjector, "inject_context", ("self", "context_data"), _inject_context
)
LAUNCH_LIMIT = Patches(internals.DAGSTER, [_INJECTION], "steps")


def remote_job(
    extras: Mapping[str, Any],
    on_statement: OnStatement,
    settings: GuardSettings,
    contracts: Sequence[Contract] = (),
    has_uncontracted_assets: bool = False,
) -> RemoteJob | None:
    """Return the listener for a job that is being launched, or None if its asset exempts it."""
    if extras.get(protocol.KEY) is False:
        return None
    if protocol.KEY in extras and contracts:
        raise ConfigurationError(
            f'The Pipes extra "{protocol.KEY}" carries the contract. Rename yours, or set it to '
            "False for a job that writes nothing that a contract covers."
        )
    sent = protocol.JobContracts(
        contracts=tuple(map(contract_document, contracts)),
        policy=_injections(settings.policy),
        options=settings.options,
        mode=settings.mode,
        scratch=tuple(map(without_credentials, settings.scratch)),
        has_uncontracted_assets=has_uncontracted_assets,
        root=settings.root,
        own_partitions=tuple(map(_trim_other_keys, settings.own_partitions)),
        protected_inputs=settings.protected_inputs,
    )
    return RemoteJob(sent, on_statement)


def _trim_other_keys(own: OwnPartitions) -> OwnPartitions:
    """Keep the newest keys of other runs, since an asset may have thousands."""
    dimensions = tuple(
        each.model_copy(update={"other_keys": each.other_keys[-_MOST_OTHER_KEYS:]})
        for each in own.dimensions
    )
    return own.model_copy(update={"dimensions": dimensions})


def _injections(policy: OrgPolicy | None) -> tuple[dict[str, Any], ...]:
    """Return the policy's `inject` blocks. The rest was checked before the step began."""
    layers = policy.to_documents(type_guarantees=False) if policy else ()
    return tuple(
        {key: value for key, value in layer.items() if key in ("version", "inject")}
        for layer in layers
        if "inject" in layer
    )


class RemoteJob:
    """The `PipesListener` of one session, in which more than one process may report."""

    def __init__(self, sent: protocol.JobContracts, on_statement: OnStatement) -> None:
        self.is_closed = False
        self.fault: UnknownFact | None = None
        """A configuration or protocol error. The step is then not retried."""
        self._contracts = sent
        self._on_statement = on_statement
        self.on_undone: Callable[[Sequence[WriteOutcome]], None] | None = None
        """It is called with the outcomes of statements whose table the job has put back."""
        self._received: dict[str, set[int]] = defaultdict(set)
        self._parts = protocol.PartJoiner()
        self._endings: dict[str, protocol.JobEnd] = {}
        # By sender and number. An outcome may arrive before its statement does.
        self._outcomes: dict[tuple[str, int], WriteOutcome] = defaultdict(WriteOutcome)

    @property
    def incompleteness(self) -> UnknownFact | None:
        """Why the writes that arrived may not be all of the job's, or None if they are."""
        if self.fault or not self._received:
            return self.fault or _NO_GUARD
        for sender, numbers in self._received.items():
            if sender not in self._endings or numbers != set(range(len(numbers))):
                return _CUT_SHORT
        return _FAILED if any(each.failed for each in self._endings.values()) else None

    @property
    def has_lost_messages(self) -> bool:
        """Whether the job may have made writes that never reached the step."""
        return self.incompleteness in (_CUT_SHORT, _NO_GUARD)

    def extras(self) -> Mapping[str, Any]:
        return {protocol.KEY: protocol.packed(self._contracts)}

    def message_params(self, reader: dg.PipesMessageReader) -> Mapping[str, Any]:
        stores = (_STORE_BY_READER.get(each.__name__) for each in type(reader).__mro__)
        store = next(filter(None, stores), None)
        found = {
            protocol.STORE_KEY: store,
            protocol.INTERVAL_KEY: getattr(reader, "interval", None),
        }
        return {key: value for key, value in found.items() if value is not None}

    def handle(self, payload: object) -> bool:
        if not (isinstance(payload, dict) and payload.keys() == {protocol.KEY}):
            return False
        try:
            if message := self._parts.completed_by(payload[protocol.KEY]):
                self._receive(message)
        except Exception as error:  # raising would end the reader, and lose the script's messages
            cause = str(error) if isinstance(error, InvaractError) else repr(error)
            self._note_fault("a message of the Pipes job cannot be read", cause)
        return True

    def close(self) -> None:
        self.is_closed = True
        if (incompleteness := self.incompleteness) and incompleteness is not _FAILED:
            _log.warning("%s", as_sentences(incompleteness))

    def _receive(self, message: protocol.JobMessage) -> None:
        # A reader of logs that reconnects may deliver a message again.
        if message.number in self._received[message.sender]:
            return
        self._received[message.sender].add(message.number)
        if statement := message.statement:
            key = message.sender, message.number
            self._on_statement(statement, self._outcomes[key] if statement.is_followed else None)
        if told := message.outcome:
            outcome = self._outcomes[message.sender, told.number]
            if told.state == "landed":
                outcome.land(told.statistics)
            elif told.state == "skipped":
                outcome.skip()
            else:
                outcome.fail(told.statistics)
        if message.undone and self.on_undone:
            self.on_undone([self._outcomes[message.sender, each] for each in message.undone])
        if message.ending:
            self._endings[message.sender] = message.ending
            if message.ending.error:
                self._note_fault("the Pipes job could not load its contracts", message.ending.error)

    def _note_fault(self, reason: str, cause: str) -> None:
        self.fault = self.fault or UnknownFact(
            reason=reason, remediation=cause[:1].upper() + cause[1:]
        )


def as_sentences(incompleteness: UnknownFact) -> str:
    return f"Not verified: {incompleteness.reason}. {incompleteness.remediation}"
