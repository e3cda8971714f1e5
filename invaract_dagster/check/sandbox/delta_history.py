"""Gives a Delta stand-in enough of a past for time travel. Every version has the same rows."""

import json
import os
from datetime import datetime, timedelta, timezone
from pathlib import Path

KEEPS_HISTORY = {
    "delta.deletedFileRetentionDuration": "interval 36500 days",
    "delta.logRetentionDuration": "interval 36500 days",
}
"""The properties without which Delta refuses to read an old version."""

_FIRST_COMMIT = datetime(2000, 1, 1, tzinfo=timezone.utc)


def extend_history(table: Path, version: int) -> None:
    """Add empty commits until the table has this version, and one for any time up to tomorrow.

    Delta takes a commit's time from its file, and refuses a time after that of the last.
    """
    log = table / "_delta_log"
    count = len(list(log.glob("?" * 20 + ".json")))
    first, last = _FIRST_COMMIT.timestamp(), (datetime.now() + timedelta(days=2)).timestamp()
    os.utime(log / f"{0:020}.json", (first, first))
    for number in range(count, max(version, 1) + 1):
        details = {"timestamp": int(last * 1000), "operation": "WRITE", "operationParameters": {}}
        (commit := log / f"{number:020}.json").write_text(json.dumps({"commitInfo": details}))
        os.utime(commit, (last, last))
