"""torch: its tensors, and the ``DataLoader`` that DGL's and PyG's loaders extend."""

from workbench.adapters.torch import copies, errors, gradients, models, rounding, timing
from workbench.adapters.torch.graph import SparseTensors
from workbench.adapters.torch.trace import TRACER
from workbench.registry import Framework

FRAMEWORK = Framework(
    "torch",
    "torch",
    "torch",
    is_base=True,
    parts=[errors.ERRORS, TRACER, SparseTensors()],
    time_stages=timing.time_stages,
    read_model=models.read_model,
    rounding_in=rounding.rounding_in,
    trace_gradient=gradients.trace_gradient,
    gradient_sizes=gradients.gradient_sizes,
    borrow_random_state=copies.borrow_random_state,
)
