"""A workbench's settings as plain values, and the one call that they stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from workbench.findings import WorkbenchError, one_of
from workbench.graph import Edges, Graph, Nodes
from workbench.graph.ids import ID_DTYPES, cast_ids
from workbench.sampling import Sample, sample
from workbench.sampling.conventions import convention
from workbench.sampling.fanouts import reorder
from workbench.sampling.links import sample_links
from workbench.sampling.seeds import read_seeds

SEED_DTYPES = (*ID_DTYPES, "float32", "float64")


@dataclass(frozen=True)
class Settings:
    """None leaves an option to the convention. With ``targets``, the seeds are not used."""

    seeds: Any
    fanouts: Any
    id_dtype: Any
    seed_dtype: Any = None
    like: Any = "default"
    strategy: Any = "uniform"
    replace: Any = None
    direction: Any = None
    seed_times: Any = None
    targets: Any = None
    negatives: Any = 0
    exclude: Any = None
    random_state: Any = 0
    backend: Any = "auto"

    def options(self) -> dict[str, Any]:
        """Return the keywords of the call that differ from their defaults."""
        skipped = {"seeds", "fanouts", "id_dtype", "seed_dtype", "targets"}
        if self.targets is None:
            skipped |= {"negatives", "exclude"} if isinstance(self.exclude, str) else {"negatives"}
        given = ((f.name, getattr(self, f.name), f.default) for f in fields(self))
        return {
            name: value for name, value, usual in given if name not in skipped and value != usual
        }

    def typed_seeds(self, graph: Graph) -> Any:
        """Return the seeds in ``seed_dtype``. Ids that are bad anyway stay as they were given."""
        if self.seed_dtype is None:
            return self.seeds
        dtype = np.dtype(one_of("seed_dtype", self.seed_dtype, SEED_DTYPES))
        try:
            ids = read_seeds(graph, self.seeds, convention(None)).ids
        except WorkbenchError:
            return self.seeds
        cast = {
            t: seeds.astype(dtype) if dtype.kind == "f" else cast_ids(seeds, dtype, "seed_dtype")
            for t, seeds in ids.items()
        }
        return cast if isinstance(self.seeds, Mapping) else next(iter(cast.values()))

    def draw(self, graph: Graph) -> Sample:
        graph = graph.astype(self.id_dtype)
        if self.targets is not None:
            return sample_links(graph, self.targets, self.fanouts, **self.options())
        return sample(graph, self.typed_seeds(graph), self.fanouts, **self.options())


NAMES = tuple(field.name for field in fields(Settings))


def plain(value: Any) -> Any:
    """Return arrays, tensors, tuples and dates as lists, numbers and text, which JSON holds."""
    if isinstance(value, Nodes):
        ids = value.ids[value.mask]
        return plain(ids if len(value.graph.node_types) == 1 else {value.type: ids})
    if isinstance(value, Edges):
        return plain({value.type: (value.src_ids[value.mask], value.dst_ids[value.mask])})
    if isinstance(value, Mapping):
        return {tuple(k) if isinstance(k, tuple) else k: plain(v) for k, v in value.items()}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        dated = getattr(getattr(value, "dtype", None), "kind", "") == "M"
        return (np.asarray(value).astype(str) if dated else value).tolist()
    return (
        [plain(item) for item in value] if isinstance(value, list | tuple | range | set) else value
    )


def settings_of(drawn: Sample) -> dict[str, Any]:
    """Return the settings that draw a sample again, as far as it knows them."""
    request, rules = drawn.request, drawn.request.convention
    typed = len(drawn.graph.node_types) > 1 or len(drawn.graph.edge_types) > 1

    def bare(by_type: Mapping[Any, Any] | None) -> Any:
        return (by_type if typed else next(iter(by_type.values()))) if by_type else None

    sparse = [name for name, alias in rules.aliases.items() if alias.sparse and request.sparse]
    found = {
        "seeds": bare(request.seeds),
        "fanouts": reorder(request.fanouts, rules) or [-1] * len(drawn.hops),
        "seed_dtype": request.seed_dtype or (drawn.graph.id_dtype if rules.list_dtype else None),
        "like": rules.name,
        "strategy": sparse[0] if sparse else request.strategy,
        "replace": None if request.replace == rules.replace else request.replace,
        "direction": None if request.direction == rules.direction else request.direction,
        "seed_times": bare(request.seed_times),
        "exclude": bare(request.exclude),
        "random_state": request.random_state,
    }
    return {name: value for name, value in found.items() if value is not None}
