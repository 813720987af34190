"""Time contenders side by side, and print the result."""

import statistics
from time import perf_counter, sleep

from benchmarks.workload import seed_batch


def interleaved(contenders, rounds, *, streak=1, pause=0.0):
    """Return each contender's median seconds a call. A contender takes the number of the call.

    They take turns, so a noisy moment falls on all alike. A turn is ``streak`` timed calls, after
    one untimed call and a ``pause`` in which the threads of the one before stop spinning.
    """
    times = {name: [] for name in contenders}
    for turn in range(rounds):
        first = turn * (streak + 1)
        for name, contender in contenders.items():
            sleep(pause)
            contender(first)
            for number in range(first + 1, first + 1 + streak):
                start = perf_counter()
                contender(number)
                times[name].append(perf_counter() - start)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def race(draws, nodes, size, *, rounds, streak, pause=0.0):
    """Time samplers. Every call has new seeds, so none finds its rows in the cache."""
    seeds = [seed_batch(nodes, size, number) for number in range(rounds * (streak + 1))]
    calls = {name: lambda n, draw=draw: draw(seeds[n], n) for name, draw in draws.items()}
    return interleaved(calls, rounds, streak=streak, pause=pause)


def beside(times, name, ours):
    """Spell a time, and how many times ours it is."""
    return f"{milliseconds(times[name])}, {times[name] / times[ours]:.1f}×"


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def print_table(title, header, rows):
    """Print a Markdown table, ready for the docs."""
    lines = [[str(cell) for cell in line] for line in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print(f"| {' | '.join(map(str.ljust, line, widths))} |", flush=True)
