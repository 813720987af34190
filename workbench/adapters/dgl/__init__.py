"""DGL's classic loaders. GraphBolt has a folder of its own."""

from workbench.adapters.dgl import errors, sampler
from workbench.adapters.dgl.batch import DglBatches
from workbench.adapters.dgl.graph import DglGraphs
from workbench.adapters.dgl.loader import DglLoader
from workbench.adapters.dgl.rows import DglKernels
from workbench.adapters.dgl.trace import TRACER
from workbench.registry import Framework

_READERS = DglGraphs(), DglBatches(), DglLoader, DglKernels()
FRAMEWORK = Framework(
    "dgl", "DGL", "dgl", [*_READERS, *sampler.PARTS, errors.ERRORS, errors.DESCRIBER, TRACER]
)
