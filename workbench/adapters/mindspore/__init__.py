"""MindSpore's datasets."""

from workbench.adapters.mindspore import errors, tracing
from workbench.registry import Framework

FRAMEWORK = Framework(
    "mindspore", "MindSpore", "mindspore", parts=[errors.ERRORS], trace=tracing.trace
)
