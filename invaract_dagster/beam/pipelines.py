"""Describes a pipeline's graph as its writes, each with the reads that are upstream of it."""

import logging
import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from invaract_dagster.beam.transforms import Step, StepSink, StepSource, kind_of, sink_of, source_of
from invaract_dagster.writes.model import Engine, ObservedWrite
from invaract_dagster.writes.unknowns import HIDDEN_READS, UnknownFact, not_stated, trusted_step

TRUSTED_STEPS_VARIABLE = "INVARACT_TRUSTED_STEPS"
_NO_LINEAGE = UnknownFact(about="lineage", reason="Beam's steps are code that cannot be seen into")
_PRINTING_FUNCTIONS = (print, logging.debug, logging.info, logging.warning, logging.error)


class _TrustOptions(PipelineOptions):  # type: ignore[misc]
    @classmethod
    def _add_argparse_args(cls, parser: Any) -> None:
        parser.add_argument(
            "--invaract_trusted_steps",
            help="Labels of steps that invaract-dagster lets run unverified, separated by commas.",
        )


def engine_of(pipeline: Any) -> Engine:
    name = pipeline.options.get_all_options(drop_default=True).get("job_name")
    return Engine(name="beam", lineage="none", version=beam.__version__, job_name=name)


def writes_of(pipeline: Any) -> list[ObservedWrite]:
    return list(_PipelineGraph(pipeline).writes())


class _PipelineGraph:
    """A pipeline's steps, with each composite opened down to known reads, writes and primitives."""

    def __init__(self, pipeline: Any) -> None:
        self._engine = engine_of(pipeline)
        self._trusted_labels = _trusted_labels(pipeline)
        self._sources: dict[Step, StepSource] = {}
        self._sinks: dict[Step, StepSink] = {}
        self._primitives: list[Step] = []
        root = pipeline.transforms_stack[0]
        pending = list(reversed(root.parts))
        while pending:
            pending += reversed(self._classify(pending.pop()))
        leaves = (step for step in _walk_steps(root) if not step.parts)
        self._consumed = {id(value) for step in leaves for value in _inputs(step)}

    def _classify(self, step: Step) -> list[Step]:
        """Record a step as a source, a sink or a primitive, or return its parts to classify."""
        if source := source_of(step):
            self._sources[step] = source
        elif sink := sink_of(step):
            self._sinks[step] = sink
        elif not _only_prints(step):
            if step.parts:
                return list(step.parts)
            self._primitives.append(step)
        return []

    def writes(self) -> Iterator[ObservedWrite]:
        is_unread = self._consumed.isdisjoint
        final = [step for step in self._primitives if is_unread(map(id, step.outputs.values()))]
        sinks = {**self._sinks, **dict.fromkeys(final, StepSink(unverifiable="is no known write"))}
        unverifiable = (step for step, sink in sinks.items() if sink.unverifiable)
        trusted = set(filter(self._is_trusted, unverifiable))
        unverified = tuple(sorted(step.full_label for step in trusted))
        for step, sink in sinks.items():
            if step not in trusted:
                yield self._write(step, sink, unverified)

    def _is_trusted(self, step: Step) -> bool:
        return any(f"/{label}/" in f"/{step.full_label}/" for label in self._trusted_labels)

    def _write(self, step: Step, sink: StepSink, trusted: tuple[str, ...]) -> ObservedWrite:
        if sink.unverifiable:
            why = UnknownFact(
                reason=f"the step '{step.full_label}' {sink.unverifiable}",
                remediation="Write with one of the known sinks, to a fixed location. If the step "
                "is safe, name it in --invaract_trusted_steps, or in the variable "
                f"{TRUSTED_STEPS_VARIABLE}.",
            )
            return ObservedWrite(
                engine=self._engine, operation="unknown", target=sink.target, unknowns=(why,)
            )
        sources = list(self._upstream(step))
        unknowns = [_NO_LINEAGE, not_stated("partitioning"), *map(trusted_step, trusted)]
        if any(source.may_hide_reads for source in sources):
            unknowns.append(HIDDEN_READS)
        if not sink.save_mode:
            unknowns.append(not_stated("saveMode"))
        return ObservedWrite(
            engine=self._engine,
            target=sink.target,
            save_mode=sink.save_mode,
            case_sensitive=True,
            reads=tuple(dict.fromkeys(source.dataset for source in sources if source.dataset)),
            opaque_sources=tuple(dict.fromkeys(each.opaque for each in sources if each.opaque)),
            unknowns=tuple(unknowns),
        )

    def _upstream(self, write: Step) -> Iterator[StepSource]:
        seen: set[Step] = set()
        inside = dict.fromkeys(_walk_steps(write))
        pending = [value for step in inside for value in _inputs(step)]
        while pending:
            producer = getattr(pending.pop(), "producer", None)
            if producer is None or producer in inside:
                continue
            step = self._known_step_around(producer)
            if step in seen:
                continue
            seen.add(step)
            inputs = [value for value in _inputs(step) if getattr(value, "producer", None)]
            if step in self._sources:
                yield self._sources[step]
            elif not inputs:
                outermost = step.full_label.partition("/")[0]
                yield StepSource(opaque=f"the step '{outermost}'", may_hide_reads=True)
            # The files that a read is told to open may be named by another dataset.
            pending += inputs

    def _known_step_around(self, primitive: Step) -> Step:
        step = primitive
        while step is not None and step not in self._sources and step not in self._sinks:
            step = step.parent
        return step or primitive


def _trusted_labels(pipeline: Any) -> list[str]:
    given = pipeline.options.view_as(_TrustOptions).invaract_trusted_steps or ""
    listed = [given] if isinstance(given, str) else list(given)
    labels = ",".join([*listed, os.environ.get(TRUSTED_STEPS_VARIABLE, "")]).split(",")
    return [label.strip() for label in labels if label.strip()]


def _only_prints(step: Step) -> bool:
    """Return whether a step only prints, logs, asserts, or collects a transformed list's result."""
    if kind_of(step) in ("AssertThat", "LogElements"):
        return True
    function = getattr(step.transform, "dofn", None)
    collects_list = hasattr(function, "is_materialize_values_do_fn")
    return collects_list or _mapped_function(function) in _PRINTING_FUNCTIONS


def _mapped_function(function: Any) -> object:
    """Return the `f` of `Map(f)`, which Beam keeps in the closure of a lambda."""
    wrapper: Any = getattr(function, "_fn", None)
    cells: Any = getattr(wrapper, "__closure__", None) or ()
    is_beams = len(cells) == 1 and "apache_beam" in wrapper.__code__.co_filename
    return cells[0].cell_contents if is_beams else None


def _inputs(step: Step) -> list[Any]:
    return [*step.inputs, *(side.pvalue for side in step.side_inputs)]


def _walk_steps(step: Step) -> Iterator[Step]:
    pending = [step]
    while pending:
        yield (step := pending.pop())
        pending += step.parts
