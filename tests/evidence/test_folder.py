"""Saving records, reading them back, and which of many runs count."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.evidence import load_evidence, save_record
from invaract_dagster.evidence.retention import upcoming
from invaract_dagster.evidence.runs import EvidenceSaver
from invaract_dagster.guard import Guard
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.verify import verify
from invaract_dagster.verify.refusal import ContractViolationError
from invaract_dagster.writes.model import Engine
from tests.support.writes import contract, observed, submit

A, B = ({"name": it, "location": it} for it in "ab")
BOTH = contract(outputs=[A, B])
START = datetime(2026, 1, 1, tzinfo=timezone.utc)
BAD = {"reads": ()}


class Runs:
    """Each write is known by a label, which it carries as its job's name."""

    def __init__(self, folder):
        self.folder, self.clock = folder, START

    def run(self, *writes, finished=True, job="job.py", terms=BOTH, mode="enforce", after_days=1):
        self.clock += timedelta(days=after_days)
        saver = EvidenceSaver(str(self.folder), job)
        with Guard([terms], GuardSettings(mode=mode)) as guard:
            guard.on_verified.append(saver.save)
            try:
                for label, facts in (it if isinstance(it, tuple) else (it, {}) for it in writes):
                    self.clock += timedelta(seconds=1)
                    engine = Engine(name="test", job_name=label)
                    known = {"target": f"/{label[0]}", "save_mode": "append", **facts}
                    submit([observed(engine=engine, observed_at=self.clock, **known)])
            except ContractViolationError:
                return
        if finished:
            saver.finish()

    def counted(self, select=list):
        return [it.write.engine.job_name for it in select(load_evidence(self.folder).records)]


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)


def test_a_finished_run_replaces_the_one_before(runs):
    runs.run("a1", "a2", "b1")
    runs.run("a3", "b2")
    assert runs.counted() == ["a3", "b2"]


def test_a_run_that_is_cut_short_replaces_only_what_it_got_to(runs):
    runs.run("a1", "a2", "b1")
    runs.run("a3", finished=False)
    assert runs.counted() == ["a2", "b1", "a3"]


def test_an_output_that_is_seldom_written_still_counts(runs):
    runs.run("a1", "b1")
    runs.run("a2", after_days=100)
    assert runs.counted() == ["b1", "a2"]


def test_an_output_that_the_job_no_longer_declares_stops_counting(runs):
    runs.run("a1", "b1")
    runs.run("a2", terms=contract(outputs=[A]))
    assert runs.counted() == ["a2"]


@pytest.mark.parametrize(
    "other", [{"job": "backfill.py"}, {"facts": {"operation": "delete", "save_mode": None}}]
)
def test_another_kind_of_write_hides_nothing_until_the_first_has_long_ceased(runs, other):
    facts, job = other.get("facts", {}), other.get("job", "job.py")
    runs.run("a1")
    runs.run(("a2", facts), job=job)
    assert runs.counted() == ["a1", "a2"]
    runs.run(("a3", facts), job=job, after_days=40)
    assert runs.counted() == ["a3"]


def test_a_job_that_changed_along_with_its_contract_starts_afresh(runs):
    runs.run("a1")
    edited = contract(outputs=[{**A, "saveMode": "overwrite"}, B])
    runs.run(("a2", {"save_mode": "overwrite"}), terms=edited)
    assert runs.counted() == ["a2"]


@pytest.mark.parametrize("mode", ["enforce", "warn"])
@pytest.mark.parametrize("mistake", [("a1", BAD | {"save_mode": "ignore"}), "x1"])
def test_a_mistake_is_forgotten_once_the_job_is_mended(runs, mistake, mode):
    runs.run(mistake, mode=mode)
    assert len(runs.counted()) == 1
    runs.run("a2")
    assert runs.counted() == ["a2"]


def test_a_blocked_write_is_the_next_one_but_the_landed_one_is_kept(runs):
    runs.run("a1")
    runs.run(("a2", BAD))
    runs.run(("a3", BAD))
    assert runs.counted() == ["a1", "a3"]
    assert runs.counted(upcoming) == ["a3"]
    assert [it.blocked for it in load_evidence(runs.folder).records] == [False, True]


def test_a_write_for_each_partition_is_one_record(runs):
    runs.run(*(("a", {"target": f"/a/day={day}"}) for day in range(5)))
    assert len(list(runs.folder.iterdir())) == 1


def test_an_allowed_drop_is_recorded(runs):
    terms = contract(outputs=[{**A, "saveMode": "overwrite"}])
    runs.run(("a1", {"operation": "drop", "save_mode": None}), "a2", terms=terms)
    assert runs.counted() == ["a1", "a2"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "damaged"),
        (b'{"formatVersion": 1, "contractId": "jo', "damaged"),
        (b"\xff\xfe\x00", "damaged"),
        (b"[]", "damaged"),
        (b'{"formatVersion": 1}', "damaged"),
        (b'{"formatVersion": 99}', "upgrade"),
    ],
)
def test_an_unreadable_file_is_named_and_the_rest_are_read(runs, content, reason):
    runs.run("a1")
    (runs.folder / "bad.json").write_bytes(content)
    (skipped,) = load_evidence(runs.folder).skipped
    assert skipped.source == str(runs.folder / "bad.json")
    assert reason in skipped.reason
    assert runs.counted() == ["a1"]


def test_any_name_is_saved_inside_the_folder_in_the_stored_format(tmp_path):
    record = verify(contract(), observed()).to_record()
    record = record.model_copy(update={"contract_id": "../é" * 200, "output": ".."})
    path = save_record(record, tmp_path / "new")
    assert list((tmp_path / "new").iterdir()) == [path]
    assert json.loads(path.read_text()) == record.to_json()
    assert load_evidence(tmp_path).records == (record,)


def test_concurrent_jobs_lose_nothing_and_a_reader_sees_no_half_file(tmp_path):
    def job(number):
        saver = EvidenceSaver(str(tmp_path), f"job{number}.py")
        saver.save(verify(contract(), observed(save_mode="append")))
        saver.finish()
        return load_evidence(tmp_path).skipped

    with ThreadPoolExecutor(8) as pool:
        assert not any(pool.map(job, range(24)))
    assert len(load_evidence(tmp_path).records) == len(list(tmp_path.iterdir())) == 24


def test_a_folder_that_cannot_be_used_is_refused_before_the_job(tmp_path):
    (tmp_path / "file").touch()
    for folder in (str(tmp_path / "file"), "s3://bucket/evidence"):
        with pytest.raises(ConfigurationError, match="folder"):
            EvidenceSaver(folder, "job.py")


def test_a_folder_that_fails_later_stops_no_job(tmp_path, caplog):
    saver = EvidenceSaver(str(tmp_path / "gone"), "job.py")
    (tmp_path / "gone").rmdir()
    (tmp_path / "gone").touch()
    with caplog.at_level(logging.ERROR):
        saver.save(verify(contract(), observed()))
    assert "Evidence cannot be saved" in caplog.text
