"""Load a large edge list with ``wb.load`` and with ``networkx.read_edgelist``.

    python -m benchmarks.loading           one million rows
    python -m benchmarks.loading --full    ten million, which takes networkx minutes and 3 GiB

There is one integer id for every ten rows. Each load runs in a process of its own, and its memory
is the peak above what that process held after its imports.
"""

import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import print_table


def write_edges(folder, rows):
    path = Path(folder, f"{rows}.txt")
    src, dst = np.random.default_rng(0).integers(1, rows // 10 + 1, (2, rows))
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    pyarrow.csv.write_csv(pa.table({"src": src, "dst": dst}), path, options)
    return path


def measure(reader, path):
    """Return the seconds, the CPU seconds and the bytes that one load takes."""
    import networkx as nx
    import pandas  # noqa: F401 (pyarrow imports it on first use)

    from workbench import load
    from workbench._progress import reporting_to

    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    wall, cpu = time.perf_counter(), time.thread_time()
    try:
        with reporting_to(lambda *_: None):
            if reader == "wb.load":
                load(path)
            else:
                nx.read_edgelist(path, nodetype=int, create_using=nx.DiGraph)
    finally:
        done.set()
    return time.perf_counter() - wall, time.thread_time() - cpu, max(sizes) - sizes[0]


def main(rows):
    runs = [("wb.load", rows // 10), ("wb.load", rows), ("networkx.read_edgelist", rows)]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: write_edges(folder, size) for size in (rows // 10, rows)}
        for reader, size in runs:
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                results.append(fresh.submit(measure, reader, paths[size]).result())
    print_table(
        "Loading an edge list",
        ["Reader", "Rows", "Time", "CPU time", "Peak memory"],
        [
            [reader, f"{size:,}", f"{wall:.2f} s", f"{cpu:.2f} s", f"{peak / 2**20:,.0f} MiB"]
            for (reader, size), (wall, cpu, peak) in zip(runs, results, strict=True)
        ],
    )
    small, ours, theirs = map(np.array, results)
    (wall, cpu, memory), growth = theirs / ours, ours[:2] / small[:2]
    print(f"\n{wall:.0f} times as fast as networkx ({cpu:.0f} in CPU time), in {1 / memory:.0%} of")
    print(f"its memory. Ten times the rows take {growth[0]:.1f} times as long ({growth[1]:.1f}).")


if __name__ == "__main__":
    main(10_000_000 if "--full" in sys.argv else 1_000_000)
