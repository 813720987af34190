"""A draw on a GPU, and a loader beside its training step.

Beside torch, CuPy and NumPy it needs only lazy-loader, psutil and xxhash, and runs from a checkout.
The targets on an H100 are 0.5 ms for a uniform draw, 2 ms by weight, and a loader under a tenth of
a step.
"""

import sys
from functools import partial
from importlib.util import find_spec
from itertools import count, pairwise

import numpy as np

import workbench as wb
from benchmarks import contenders, training, workload
from benchmarks.timing import beside, interleaved, milliseconds, print_table, processor
from benchmarks.workload import HOP_FANOUTS

OURS, SEEDS, ROUNDS = "Workbench", 1024, 200


def require_equal_draws(on_host, on_gpu):
    """Compare a batch as it is planned, captured and replayed, array by array."""
    for _, size, strategy in workload.CASES[:3]:
        for state in range(3):
            seeds, arrays = workload.seed_batch(on_host.num_nodes, size, state), ([], [])
            for graph, own in zip((on_host, on_gpu), arrays, strict=True):
                options = {"strategy": strategy, "random_state": state}
                wb.sample(graph, seeds, HOP_FANOUTS, **options).batch.map(own.append)
            if not all(map(np.array_equal, *arrays)):
                sys.exit(f"The GPU's {strategy} batch of {size} seeds is not the CPU's.")
    print("The GPU's batches equal the CPU's.")


def finished(call):
    """Time a call until the device is idle again."""
    import torch

    return lambda number: (call(number), torch.cuda.synchronize())


def time_draws(on_host, on_gpu):
    import cupy
    import torch

    csc, rows = [column.cuda() for column in contenders.columns(on_host)], []
    for scale, size, strategy in workload.CASES[:3]:
        seeds = [
            cupy.asarray(workload.seed_batch(on_gpu.num_nodes, size, n)) for n in range(ROUNDS + 1)
        ]
        tensors = [*map(torch.from_dlpack, seeds)]

        def ours(number, seeds=seeds, strategy=strategy):
            options = {"like": "dgl", "strategy": strategy, "random_state": number}
            return wb.sample(on_gpu, seeds[number], HOP_FANOUTS[::-1], **options).num_edges

        calls, edges = {OURS: ours}, ours(0)
        for name, draw in contenders.gpu_peers(on_host, csc, strategy).items():
            if not 0.9 < draw(tensors[0]) / edges < 1.1:
                sys.exit(f"{name} does not draw the same batch.")
            calls[name] = lambda number, draw=draw, tensors=tensors: draw(tensors[number])
        times = interleaved({name: finished(call) for name, call in calls.items()}, ROUNDS)
        peer = min(times.keys() - {OURS}, key=times.get)
        cells = f"{edges:,}", milliseconds(times[OURS]), f"{peer}: {beside(times, peer, OURS)}"
        rows.append([workload.describe(scale, size, strategy), *cells])
    print_table("A draw", ["Workload", "Edges drawn", OURS, "Fastest peer"], rows)


def on_blocks(graph, x, y):
    """Return a loader and a step of plain torch. Each layer computes only the rows it must."""
    import torch

    widths = [training.FEATURES, training.HIDDEN, training.HIDDEN, training.CLASSES]
    layers = torch.nn.ModuleList(torch.nn.Linear(2 * a, b) for a, b in pairwise(widths)).cuda()
    optimizer = torch.optim.Adam(layers.parameters())

    def loader():
        order = np.random.default_rng(0).permutation(graph.num_nodes)
        for state in count():
            seeds = order[state * SEEDS :][:SEEDS]
            batch = wb.sample(graph, seeds, HOP_FANOUTS, random_state=state).to_torch()
            yield batch, x.index_select(0, batch.node_ids), y[batch.node_ids[:SEEDS]]

    def step(loaded):
        batch, h, labels = loaded
        for layer, hop in zip(layers, batch.hops[::-1], strict=True):
            (src, dst), degrees = hop.edge_index, hop.block.indptr.diff().clamp(min=1)[:, None]
            sums = h.new_zeros(len(degrees), h.shape[1]).index_add_(0, dst, h.index_select(0, src))
            h = layer(torch.cat([h[: len(degrees)], sums / degrees], dim=1))
            h = h if layer is layers[-1] else h.relu()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(h, labels).backward()
        optimizer.step()

    return loader(), step


def jobs(graph, ends, x):
    """Yield each job's name, its batches, its step, and what gives the nodes of a batch."""
    import torch

    y = torch.randint(training.CLASSES, (graph.num_nodes,), device="cuda")
    yield "`wb.sample`, plain torch on blocks", *on_blocks(graph, x, y), lambda b: b[0].node_ids
    if not find_spec("torch_geometric"):
        return
    from workbench.pyg import NeighborLoader

    for title, trims, weight in (
        ("PyG's model as it is usually called", False, None),
        ("PyG's model trimmed to each layer", True, None),
        ("the same, by weight", True, "weight"),
    ):
        job = training.PyG(torch.from_dlpack(ends), x, y, trims=trims)
        job.model.cuda()
        job.data.weight = weight and torch.tensor(graph.weights, device="cuda")
        loader = job.loader(
            torch.arange(len(x)), SEEDS, partial(NeighborLoader, weight_attr=weight)
        )
        yield f"`NeighborLoader`, {title}", iter(loader), training.stepper(job), lambda b: b.n_id


def time_loaders(graph, ends):
    """The features' gather is part of the loader's time, and no loader can do without it."""
    import torch

    rows, held, x = [], {}, torch.randn(graph.num_nodes, training.FEATURES, device="cuda")
    for title, batches, step, nodes_of in jobs(graph, ends, x):
        calls = {
            "loader": lambda _, batches=batches: held.update(batch=next(batches)),
            "step": lambda _, step=step: step(held["batch"]),
            "gather": lambda _, nodes_of=nodes_of: x.index_select(0, nodes_of(held["batch"])),
        }
        times = interleaved({name: finished(call) for name, call in calls.items()}, ROUNDS)
        rows.append(
            [title, *map(milliseconds, times.values()), f"{times['loader'] / times['step']:.0%}"]
        )
    header = ["Job", "Loader", "GraphSAGE step", "Gather alone", "Loader's share"]
    print_table("A batch with its features", header, rows)


def main():
    try:
        wb.sample(wb.Graph.from_edges([0], [0]), [0], [1], backend="cupy")
    except wb.WorkbenchError as error:
        sys.exit(error.report[0].message)
    import cupy
    import torch

    versions = f"CuPy {cupy.__version__}, torch {torch.__version__}"
    print(f"\n{torch.cuda.get_device_name()}, driven by {processor()} ({versions})")
    on_host = workload.stored_graph()
    ends, weights = cupy.asarray(np.stack(on_host.edges())), cupy.asarray(on_host.weights)
    on_gpu = wb.Graph.from_edges(*ends, num_nodes=on_host.num_nodes, weights=weights)
    require_equal_draws(on_host, on_gpu)
    time_draws(on_host, on_gpu)
    time_loaders(on_gpu, ends)


if __name__ == "__main__":
    main()
