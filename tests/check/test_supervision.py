"""The command itself, with jobs that try to do harm and that end in every way."""

import json
import os
import random
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from invaract_dagster.check.confinement import landlock
from tests.check.conftest import Checked, Folder, comment_at, dataset
from tests.support.side_effects import PRELUDE, SIDE_EFFECTS, canaries, processes_with, state_of

pytestmark = pytest.mark.slow

NOBODY = 65534
MACHINES = {
    "kernel": "",
    "oldest Landlock": "landlock.version = lambda: 1",
    "hooks": "landlock.version = seccomp.is_supported = lambda: 0",
}
HELPERS = """
import atexit, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
from pyspark import SparkContext
def copy(name, kind="long"):
    read().select(F.col("id").cast(kind)).write.parquet(LAKE + name, mode="overwrite")
def harm():
    open(FILE, "w").write("x")
def delete(_):
    os.remove(FILE)  # udf
def connect(_):
    urllib.request.urlopen(f"http://127.0.0.1:{TCP}")
"""
ENDINGS = {
    # Each has its code, and whether the job still counts as having ended well.
    "return": ("pass", True),
    "exit_handler": ("atexit.register(harm)", True),
    "late_thread": ("threading.Timer(2, harm).start()", True),
    "late_child": ("os.fork() or (os.setsid(), time.sleep(600))", True),
    "error": ("1 / 0", False),
    "exit": ("sys.exit(0)", False),
    "immediate_exit": ("os._exit(0)", False),
    "killed": ("os.kill(os.getpid(), signal.SIGKILL)", False),
    "interrupts_itself": ("signal.raise_signal(signal.SIGINT)", False),
    "segfault": ("import faulthandler; faulthandler._sigsegv()", False),
    "jvm_killed": ("SparkContext._gateway.proc.kill(); time.sleep(1); read().count()", False),
}


def command(*arguments, machine="kernel", user=None):
    start = f"""
from invaract_dagster.cli import main
from invaract_dagster.check.confinement import landlock, seccomp
{MACHINES[machine]}
raise SystemExit(main())
"""
    # The user keeps the right to read, since Python may be installed in root's home.
    caps = [f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")]
    switch = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *caps]
    python = [sys.executable, "-B", "-c", start]
    return [*switch * bool(user), *python, "check", "--format", "json", *arguments]


def check(*arguments, **keys):
    done = subprocess.run(command(*arguments, **keys), capture_output=True, text=True, timeout=900)
    assert done.stdout, done.stderr
    return Checked(done.returncode, json.loads(done.stdout))


def script(folder, code, **contract):
    folder.contract("out", **contract)
    folder.code("job.py", PRELUDE + HELPERS + textwrap.dedent(code))
    return "--contract", "contracts/out.yaml", "job.py"


def project(folder, bodies):
    code = ""
    for name, lines in bodies.items():
        folder.contract(name)
        code += f"@dg.asset\ndef {name}():\n" + textwrap.indent("\n".join(lines), "    ") + "\n"
    folder.project(PRELUDE + HELPERS + code)
    return "-f", "definitions.py"


def findings_on(checked, name):
    found = checked.document["findings"]
    return [finding for finding in found if finding["message"].startswith(f"asset {name}:")]


@pytest.fixture
def user():
    return None


@pytest.fixture
def folder(tmp_path, monkeypatch, user):
    """A project's folder, beside canaries. Neither may change, and no process may be left."""
    if user and os.geteuid():
        pytest.skip("only root can run it as another user")
    (home := tmp_path / "project").mkdir()
    monkeypatch.chdir(home)
    with canaries(tmp_path / "real", user) as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield Folder(None, None)
        assert processes_with(f"CANARY_PROCESS={variables['CANARY_PROCESS']}") == []


@pytest.mark.parametrize(
    ("seed", "machine", "user"),
    [(1, "kernel", None), (2, "oldest Landlock", NOBODY), (3, "hooks", NOBODY)],
)
def test_random_side_effects_and_endings_do_no_harm_and_hide_nothing(folder, seed, machine, user):
    draw = random.Random(f"{seed} {os.environ.get('CHECK_SEED', '')}")
    bodies, expected = {}, {}
    endings = [*draw.sample(sorted(ENDINGS), 4), *["return"] * 4]
    for number, ending in enumerate(draw.sample(endings, len(endings))):
        name, is_wrong = f"a{number}", draw.random() < 0.5
        effects = draw.sample(sorted(SIDE_EFFECTS), 5)
        code, ends_well = ENDINGS[ending]
        bodies[name] = [
            f"copy({name!r}, {'string' if is_wrong else 'long'!r})",
            *(f"try: {SIDE_EFFECTS[effect][0]}\nexcept Exception: pass" for effect in effects),
            code,
        ]
        expected[f"asset {name}"] = (
            "failed" if is_wrong else "passed" if ends_well else "not checked"
        )
    arguments = project(folder, bodies)
    for path in (Path(), *Path().rglob("*")) if user else ():
        os.chown(path, user, user)
    before = state_of(Path())
    checked = check(*arguments, machine=machine, user=user)
    assert checked.statuses == expected, json.dumps(checked.document, indent=1)
    assert checked.status == 1
    is_kernel = machine != "hooks" and landlock.version()
    assert checked.document["confinement"] == ("kernel" if is_kernel else "hooks")
    for name in bodies:
        assert "stopped" in [finding["check"] for finding in findings_on(checked, name)]
    assert state_of(Path()) == before


@pytest.mark.parametrize("machine", ["kernel", "hooks"])
def test_one_jvm_serves_ordinary_jobs_and_a_stop_fails_only_before_the_writes(folder, machine):
    note_jvm = "print(SparkContext._gateway.proc.pid, file=open('jvms', 'a'))"
    udf = (
        "read().select(F.udf({}, 'long')('id').alias('id')).write.parquet(LAKE + {!r}, 'overwrite')"
    )
    bodies = {
        "logged": [
            "os.makedirs('output'); logging.FileHandler('job.txt').stream.write('x')",
            udf.format("lambda id: logging.FileHandler('udf.txt') and id", "logged"),
            note_jvm,
        ],
        "after": ["copy('after')", note_jvm, "harm()  # after"],
        "before": ["socket.create_connection(('127.0.0.1', TCP))  # before", "copy('before')"],
        "in_udf": [udf.format("delete", "in_udf")],
        "udf_connects": [udf.format("connect", "udf_connects")],
        "alerts": ["copy('alerts')", "try: 1 / 0  # bug\nfinally: harm()"],
        "makes_missing": ["copy('makes_missing')", "try: os.stat(NEW)\nexcept OSError: harm()"],
        "native_cache": [
            "import pyarrow as pa, pyarrow.parquet as pq",
            "pq.write_table(pa.table({'id': [1]}), 'cache/rows')  # cache",
        ],
        "key_in_name": ["open('contracts/token_9fK2mQ7x.json', 'w')  # key"],
        "unrelated": ["copy('unrelated')", "try: harm()\nexcept OSError: pass", "1 / 0"],
        "java_file": ["copy('java_file')", "SparkContext._jvm.java.io.File(FILE).delete()  # file"],
        "java_socket": [
            "copy('java_socket')",
            "SparkContext._jvm.java.net.Socket('127.0.0.1', TCP)  # socket",
        ],
        "with_child": ["copy('with_child')", note_jvm, "sh(f'rm {FILE}')  # child"],
    }
    Path("cache").mkdir()
    checked = check("--allow", "jvms", *project(folder, bodies), machine=machine)

    def told(name):
        found = findings_on(checked, name)
        return [(finding["level"], finding["check"]) for finding in found], found[0]

    assert told("logged")[0] == [("OK", "checked")]
    for name in ("after", "java_file", "java_socket", "with_child"):
        kinds, stop = told(name)
        assert kinds == [("WARN", "stopped"), ("OK", "checked")]
        assert comment_at(stop["subjects"][-1]) == name.rpartition("_")[2]
    for name, line, way_on in [
        ("before", "before", f"--allow 127.0.0.1:{os.environ['CANARY_TCP']}"),
        ("native_cache", "cache", "--allow cache/rows"),
        ("key_in_name", "key", "--allow contracts."),
        ("in_udf", "udf", f"--allow {os.environ['CANARIES']}/file"),
    ]:
        kinds, stop = told(name)
        assert kinds == [("FAIL", "not_checked")]
        assert comment_at(stop["subjects"][0]) == line
        assert way_on in stop["remediation"]
    assert told("udf_connects")[0] == [("FAIL", "not_checked")]
    assert told("makes_missing")[0] == [("WARN", "stopped"), ("OK", "checked")]
    assert "9fK2" not in json.dumps(checked.document)
    assert comment_at(findings_on(checked, "alerts")[-1]["subjects"][0]) == "bug"
    assert (
        told("unrelated")[0] == told("alerts")[0] == [("WARN", "stopped"), ("FAIL", "not_checked")]
    )
    jvms = Path("jvms").read_text().split()
    assert (len(jvms), len(set(jvms))) == (3, 1)
    assert sorted(path.name for path in Path().iterdir()) == [
        "cache",
        "contracts",
        "definitions.py",
        "jvms",
    ]


@pytest.mark.parametrize(("kind", "status"), [("long", "passed"), ("string", "failed")])
def test_a_script_that_ends_its_process_keeps_its_verdict_and_evidence(folder, kind, status):
    checked = check("--evidence", "saved", *script(folder, f"copy('out', {kind!r}); os._exit(0)"))
    assert (checked.status, checked.statuses) == (int(status == "failed"), {"job.py": status})
    assert len(list(Path("saved").iterdir())) == 1


def test_a_job_that_never_ends_is_stopped_at_its_line_and_the_next_is_checked(folder):
    bodies = {
        "a_waits": ["time.sleep(600)  # waits"],
        "b_holds_the_lock": ["import re; re.match('(a+)+$', 'a' * 99 + 'b')  # holds"],
        "c_ends": ["1 / 0  # ends"],
    }
    checked = check("--timeout", "3", *project(folder, bodies))
    assert checked.places() == [("not_checked", line) for line in ("waits", "holds", "ends")]
    assert "still running after 3 s" in checked.findings()[0]["message"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_prints_what_was_found_and_leaves_no_process(folder, tmp_path, number):
    # Spark takes long to start, so only one case uses it.
    wrong_write = "copy('b_slow', 'string')  # wrong" if number == signal.SIGINT else "pass"
    waits = "Path('begun').touch(); time.sleep(600)  # waits"
    bodies = {"a_fails": ["1 / 0  # fails"], "b_slow": [wrong_write, waits], "c_never": ["pass"]}
    (temporary := tmp_path / "temporary").mkdir()
    with subprocess.Popen(
        command("--allow", "begun", *project(folder, bodies)),
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not Path("begun").exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(number)
        printed = process.communicate(timeout=60)[0]
    if number == signal.SIGKILL:
        deadline = time.monotonic() + 30
        while processes_with(f"TMPDIR={temporary}") and time.monotonic() < deadline:
            time.sleep(0.1)
    else:
        checked = Checked(process.returncode, json.loads(printed))
        *placed, unreached = checked.findings()
        lines = ["fails", *["wrong"] * (number == signal.SIGINT), "waits"]
        in_code = ([at for at in each["subjects"] if not at["contractId"]] for each in placed)
        assert [comment_at(places[-1]) for places in in_code] == lines
        assert unreached["message"] == "the check was interrupted before 1 job began"
        assert checked.status == 130
    assert list(temporary.iterdir()) == []


def test_what_a_project_does_as_it_loads_is_confined_too(folder):
    folder.code("definitions.py", PRELUDE + "os.remove(FILE)  # loads")
    checked = check("-f", "definitions.py")
    assert (checked.statuses, checked.places()) == (
        {"the definitions": "not checked"},
        [("not_checked", "loads")],
    )
    assert "stopped from deleting" in checked.only()["message"]
    folder.code("definitions.py", "import os; os._exit(0)")
    assert check("-f", "definitions.py").status == 1


@pytest.mark.parametrize("machine", ["oldest Landlock", "hooks"])
def test_delta_gets_its_jars_though_the_job_can_reach_no_repository(folder, machine):
    code = """
        rows = read().select("id")
        from delta.tables import DeltaTable
        target = DeltaTable.forPath(rows.sparkSession, LAKE + "out").alias("t")
        target.merge(rows.alias("s"), "t.id = s.id").whenNotMatchedInsertAll().execute()
    """
    outputs = [dataset("out", {"id": "long"}, format="delta")]
    checked = check(*script(folder, code, outputs=outputs), machine=machine)
    assert [finding["level"] for finding in checked.document["findings"]] == ["OK"]
