"""Compare the features and labels that a batch carries with its graph's."""

from workbench.checks.data.comparing import judge_tensors

__all__ = ["judge_tensors"]
