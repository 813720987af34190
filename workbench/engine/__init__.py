"""The sampling engine, the conventions it follows, and the batches it returns."""

from workbench.engine.drawing import sample
from workbench.engine.result import Sample

__all__ = ["Sample", "sample"]
