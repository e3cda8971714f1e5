"""Timing arms against each other."""

import statistics
import time
from collections.abc import Callable


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def interleaved(arms: dict[str, Callable[[], float]], rounds: int, warm_up: int = 1):
    """Each arm's median. They take turns, in rotating order, so that load falls on all alike."""
    names, samples = list(arms), {name: [] for name in arms}
    for turn in range(warm_up + rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(arms[name]())
    return {name: statistics.median(times[warm_up:]) for name, times in samples.items()}


def misses_limit(what: str, ours: float, baseline: float, limit: float) -> bool:
    """Print the ratio of two times, and return whether it is over the limit."""
    print(
        f"{what}: {ours:.2f} s against {baseline:.2f} s, {ours / baseline:.2f}x of at most {limit}x"
    )
    return ours / baseline > limit
