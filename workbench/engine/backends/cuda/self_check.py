"""Hold the kernels to NumPy on this very GPU, driver and compiler, before they draw for anyone."""

from functools import cache
from typing import Any

import numpy as np

from workbench.engine.backends.arrays import ArrayBackend
from workbench.engine.backends.cuda.backend import CudaBackend
from workbench.engine.batch import Batch
from workbench.engine.engine import draw
from workbench.engine.parsing import read_request
from workbench.graph.arrays import Array
from workbench.graph.core import Graph
from workbench.graph.ids import as_array

NODES, EDGES = 200, 3000


@cache
def first_mismatch(xp: Any, device: int, id_dtype: Any) -> str | None:
    """Name a kind of draw that comes out otherwise than on the CPU, if there is one."""
    rng = np.random.default_rng(0)
    src, dst = (rng.random((2, EDGES)) ** 3 * NODES).astype(id_dtype)
    columns: Any = {"weights": rng.random(EDGES, np.float32), "times": rng.integers(99, size=EDGES)}
    graph = Graph.from_edges(src, dst, num_nodes=NODES, **columns)
    kinds: dict[str, dict[str, Any]] = {
        "uniform": {},
        "weighted": {"strategy": "weighted"},
        "weighted, with replacement": {"strategy": "weighted", "replace": True},
        "by time, with edges left out": {"seed_times": 70, "exclude": (src[::9], dst[::9])},
    }
    backends = CudaBackend(xp, graph), ArrayBackend("numpy", np)
    with xp.cuda.Device(device):
        for kind, options in kinds.items():
            for state in range(2):  # the second is a replay
                request = read_request(graph, range(4), [33, 4], random_state=state, **options)
                ours, expected = (_arrays(draw(graph, request, one)) for one in backends)
                if not all(map(np.array_equal, ours, expected)):
                    return kind
    return None


def _arrays(batch: Batch) -> list[Array]:
    arrays: list[Any] = []
    batch.map(arrays.append)  # type: ignore[arg-type]
    return [*map(as_array, arrays)]
