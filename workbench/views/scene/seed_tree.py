"""One seed's tree through all its hops: every path by which a message reaches the seed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench._forking import cached_property
from workbench.checks.models.predictions import Predictions
from workbench.engine.backends.arrays import copy_of
from workbench.engine.samples import Hop, Sample
from workbench.graph.arrays import Array
from workbench.views.scene.branches import TreeNode, child_at
from workbench.views.scene.marks import Marks
from workbench.views.scene.types import Chip, Mark, SeedTree, Twig

MAX_CHILDREN = 25
OPEN_UP_TO, MOST_TWIGS = 110, 500
"""Branches start open up to the first number of nodes, and cannot be opened past the second."""


class Fork(NamedTuple):
    """A row that expands a node of the tree."""

    hop: Hop
    row: int

    @property
    def size(self) -> int:
        return int(self.hop.rows.indptr[self.row + 1] - self.hop.rows.indptr[self.row])


def seed_types(sample: Sample) -> list[str]:
    tables = sample.batch.nodes
    return [t for t in dict.fromkeys([*sample.request.seeds, *tables]) if tables[t].num_seeds]


def seed_number(sample: Sample, node_type: str, local_id: int) -> int:
    """Return the number of a seed, or of the seed that first led to another node."""
    tables, way = sample.batch.nodes, sample.batch.direction
    for whole in reversed(sample.hops):
        for hop in (whole[t] for t in whole if t.ends(way)[1] == node_type):
            is_new = local_id >= sample.batch.known_after(hop.number - 1, node_type)
            if is_new and len(found := np.flatnonzero(hop.rows.neighbors == local_id)):
                row = hop.rows.cell_of(int(found[0]))[0]
                node_type, local_id = hop.edge_type.ends(way)[0], int(hop.rows.frontier[row])
                break
    if local_id >= tables[node_type].num_seeds:
        return 0
    types = seed_types(sample)
    return sum(tables[t].num_seeds for t in types[: types.index(node_type)]) + local_id


def seed_tree(marks: Marks, predictions: Predictions | None) -> SeedTree | None:
    sample, view = marks.window.sample, marks.window.view
    counts = {t: sample.batch.nodes[t].num_seeds for t in seed_types(sample)}
    if not counts:
        return None
    number = local_id = min(max(view.seed, 0), sum(counts.values()) - 1)
    for node_type, count in counts.items():  # noqa: B007
        if local_id < count:
            break
        local_id -= count
    if predictions and predictions.node_type != node_type:
        predictions = None
    influence = predictions.influence(local_id) if predictions else {}
    grower, seed = _Grower(marks, influence), TreeNode(node_type, local_id)
    root = grower.twig(seed, marks.node(node_type, grower.id_of(seed), None, local_id), 0, "")
    footer = "A pale node was met in an earlier hop."
    if predictions:
        footer = (
            predictions.why_no_influence
            or "A node's size is its share of the prediction's gradient, over all its paths."
        )
    return {
        "root": root,
        "nodeTypes": marks.legend,
        "number": number,
        "seeds": sum(counts.values()),
        "prediction": predictions.spell(local_id) if predictions else "",
        "wrongest": [*_wrongest(marks, predictions, number - local_id)] if predictions else [],
        "score": predictions.summary if predictions else "",
        "footer": footer,
    }


def _wrongest(marks: Marks, predictions: Predictions, first: int) -> Iterator[Chip]:
    node_type = predictions.node_type
    for local_id in predictions.wrongest[:8].tolist():
        node = int(marks.window.sample.batch.nodes[node_type].ids[local_id])
        changes = {
            "seed": first + local_id,
            "folds": (),
            "hop": 0,
            "row": local_id,
            "pinned": (node_type, node),
            "pinned_copy": local_id,
        }
        yield {
            **marks.node(node_type, node),
            "click": {"type": "view", "changes": changes},
            "title": predictions.spell(local_id),
            "label": marks.label(node_type, node, local_id),
            "details": "",
            "status": "drawn" if first + local_id == marks.window.view.seed else "",
        }


@dataclass(eq=False)
class _Grower:
    marks: Marks
    influence: dict[str, Array]
    made: int = 0
    opened_unasked: int = 0

    @cached_property
    def _folds(self) -> dict[str, bool]:
        return dict(self.marks.window.view.folds)

    def id_of(self, node: TreeNode) -> int:
        return int(self.marks.window.sample.batch.nodes[node.node_type].ids[node.local_id])

    def twig(self, node: TreeNode, mark: Mark, depth: int, path: str, unasked: bool = True) -> Twig:
        """``unasked`` says that no branch was opened to show it. Only those open by themselves."""
        marks, node_type, local_id = self.marks, node.node_type, node.local_id
        label, met = (
            marks.label(node_type, self.id_of(node), local_id),
            marks.hop_met(node_type, local_id),
        )
        forks, is_carried = self._forks(node, depth), self._is_carried(node, depth)
        below = sum(fork.size for fork in forks) + is_carried
        look = marks.labeled(mark, node_type, label, "node" if met >= depth else "again", met)
        twig: Twig = {**look, "path": path, "below": below, "children": [], "influence": None}
        if node_type in self.influence:
            share = float(self.influence[node_type][local_id])
            twig["influence"], twig["title"] = (
                round(share, 5),
                f"{look['title']}; influence {share:.1%}",
            )
        shown = min(below, MAX_CHILDREN)
        by_default = unasked and self.opened_unasked + shown <= OPEN_UP_TO
        if not self._folds.get(path, by_default) or self.made + shown > MOST_TWIGS:
            return twig
        self.made, self.opened_unasked = self.made + shown, self.opened_unasked + shown * by_default
        children = [*self._children(forks)]
        if is_carried:
            again = marks.node(node_type, self.id_of(node), None, local_id)
            again["title"], again["flags"] = (
                f"{label} itself, expanded again",
                [*again["flags"], "carried"],
            )
            children.append((node, again))
        twig["children"] = [
            self.twig(child, own, depth + 1, f"{path}/{n}", by_default)
            for n, (child, own) in enumerate(children)
        ]
        if hidden := below - len(children):
            twig["note"] = f"and {hidden:,} more in the table"
        return twig

    def _children(self, forks: list[Fork]) -> Iterator[tuple[TreeNode, Mark]]:
        """Yield the first few, or with a model the most influential."""
        room = MAX_CHILDREN
        for hop, row in forks:
            neighbors = hop.rows.neighbors[slice(*hop.rows.indptr[row : row + 2])]
            shares = self.influence.get(hop.edge_type.ends(hop.batch.direction)[1])
            order = (
                np.arange(len(neighbors))
                if shares is None
                else np.argsort(-shares[neighbors], kind="stable")
            )
            for column in order[:room].tolist():
                yield child_at(hop, row, column), self.marks.draw(hop, row, column)
            room = max(room - len(order), 0)

    def _forks(self, node: TreeNode, depth: int) -> list[Fork]:
        """Blocks give each depth its own hop. In a subgraph, a node's one row serves them all."""
        sample, forks = self.marks.window.sample, []
        is_subgraph = sample.request.expands == "new"
        hops = sample.hops[: depth + 1] if is_subgraph else sample.hops[depth : depth + 1]
        if depth >= len(sample.hops):
            return []
        for whole in hops:
            for hop in (
                whole[t] for t in whole if t.ends(whole.batch.direction)[0] == node.node_type
            ):
                row = node.cell if node.cell is not None else _first_rows(hop)[node.local_id]
                forks += [Fork(hop, int(row))] if 0 <= row < len(hop.rows.frontier) else []
        return forks

    def _is_carried(self, node: TreeNode, depth: int) -> bool:
        expands = self.marks.window.sample.request.expands
        return expands == "all" and any(fork.size for fork in self._forks(node, depth + 1))


def _first_rows(hop: Hop) -> Array:
    """Return each local id's first row in a hop, or -1."""

    def build() -> Array:
        frontier = hop.rows.frontier
        rows = np.full(len(hop.batch.nodes[hop.edge_type.ends(hop.batch.direction)[0]].ids), -1)
        rows[frontier[::-1]] = np.arange(len(frontier))[::-1]
        return rows

    return copy_of([hop], "first rows", build)
