"""Find the seeds' rows in what a model returns, and measure how far two outputs are apart."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from workbench.checks.models.tolerance import GROSS, RERUNS, Tolerance
from workbench.engine.request import HAS_NEIGHBORS
from workbench.engine.samples import Sample
from workbench.findings import Fix, WorkbenchError, refusal
from workbench.findings.words import plural
from workbench.graph.arrays import Array, places_in
from workbench.job.batch.tensors import as_matrix, has_numeric_rows


@dataclass(eq=False)
class Outputs:
    """One row for each seed or seed edge."""

    values: Array
    tolerance: Tolerance
    rerun: Callable[[], Array]
    """Computes the values once more, from the same batch and the same random state."""
    reruns: int = 0

    @classmethod
    def stacked(cls, parts: Sequence["Outputs"]) -> "Outputs":
        values = np.vstack([part.values for part in parts])
        return cls(values, parts[0].tolerance, lambda: np.vstack([p.rerun() for p in parts]))

    def rows(self, which: slice | Array) -> "Outputs":
        return replace(self, values=self.values[which], rerun=lambda: self.rerun()[which])

    def first(self, count: int) -> "Outputs":
        return self.rows(slice(count))

    def measure_noise(self) -> None:
        """Run the batch once more, unless that has been done often enough."""
        if self.reruns < RERUNS:
            self.reruns += 1
            self.tolerance.add_rerun(self.rerun(), self.values)

    def distances(self, other: "Outputs") -> Array:
        return np.linalg.norm(self.values - other.values, axis=1)

    def error(self, exact: "Outputs") -> float:
        """Return the mean distance from ``exact``, as a share of its mean length."""
        return float(self.distances(exact).mean() / max(exact.lengths.mean(), 1e-300))

    @property
    def lengths(self) -> Array:
        return np.linalg.norm(self.values, axis=1)

    def flips(self, other: "Outputs", predict: Callable[[Array], Array]) -> Array:
        """Whether each row has another prediction there. A tie that noise tips is no flip."""
        differs = (predict(self.values) != predict(other.values)).any(axis=1)
        noise = self.tolerance.noise * self.tolerance.size_of(other.values)
        return np.asarray(differs & (np.abs(self.values - other.values).max(axis=1) > noise))

    def change(self, other: "Outputs") -> float:
        """Return the largest difference, in units of the tolerance.

        Noise varies with the batch, so that of these two is measured before a difference counts.
        """
        tolerance = self.tolerance
        gap = tolerance.gap(self.values, other.values)
        for outputs in (self, other) * RERUNS:
            if tolerance.share < gap < GROSS:
                outputs.measure_noise()
        return gap / tolerance.share

    def differs_from(self, other: "Outputs") -> bool:
        return self.change(other) > 1


def main_part(output: Any, node_type: str | None = None) -> Any:
    """Return the first of several results, and of a dict by node type the entry for that type."""
    while isinstance(output, list | tuple | Mapping) and len(output):
        output = output[_main_key(output, node_type)]
    return output


def with_main_part(output: Any, node_type: str | None, part: Any) -> Any:
    if not isinstance(output, list | tuple | Mapping):
        return part
    key = _main_key(output, node_type)
    inner = with_main_part(output[key], node_type, part)
    if isinstance(output, Mapping):
        return {**output, key: inner}
    return getattr(type(output), "_make", type(output))([inner, *output[1:]])


def _main_key(output: Any, node_type: str | None) -> Any:
    if not isinstance(output, Mapping):
        return 0
    return node_type if node_type in output else next(iter(output))


def row_counts(sample: Sample, node_type: str) -> set[int]:
    """Return the lengths that a tensor of the batch's first nodes may have: one for each hop."""
    batch, table = sample.batch, sample.batch.nodes[node_type]
    hops = range(len(batch.hops))
    return {table.num_seeds, len(table.ids), *(batch.known_after(hop, node_type) for hop in hops)}


def has_node_rows(tensor: Any, sample: Sample, node_type: str) -> bool:
    if not has_numeric_rows(tensor):
        return False
    table = sample.batch.nodes[node_type]
    return len(tensor) in (table.num_seeds, len(table.ids)) or (
        len(tensor) in row_counts(sample, node_type)
    )


def gives_link_scores(output: Any, sample: Sample, node_type: str) -> bool:
    """If not, a link stands as the embeddings of its ends, which have no class."""
    main = main_part(output, node_type)
    return np.prod(main.shape[1:]) == 1 or not has_node_rows(main, sample, node_type)


def read_outputs(output: Any, sample: Sample, ends: Sequence[tuple[str, Array]]) -> Array:
    """Return one row for each seed or seed edge.

    ``ends`` holds the seeds after their type, or the two ends of the seed edges.
    """
    (first_type, first_ids), *other_ends = ends
    main = main_part(output, first_type)
    if not has_numeric_rows(main):
        raise _unreadable(f"The model returns {type(main).__name__}, and no tensor with rows.")
    if other_ends and gives_link_scores(output, sample, first_type):
        if len(main) < len(first_ids):
            counts = plural(len(main), "score"), plural(len(first_ids), "link")
            raise _unreadable(f"The model returns {counts[0]} for {counts[1]}.")
        return as_matrix(main[: len(first_ids)]).astype(float)
    if sample.request.scheme not in HAS_NEIGHBORS and not other_ends and len(main) < len(first_ids):
        return as_matrix(main).astype(float)  # the roots of subgraphs
    columns: list[Array] = []
    for node_type, ids in ends:
        part, table = main_part(output, node_type), sample.batch.nodes[node_type]
        seeds = table.ids[: table.num_seeds]
        if node_type != first_type and part is main:
            continue
        if not has_node_rows(part, sample, node_type):
            raise _unreadable(
                f"The model returns {plural(len(part), 'row')} for a batch of "
                f"{plural(len(seeds), 'seed')} and {plural(len(table.ids), 'node')}."
            )
        if not columns and np.array_equal(seeds[: len(ids)], ids):
            columns.append(as_matrix(part[: len(ids)]))
        elif table.roots is None or not columns:  # copies of a node cannot be told apart by id
            columns.append(as_matrix(part[: len(seeds)])[places_in(seeds, ids)])
    return np.hstack(columns).astype(float)


def _unreadable(message: str) -> WorkbenchError:
    return refusal(
        "invalid-argument",
        message,
        cause="It must give one row for each seed or for each node, or one score for each link.",
        fixes=[Fix("Pick that out of its output", "forward=lambda model, batch: ...")],
        argument="forward",
    )


def percent(share: float) -> str:
    """
    >>> percent(0.314), percent(0.0042), percent(0.00003), percent(0)
    ('31%', '0.42%', '0.003%', '0%')
    """
    return f"{share:,.0%}" if share >= 0.0995 or share == 0 else f"{float(f'{share * 100:.2g}'):g}%"
