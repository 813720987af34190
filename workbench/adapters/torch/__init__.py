"""torch: its tensors, and the ``DataLoader`` that DGL's and PyG's loaders extend."""

from workbench.adapters.torch import copies, errors, gradients, matrices, models, rounding, timing
from workbench.adapters.torch.trace import TRACER
from workbench.registry import Framework

FRAMEWORK = Framework(
    "torch",
    "torch",
    "torch",
    is_base=True,
    read_matrix=matrices.read_matrix,
    parts=[errors.ERRORS, TRACER],
    time_stages=timing.time_stages,
    read_model=models.read_model,
    rounding_in=rounding.rounding_in,
    trace_gradient=gradients.trace_gradient,
    gradient_sizes=gradients.gradient_sizes,
    borrow_random_state=copies.borrow_random_state,
)
