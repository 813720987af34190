"""Findings about a sampler's behavior over many batches."""

from workbench.findings.catalogue.entry import Entry

ENTRIES: tuple[Entry, ...] = (
    Entry(
        "biased-draws",
        "error",
        "A neighbor, or a set of neighbors, is drawn more or less often than its exact chance.",
        "Check the bounds of each random integer, and how weights become chances.",
    ),
    Entry(
        "correlated-draws",
        "error",
        "Draws that should be independent move together: across rows, calls, hops or states.",
        "Seed one generator from `random_state`, once, and take new numbers for every row.",
    ),
    Entry(
        "not-reproducible",
        "error",
        "Two runs with one random state give different edges, or the same in another order.",
        "Draw only from a generator that `random_state` seeds.",
    ),
    Entry(
        "sampler-crashed",
        "error",
        "A valid input raised an exception, killed the process or hung. Only a warning for an "
        "exception on an unusual input, such as a fanout of 0.",
        "Run `report.counterexample.script()`. For a sampler that is only slow, raise `timeout`.",
    ),
    Entry(
        "accepts-bad-seed",
        "warning",
        "A seed that is not in the graph returns a batch or kills the process.",
        "Check the range of the seeds, and raise an exception.",
    ),
)
