"""The sampling engine, the conventions it follows, and the batches it returns."""

from workbench.sampling.drawing import sample
from workbench.sampling.result import Sample

__all__ = ["Sample", "sample"]
