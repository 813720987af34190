"""Explanations of the errors that frameworks raise."""

from workbench.usercode.program import Traceback
