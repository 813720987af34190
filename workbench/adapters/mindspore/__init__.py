"""MindSpore's datasets."""

from workbench.adapters.mindspore import errors
from workbench.adapters.mindspore.trace import TRACER
from workbench.registry import Framework

FRAMEWORK = Framework(
    "mindspore", "MindSpore", "mindspore", parts=[errors.ERRORS, errors.DESCRIBER, TRACER]
)
