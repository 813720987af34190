"""The workbench: settings as traits, controls for them, and panes that follow."""

from workbench.views.bench.model import Workbench

__all__ = ["Workbench"]
