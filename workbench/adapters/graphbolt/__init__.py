"""GraphBolt, the datapipes of DGL 2."""

from workbench.adapters.graphbolt import errors, sampler
from workbench.adapters.graphbolt.batch import GraphBoltBatches, columns
from workbench.adapters.graphbolt.graph import GraphBoltGraphs
from workbench.adapters.graphbolt.loader import GraphBoltLoader
from workbench.pipeline.steps import Tracer
from workbench.registry import Framework

_READERS = GraphBoltGraphs(), GraphBoltBatches(), GraphBoltLoader, Tracer(columns=columns)
FRAMEWORK = Framework(
    "graphbolt", "GraphBolt", "dgl.graphbolt", [*_READERS, *sampler.PARTS, errors.ERRORS]
)
