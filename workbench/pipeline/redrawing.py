"""Draw with the stages of a ``Pipeline`` that samples nodes of one type."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from workbench.engine.parsing import reorder
from workbench.engine.request import ROWS, WALKS, Fanout
from workbench.engine.samples import Sample
from workbench.graph.arrays import Array
from workbench.job.batch.redrawing import Redraw
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.rows import shown
from workbench.pipeline.stages import Cast, Map, Run, Sampling


def redraw_pipeline(pipeline: Pipeline) -> Redraw | None:
    stages = pipeline._stage.upstream()
    start = next((n for n, stage in enumerate(stages) if isinstance(stage, Sampling)), None)
    if start is None or pipeline._stage.length is None:
        return None
    sampling, *later = stages[start:]
    assert isinstance(sampling, Sampling)
    if sampling.options["seed_times"] is not None or not all(
        isinstance(stage, Map | Cast) for stage in later
    ):
        return None
    rows = [*Run(0).read(sampling.inputs[0])]
    if not rows or any(len(row) > 1 for row in rows):
        return None
    ((column, first),) = rows[0].items()
    if not isinstance(first, np.ndarray):
        return None
    drawn: Sample = next(Run(0).read(sampling))["sample"]
    seeds, epochs = np.concatenate([row[column] for row in rows]), count()

    def draw(items: Array, fanouts: Sequence[Fanout] | None) -> Any:
        chosen = seeds[items].astype(drawn.graph.id_dtype)
        stage = Pipeline.from_source([(chosen,)], column_names=[column])._stage
        listed = sampling.fanouts if fanouts is None else reorder(fanouts, drawn.request.convention)
        stage = replace(sampling, inputs=(stage,), fanouts=listed)
        # Walks are held to the whole neighborhood that they wander in.
        if drawn.scheme == WALKS and any(fanout != 1 for fanout in fanouts or ()):
            as_rows = {"scheme": ROWS, "direction": drawn.request.direction, "like": "pyg"}
            stage = replace(stage, options={**stage.options, **as_rows}, fanouts=fanouts)
        for after in later:
            stage = replace(after, inputs=(stage,))
        return shown(next(Run(next(epochs)).read(stage)))

    (node_type,), request = drawn.request.seeds, drawn.request
    is_layered = request.expands in ("all", "cells")
    return Redraw(request, [(node_type, seeds)], len(first), draw, is_layered)
