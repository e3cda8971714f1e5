"""The whole `check` command, against the same check with no supervision and no confinement.

Both start a new Python and a new JVM. The projects have 1 and 100 assets.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.project import contract_folder
from benchmarks.timing import interleaved, misses_limit, seconds

SIZES, ROUNDS, LIMIT = (1, 100), 3, 1.1
DEFINITIONS = """
import dagster as dg
from benchmarks.check import copying
from invaract_dagster import govern
defs = govern(dg.Definitions(copying({size}, "/lake")), {contracts!r})
"""
COMMANDS = {
    "confined": ["-m", "invaract_dagster", "check"],
    "unconfined": [
        "-c",
        "import sys; from tests.support.checks import check_on as c; exit(c(None, sys.argv[1:]))",
    ],
}


def misses(size):
    with contract_folder(size) as contracts, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "definitions.py")
        file.write_text(DEFINITIONS.format(size=size, contracts=str(contracts)))

        def timer(start):
            command = [sys.executable, *start, "-f", str(file)]
            return lambda: seconds(lambda: subprocess.run(command, check=True, capture_output=True))

        times = interleaved({name: timer(start) for name, start in COMMANDS.items()}, ROUNDS, 0)
    return misses_limit(f"A confined check of {size}", *times.values(), LIMIT)


if __name__ == "__main__":
    sys.exit(any([misses(size) for size in SIZES]))  # noqa: C419 - each size is to be run
