"""Which places are scratch, and what a read of one stands for. No engine is needed."""

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.guard import Guard
from invaract_dagster.guard.dispatch import note_absent_table_dropped
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.statement import Statement
from invaract_dagster.guard.watcher import Recorder
from invaract_dagster.writes.model import ObservedDataset, PlanShape
from tests.support.writes import contract, observed

WORK = "/staging/step"


def recorded(*writes, scratch=("/staging",), root=None):
    recorder = Recorder((), GuardSettings(scratch=scratch, root=root))
    for write in writes:
        recorder.receive(Statement([write]), recorder.settings)
    return recorder.writes


def to(target, **facts):
    return observed(**facts).model_copy(update={"target": target})


def reading(shape=None, **read):
    dataset = ObservedDataset(**{"paths": (WORK,), **read})
    return observed(shape=shape).model_copy(update={"reads": (dataset,)})


@pytest.mark.parametrize(
    ("scratch", "target", "is_scratch"),
    [
        ("tmp", ObservedDataset(paths=("/prod/tmp/a",)), True),
        ("tmp", ObservedDataset(paths=("/dev/tmp/a",)), False),
        ("tmp", ObservedDataset(paths=("/prod/gold/tmp/a",)), False),
        ("tmp", ObservedDataset(paths=("/dev/a",), table=("main", "tmp", "a")), True),
        ("run_*", ObservedDataset(paths=("/prod/run_7/a",)), True),
        ("gold.*_tmp", ObservedDataset(table=("main", "gold", "a_tmp")), True),
        ("gold.*_tmp", ObservedDataset(table=("main", "gold", "a")), False),
    ],
)
def test_a_path_lies_under_the_root_and_a_name_does_not(scratch, target, is_scratch):
    assert (recorded(to(target), scratch=(scratch,), root="/prod") == []) is is_scratch


def test_a_table_that_is_emptied_by_name_and_filled_by_path_is_overwritten():
    table = ObservedDataset(table=("main", "gold", "out"), paths=("file:/data/out",))
    writes = recorded(to(table, operation="truncate"), observed(save_mode="append"))
    assert writes[-1].save_mode == "overwrite"


@pytest.mark.parametrize(
    ("selective", "origins"), [(True, ["/lake/a", "/lake/b"]), (False, ["/lake/b"])]
)
def test_a_selective_overwrite_keeps_earlier_rows(selective, origins):
    first = observed(WORK, ["/lake/a"], save_mode="overwrite")
    second = observed(WORK, ["/lake/b"], save_mode="overwrite", is_selective_overwrite=selective)
    (write,) = recorded(first, second, reading())
    assert [read.location for read in write.reads] == origins


def test_a_read_of_scratch_takes_its_origins_facts_and_keeps_only_its_views():
    view = ObservedDataset(table=("main", "v", "staged"), format="view")
    staged = observed(WORK, queried_databases=("jdbc:derby:shop",))
    (write,) = recorded(staged, reading(views=(view,), schema_is_asserted=True, is_recursive=True))
    assert write.reads == (staged.reads[0].model_copy(update={"views": (view,)}),)
    assert write.queried_databases == ("jdbc:derby:shop",)


def test_a_metadata_table_of_scratch_is_no_read_of_its_origin():
    (write,) = recorded(observed(WORK), reading(is_metadata_table=True))
    assert write.reads == ()


@pytest.mark.parametrize(("groupings", "is_empty"), [((), True), (((),), False)])
def test_empty_scratch_stays_empty_unless_it_is_aggregated(groupings, is_empty):
    staged = observed(WORK, (), is_empty=True, shape=PlanShape())
    (write,) = recorded(staged, reading(PlanShape(groupings=groupings)))
    assert write.is_empty is is_empty


@pytest.mark.parametrize(
    "read", [{"paths": ("/staging/st*",)}, {"paths": ("/staging",), "is_recursive": True}]
)
def test_a_glob_or_a_recursive_read_may_take_in_more_than_the_job_wrote(read):
    (write,) = recorded(observed(WORK), reading(**read))
    assert [each.location for each in write.reads] == ["/lake/orders"]
    assert write.lineage[0].opaque_sources


def test_a_mismatch_under_a_root_shows_the_rooted_place():
    guard = Guard([contract(())], GuardSettings(root="s3://prod"))
    with pytest.raises(ContractViolationError) as refusal:
        guard.receive(Statement([observed("s3://dev/out", ())]), guard.settings)
    (violation,) = refusal.value.report.violations
    assert violation.expected == "s3://prod/out"
    assert "`root`" in violation.remediation


def test_appends_to_scratch_add_up_after_a_drop_that_found_nothing():
    table = ObservedDataset(table=("main", "tmp", "a"), paths=(WORK,))
    with Recorder((), GuardSettings(scratch=("tmp",))) as recorder:
        note_absent_table_dropped(table.table)
        for source in ("/lake/a", "/lake/b"):
            recorder.receive(
                Statement([to(table, reads=[source], save_mode="append")]), recorder.settings
            )
        recorder.receive(Statement([reading()]), recorder.settings)
    assert [read.location for read in recorder.writes[0].reads] == ["/lake/a", "/lake/b"]
