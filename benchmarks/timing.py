"""Measures arms against each other, so that a change in the host's speed falls on all alike."""

import ctypes
import gc
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from benchmarks.results import Ratio

_PR_SET_CHILD_SUBREAPER = 36


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def cpu_seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def cpu_seconds_outside_collector(action: Callable[[], object]) -> float:
    """Leave out garbage collection, whose cost comes in jumps and depends on all that is alive."""
    marks = []
    gc.callbacks.append(lambda phase, info: marks.append(time.process_time()))
    try:
        return cpu_seconds(action) - (sum(marks[1::2]) - sum(marks[::2]))
    finally:
        gc.callbacks.pop()


def cpu_seconds_with_children(action: Callable[[], object]) -> float:
    """Count every process that the action starts, and wait until they have all ended."""
    # A JVM outlives the Python that started it. This process adopts it, to be told of its time.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    start = sum(os.times()[:4])
    action()
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(os.times()[:4]) - start


def interleaved(arms: dict[str, Callable[[], float]], rounds: int, warm_up: int = 1):
    """Return each arm's median. They take turns in this process, in rotating order."""
    names, samples = list(arms), {name: [] for name in arms}
    for turn in range(warm_up + rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(arms[name]())
    return {name: statistics.median(times[warm_up:]) for name, times in samples.items()}


def side_by_side(arms: Sequence[Callable[[], object]], cores: set[int] | None = None) -> list:
    """Run the arms at once, each in a new Python, and return what they return.

    They should measure CPU time, since they compete for the cores.
    """

    def run(arm):
        context, allowed = multiprocessing.get_context("spawn"), cores or os.sched_getaffinity(0)
        with ProcessPoolExecutor(1, context, os.sched_setaffinity, (0, allowed)) as process:
            return process.submit(arm).result()

    with ThreadPoolExecutor(len(arms)) as threads:
        return list(threads.map(run, arms))


def each_on_one_core(comparisons: Sequence[Sequence[Callable[[], object]]]) -> list[list]:
    """Run the arms of each comparison side by side on one core, and use all the cores.

    The kernel then makes the arms take turns every few milliseconds.
    """
    free = list(os.sched_getaffinity(0))

    def run(arms):
        core = free.pop()
        try:
            return side_by_side(arms, {core})
        finally:
            free.append(core)

    with ThreadPoolExecutor(len(free)) as threads:
        return list(threads.map(run, comparisons))


def tenfold_growth(
    mean_cost: Callable[[int, int, str], tuple[float, float]],
    size: int,
    scenarios: Collection[str],
    time_limit: float,
    output_limit: float,
) -> list[Ratio]:
    """Compare one project of ten times the size with ten projects of this size, in each scenario.

    The two arms then last about as long. `mean_cost` takes a size, a number of projects and a
    scenario, and returns the CPU seconds and the kilobytes of output of one project.
    """
    comparisons = [
        [partial(mean_cost, 10 * size, 1, name), partial(mean_cost, size, 10, name)]
        for name in scenarios
    ]
    ratios = []
    for name, (large, small) in zip(scenarios, each_on_one_core(comparisons), strict=True):
        what = f"{name}, {10 * size:,} against {size:,}"
        ratios.append(Ratio(what, large[0], small[0], time_limit, "CPU s"))
        ratios.append(Ratio(f"{what}: output", large[1], small[1], output_limit, "kB"))
    return ratios
