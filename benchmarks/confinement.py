"""The whole `check` command, against the same check with no supervision and no confinement.

Each starts a new Python and a new JVM, and the time of all their processes counts.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.project import contract_folder
from benchmarks.results import Ratio, report
from benchmarks.timing import cpu_seconds_with_children, side_by_side

LIMIT = 1.1
DEFINITIONS = """
from benchmarks.check import copying
from invaract_dagster import govern
defs = govern(copying({size}, "/lake"), {contracts!r})
"""
CONFINED = ["-m", "invaract_dagster", "check"]
UNCONFINED = [
    "-c",
    "import sys; from tests.support.checks import check_on as c; exit(c(None, sys.argv[1:]))",
]


def command_time(start, file) -> float:
    command = [sys.executable, *start, "-f", str(file)]
    return cpu_seconds_with_children(
        partial(subprocess.run, command, check=True, capture_output=True)
    )


def compare(size) -> Ratio:
    with contract_folder(size) as contracts, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "definitions.py")
        file.write_text(DEFINITIONS.format(size=size, contracts=str(contracts)))
        times = side_by_side([partial(command_time, each, file) for each in (CONFINED, UNCONFINED)])
    return Ratio(f"A confined check, in a project of {size:,}", *times, LIMIT, "CPU s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, nargs="+", default=[1, 20])
    return report(*map(compare, parser.parse_args().assets))


if __name__ == "__main__":
    sys.exit(main())
