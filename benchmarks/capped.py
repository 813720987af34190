"""Draw from a store that is larger than the memory allowed. Linux only.

The kernel caps this process's private memory. The page cache is not private, so a machine that has
no room for the store is imitated by dropping all of its pages before a batch.
"""

import os
import resource
import statistics
import subprocess
import sys
from time import perf_counter, sleep

import psutil

import workbench as wb
from benchmarks import workload
from benchmarks.timing import milliseconds, print_table
from workbench.findings.limits import SETTING
from workbench.findings.words import byte_size
from workbench.graph.store import SETTLED_SECONDS

CAP = 2**29


def batch(path, size, number, *, evict):
    """Return the seconds of one draw, and the bytes that it read from the disk."""
    if evict:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    graph, process = wb.load(path), psutil.Process()
    seeds = workload.seed_batch(graph.num_nodes, size, number)
    read, start = process.io_counters().read_bytes, perf_counter()
    wb.sample(graph, seeds, workload.HOP_FANOUTS)
    return perf_counter() - start, process.io_counters().read_bytes - read


def capped():
    path, rows = workload.store_path(1.0), []
    sleep(SETTLED_SECONDS)  # or a store that was just built would be verified for each batch
    seconds, read = batch(path, 32, 0, evict=True)  # loads the kernels too
    rows.append(["32, as a process's first draw", "", milliseconds(seconds), byte_size(read)])
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    for size in (32, 1024):
        turns = [
            (batch(path, size, n, evict=True), batch(path, size, n, evict=False)) for n in range(3)
        ]
        cold, warm = (statistics.median(turn[side][0] for turn in turns) for side in (0, 1))
        read = statistics.median(turn[0][1] for turn in turns)
        rows.append(
            [
                f"{size:,}",
                milliseconds(warm),
                f"{milliseconds(cold)}, {cold / warm:.0f}×",
                byte_size(read),
            ]
        )
    title = f"A store of {byte_size(path.stat().st_size)} under a cap of {byte_size(CAP)}"
    print_table(title, ["Seeds", "Pages cached", "No page cached", "Read from disk"], rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        capped()
    else:
        workload.stored_graph()
        env = {**os.environ, SETTING: str(CAP / 2**30), "OPENBLAS_NUM_THREADS": "1"}
        subprocess.run([sys.executable, "-m", __spec__.name, "child"], env=env, check=True)
