"""torch: its tensors, and the ``DataLoader`` that DGL's and PyG's loaders extend."""

from workbench.adapters.torch import errors
from workbench.adapters.torch.graph import SparseTensors
from workbench.adapters.torch.loader import TorchLoader
from workbench.adapters.torch.model import TorchModel
from workbench.adapters.torch.recording import TorchRecording
from workbench.adapters.torch.trace import TRACER
from workbench.registry import Framework

FRAMEWORK = Framework(
    "torch",
    "torch",
    "torch",
    is_base=True,
    parts=[
        errors.ERRORS,
        errors.DESCRIBER,
        TRACER,
        SparseTensors(),
        TorchLoader,
        TorchModel,
        TorchRecording,
    ],
)
