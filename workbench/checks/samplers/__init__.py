"""Check a sampler from its behavior alone, and shrink what fails."""

from workbench.checks.samplers.checking import check_sampler

__all__ = ["check_sampler"]
