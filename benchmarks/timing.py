"""What the benchmarks share: a stopwatch, peak memory, and the verdict."""

import resource
import sys
import time


def timed(function):
    """Return a call's result and its wall time in seconds."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def best_times(functions, seconds=1.0):
    """Warm each function up, call them in turn for a while, and return each one's best time."""
    best = [timed(function)[1] for function in functions]
    stop, rounds = time.perf_counter() + seconds, 0
    while rounds < 3 or time.perf_counter() < stop:
        best = [
            min(time_, timed(function)[1]) for time_, function in zip(best, functions, strict=True)
        ]
        rounds += 1
    return best


def peak_gigabytes():
    """Return this process's largest resident size so far."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def finish(targets):
    """Print whether each target is met, and exit with status 1 unless all are."""
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':6} {target}")
    sys.exit(0 if all(targets.values()) else 1)
