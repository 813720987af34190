"""torch: its tensors, and the ``DataLoader`` that DGL's and PyG's loaders extend."""

from workbench.frameworks.torch import errors, export, matrices, tracing
from workbench.registry import Framework

FRAMEWORK = Framework(
    "torch",
    "torch",
    "torch",
    is_base=True,
    errors=errors.RULES,
    read_matrix=matrices.read_matrix,
    trace=tracing.trace,
    export_sample=export.sample_to_torch,
)
