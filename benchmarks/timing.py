"""Time contenders side by side, and print the result."""

import platform
import re
import statistics
from pathlib import Path
from time import perf_counter

from benchmarks.workload import seed_batch


def interleaved(contenders, rounds):
    """Return each contender's median seconds a call. A contender takes the number of the call.

    They alternate call by call, after one round untimed. So a noisy moment falls on all alike, and
    each finds the caches as another left them, as a loader does after the model's step.
    """
    times = {name: [] for name in contenders}
    for number in range(rounds + 1):
        for name, contender in contenders.items():
            start = perf_counter()
            contender(number)
            times[name].append(perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def race(draws, nodes, size, *, rounds):
    """Time samplers. Every call has new seeds, so none finds its rows in the cache."""
    seeds = [seed_batch(nodes, size, number) for number in range(rounds + 1)]
    calls = {name: lambda n, draw=draw: draw(seeds[n], n) for name, draw in draws.items()}
    return interleaved(calls, rounds)


def processor():
    """Name the CPU. A virtual machine may give only its make, so its family and model follow."""
    if not (info := Path("/proc/cpuinfo")).exists():
        return platform.processor()
    fields = dict(re.findall(r"(?m)^(.+?)\s*: (.*)", info.read_text()))
    numbers = f"family {fields.get('cpu family')}, model {fields.get('model')}"
    return f"{fields.get('model name', platform.machine())} ({numbers})"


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
