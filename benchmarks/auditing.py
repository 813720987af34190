"""What an audit costs, as a multiple of drawing the same batch with the NumPy back end.

The graph is indexed before the clock starts. Run it with ``python -m benchmarks.auditing``.
"""

from time import perf_counter

import workbench as wb
from benchmarks.timing import interleaved, milliseconds, print_table
from benchmarks.workload import EDGES, HOP_FANOUTS, seed_batch, stored_graph

SCALE = 0.1
FORMS = {
    "Sample": lambda sample: sample,
    "arrays with edge ids": lambda sample: [(h.src, h.dst, h.edge_ids) for h in sample.hops],
    "arrays without": lambda sample: [(h.src, h.dst) for h in sample.hops],
}


def costs(graph, size):
    """Return the batch's edges, and the seconds to draw it and to audit it in each form."""
    asked = {"seeds": seed_batch(graph.num_nodes, size, 0), "fanouts": HOP_FANOUTS}
    sample = wb.sample(graph, **asked, backend="numpy")

    def auditor(batch):
        return lambda _: wb.audit(graph, batch, **asked).raise_for_errors()

    contenders = {name: auditor(write(sample)) for name, write in FORMS.items()}
    contenders["draw"] = lambda _: wb.sample(graph, **asked, backend="numpy")
    return sample.num_edges, interleaved(contenders, rounds=7)


def main():
    graph = stored_graph(SCALE)
    start = perf_counter()
    wb.audit(graph, [tuple(ids[:1] for ids in graph.edges())])
    indexing = perf_counter() - start
    rows = []
    for size in (1024, 32):
        edges, seconds = costs(graph, size)
        ratios = [f"{seconds[name] / seconds['draw']:.2f}×" for name in FORMS]
        rows.append([f"{size:,}", f"{edges:,}", milliseconds(seconds["draw"]), *ratios])
    title = f"Audit over draw: {EDGES * SCALE / 1e6:g}M edges, fanouts {HOP_FANOUTS}"
    print_table(title, ["Seeds", "Edges", "Draw", *FORMS], rows)
    print(f"\nThe first audit without edge ids sorts the graph's pairs: {milliseconds(indexing)}.")


if __name__ == "__main__":
    main()
