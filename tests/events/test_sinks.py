import hashlib
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from invaract_dagster import ContractViolationError, InvaractError
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.events import FileSink, HttpSink, LogSink, delivery
from invaract_dagster.events.sinks import as_sinks
from invaract_dagster.guard import Guard
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.statement import Statement
from invaract_dagster.writes.outcome import WriteOutcome, WriteStatistics
from tests.support.writes import contract, observed, submit


def run_job(*sinks):
    """One write that passes and one that is refused."""
    with Guard([contract()], GuardSettings(sinks=as_sinks(sinks))) as guard:
        guard.receive(Statement([observed()]), guard.settings)
        with pytest.raises(ContractViolationError):
            guard.receive(Statement([observed(reads=())]), guard.settings)
    assert [report.passed for report in guard.reports] == [True, False]


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            http.received.append((body["status"], self.headers["Authorization"]))
            self.send_response(http.answers.pop(0) if http.answers else 200)
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", http.retry_after)
            self.end_headers()

        def log_message(self, *_):
            pass

    http = HTTPServer(("127.0.0.1", 0), Handler)
    http.received, http.answers, http.url = [], [], f"http://127.0.0.1:{http.server_port}/secret"
    http.retry_after = "0"
    threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
    yield http
    http.shutdown()
    http.server_close()


@pytest.mark.parametrize(
    ("level", "shown"), [("NOTSET", ["PASSED", "FAILED"]), ("WARNING", ["FAILED"])]
)
def test_the_log_sink_is_heard_where_logging_was_never_set_up(capsys, level, shown):
    logger = logging.getLogger(f"unheard_{level}")
    logger.propagate = False
    logger.setLevel(level)
    run_job(LogSink(logger.name))
    assert [json.loads(line)["status"] for line in capsys.readouterr().err.splitlines()] == shown


def test_every_sink_gets_every_event(tmp_path, caplog):
    caplog.set_level("INFO")
    events, path = [], tmp_path / "new" / "events.jsonl"
    run_job(events.append, path, "log")
    assert [(it["status"], it["writeKey"]) for it in events] == [
        ("PASSED", "/data/out#1"),
        ("FAILED", "/data/out#2"),
    ]
    assert [json.loads(line) for line in path.read_text().splitlines()] == events
    assert [json.loads(message) for message in caplog.messages] == events


def test_an_event_is_identified_by_its_content():
    events = []
    run_job(events.append)
    event = events[1]
    assert (event["eventType"], event["contract"]) == ("CONTRACT_VALIDATION", "job@1.0.0")
    assert set(event["violations"][0]) == {"type", "message", "remediation", "location"}
    event_id, _ = event.pop("eventId"), event.pop("schemaVersion")
    assert event_id == hashlib.sha256(json.dumps(event, sort_keys=True).encode()).hexdigest()


def test_a_failing_sink_is_logged_and_harms_no_other(caplog):
    def broken(event):
        event.clear()
        raise SystemExit("boom")

    events = []
    run_job(broken, events.append)
    assert [event["status"] for event in events] == ["PASSED", "FAILED"]
    assert "lost the FAILED event for /data/out#2: SystemExit: boom" in caplog.text


def test_a_hanging_sink_holds_up_no_write(caplog, monkeypatch):
    monkeypatch.setattr(delivery, "FLUSH_SECONDS", 0)
    release = threading.Event()
    run_job(lambda _: release.wait())
    release.set()
    assert "2 event(s) are undelivered" in caplog.text


def test_http_retries_with_the_token_from_the_environment(server, monkeypatch):
    monkeypatch.setenv("EVENTS_TOKEN", "t0ken\n")
    server.answers += [503, 429]
    run_job(HttpSink(server.url, token_env="EVENTS_TOKEN", backoff_seconds=0))
    assert server.received == [("PASSED", "Bearer t0ken")] * 3 + [("FAILED", "Bearer t0ken")]


@pytest.mark.parametrize(("status", "requests"), [(500, 6), (400, 2), (302, 2)])
def test_http_gives_up_and_logs_the_loss(server, caplog, status, requests):
    server.answers += [status] * 10
    run_job(HttpSink(server.url, backoff_seconds=0))
    assert len(server.received) == requests
    assert caplog.text.count(f"HTTP Error {status}") == 2
    assert "secret" not in caplog.text


def test_http_sends_nothing_without_its_token(server, caplog):
    run_job(HttpSink(server.url, token_env="NO_SUCH_TOKEN"))
    assert server.received == []
    assert "set the environment variable NO_SUCH_TOKEN" in caplog.text


@pytest.mark.parametrize("source", [7, "ftp://127.0.0.1/x", "http://me:pw@127.0.0.1/x"])
def test_what_is_no_sink_is_refused_at_once(source):
    with pytest.raises(InvaractError, match="sink"):
        as_sinks(source)


def test_only_a_sink_that_asks_hears_of_the_writes_that_landed(tmp_path):
    plain, path = [], tmp_path / "events.jsonl"
    sinks = as_sinks([plain.append, FileSink(path, event_types=["WRITE"])])
    with Guard([contract()], GuardSettings(sinks=sinks)):
        for end in (WriteOutcome.fail, lambda it: it.land(WriteStatistics(row_count=2)), repr):
            submit([observed()], outcome=(outcome := WriteOutcome()))
            end(outcome)
    assert [each["eventType"] for each in plain] == ["CONTRACT_VALIDATION"] * 3
    (event,) = map(json.loads, path.read_text().splitlines())
    assert (event["writeKey"], event["rowCount"], event["fileCount"]) == ("/data/out#2", 2, None)
    assert None not in event["job"].values()


def test_an_unknown_event_type_is_an_error():
    with pytest.raises(InvaractError, match="unknown event type 'WRITES'"):
        FileSink("events.jsonl", event_types=["WRITES"])


@pytest.mark.parametrize(("header", "pause"), [("2", 2), ("3600", 5), ("soon", 0.2), ("nan", 0.2)])
def test_the_http_sink_waits_as_long_as_it_is_asked_to(server, monkeypatch, header, pause):
    pauses, server.answers, server.retry_after = [], [429], header
    monkeypatch.setattr("invaract_dagster.events.sinks.time.sleep", pauses.append)
    HttpSink(server.url)({"status": "PASSED"})
    assert (pauses, len(server.received)) == ([pause], 2)


@pytest.mark.parametrize("kind", [LogSink, FileSink, HttpSink])
def test_a_sinks_class_is_refused_before_any_event_is_lost(kind):
    with pytest.raises(ConfigurationError, match=f"give {kind.__name__}"):
        as_sinks([kind])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("open-lineage", "Did you mean 'openlineage'"),
        ("OpenLineage", "Did you mean 'openlineage'"),
        ("logs", "Did you mean 'log'"),
        ("stdout", "write './stdout'"),
        ("https:/hooks.invalid/secret", "looks like a URL"),
        ("hooks.invalid:5000/secret", "looks like a URL"),
    ],
)
def test_a_misspelt_sink_is_no_file(text, words):
    with pytest.raises(ConfigurationError, match=words) as raised:
        as_sinks([text])
    assert "secret" not in str(raised.value)


def test_a_path_is_a_file_whatever_its_name(tmp_path):
    sinks = as_sinks(["./logs", "openlineage.jsonl", "http-events.jsonl", tmp_path / "logs"])
    assert [type(it) for it in sinks] == [FileSink] * 4


def test_a_misspelt_event_type_is_an_error_that_suggests_it():
    with pytest.raises(ConfigurationError, match="did you mean 'WRITE'"):
        as_sinks("log", ["writes"])
