"""A tick that lints 1,000 assets, against `invaract-dagster lint` of their contracts.

The command is timed less its imports, and the tick less the daemon's storing of its results. Then
no tick over 10,000 assets may take Dagster's 60 seconds.
"""

import contextlib
import io
import sys

import dagster as dg

from benchmarks.project import assets, contract_folder, materialized_instance
from benchmarks.timing import interleaved, misses_limit, seconds
from invaract_dagster import govern
from invaract_dagster.cli import main

SIZE, ROUNDS, LIMIT = 1000, 5, 2
LARGE, MOST_SECONDS = 10_000, 60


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


def first_tick(instance):
    with contract_folder(SIZE) as folder:
        sensor = Sensor(SIZE, folder, instance)
        taken = seconds(sensor.tick)
    assert sum(each.passed for each in sensor.events) == SIZE
    return taken


def command():
    with contract_folder(SIZE) as folder, contextlib.redirect_stdout(io.StringIO()):
        return seconds(lambda: main(["lint", str(folder)]))


def longest_tick_of_large_project():
    times, reported = [], 0
    with contract_folder(LARGE) as folder, materialized_instance(LARGE) as instance:
        sensor = Sensor(LARGE, folder, instance)
        while not times or sensor.events:
            times.append(seconds(sensor.tick))
            reported += len(sensor.events)
            for event in sensor.events:
                instance.report_runless_asset_event(event)
    assert reported == LARGE
    print(f"Ticks over {LARGE} assets, the last of them quiet:", *(f"{it:.1f} s" for it in times))
    return max(times)


if __name__ == "__main__":
    with materialized_instance(SIZE) as small:
        medians = interleaved({"tick": lambda: first_tick(small), "command": command}, ROUNDS)
    missed = misses_limit(f"A tick over {SIZE} assets", *medians.values(), LIMIT)
    sys.exit(longest_tick_of_large_project() > MOST_SECONDS or missed)
