"""A tick that lints 1,000 assets, against `invaract-dagster lint` of their contracts and writes.

A tick replays each asset's recorded write, so the command is given the same writes as evidence. The
command is timed less its imports, and the tick less the daemon's storing of its results.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from functools import partial

import dagster as dg

from benchmarks.project import assets, contract_folder, materialized_instance, recorded_writes
from benchmarks.results import Ratio, report
from benchmarks.timing import cpu_seconds_outside_collector, interleaved, seconds
from invaract_dagster import cli, govern
from invaract_dagster.evidence.files import save_record

ROUNDS, LIMIT = 3, 2
DAGSTERS_TIMEOUT = 60


class Sensor:
    def __init__(self, size, folder, instance):
        self.defs = govern(dg.Definitions(assets=assets(size)), folder)
        self.sensor = self.defs.resolve_sensor_def("contract_lint_sensor")
        self.instance, self.cursor, self.events = instance, None, []

    def tick(self):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        result = self.sensor.evaluate_tick(context)
        self.cursor, self.events = result.cursor, result.asset_events
        dg.serialize_value(result)


def first_tick_time(size, instance) -> float:
    with contract_folder(size) as folder:
        sensor = Sensor(size, folder, instance)
        taken = cpu_seconds_outside_collector(sensor.tick)
    assert sum(each.passed for each in sensor.events) == size
    return taken


def command_time(size, *options) -> float:
    with contract_folder(size) as folder, contextlib.redirect_stdout(io.StringIO()):
        return cpu_seconds_outside_collector(lambda: cli.main(["lint", str(folder), *options]))


def against_command(size, instance) -> list[Ratio]:
    with tempfile.TemporaryDirectory() as evidence:
        for record in recorded_writes(size):
            save_record(record, evidence)
        arms = {
            "tick": partial(first_tick_time, size, instance),
            "with evidence": partial(command_time, size, "--evidence", evidence),
            "without": partial(command_time, size),
        }
        tick, with_evidence, without = interleaved(arms, ROUNDS, warm_up=0).values()
    return [
        Ratio(f"A tick that lints {size:,} assets", tick, with_evidence, LIMIT, "CPU s"),
        Ratio("The same, against the command with no evidence", tick, without, None, "CPU s"),
    ]


def against_timeout(size, instance) -> list[Ratio]:
    """Tick, and store the results as the daemon would, until a tick has nothing to report."""
    times, reported = [], 0
    with contract_folder(size) as folder:
        sensor = Sensor(size, folder, instance)
        while not times or sensor.events:
            times.append(seconds(sensor.tick))
            reported += len(sensor.events)
            for event in sensor.events:
                instance.report_runless_asset_event(event)
    assert reported == size
    what = f"The longest of {len(times)} ticks over {size:,} assets"
    return [Ratio(what, max(times), DAGSTERS_TIMEOUT, 1)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=1000)
    parser.add_argument(
        "--timeout", action="store_true", help="compare every tick with Dagster's timeout instead"
    )
    arguments = parser.parse_args()
    compare = against_timeout if arguments.timeout else against_command
    with materialized_instance(arguments.assets) as instance:
        return report(*compare(arguments.assets, instance))


if __name__ == "__main__":
    sys.exit(main())
