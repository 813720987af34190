"""How far apart may two outputs be, and still count as the same?

A GPU adds up messages in an order that varies, and a half-precision model rounds coarsely. So the
tolerance is the model's own: its rounding, or a few times what two runs on one batch differ by.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.graph.arrays import Array

FLOAT32, FLOAT16, BFLOAT16 = 2.0**-16, 2.0**-8, 2.0**-5
"""The share of the largest value by which rounding alone may move one."""
RERUNS = 3
"""How often a batch is run again to measure its noise, since two runs may happen to agree."""
MARGIN = 4
"""A difference counts from so many times the largest noise that was seen."""
FAINT = 2.0**-10
"""Noise below this share is not worth a word."""
GROSS = 0.25
"""A difference of this share of the largest value is no usable model's noise."""


@dataclass(eq=False)
class Tolerance:
    """One model's. It grows with the noise of each batch that is run again."""

    rounding: float = FLOAT32
    noise: float = 0
    """The widest ``gap`` between two runs on one batch."""
    usual_size: float = 1e-300
    """That of the model's values. One that happens to lie near 0 is no more exact than the rest."""

    @property
    def share(self) -> float:
        return max(self.rounding, MARGIN * self.noise)

    @property
    def is_coarse(self) -> bool:
        return self.share > FAINT

    def size_of(self, values: Array) -> float:
        return max(float(np.abs(values).max(initial=0)), self.usual_size)

    def gap(self, values: Array, base: Array) -> float:
        """Return the largest difference, as a share of the largest value of ``base``.

        >>> Tolerance().gap(np.array([4.0, 1.5]), np.array([4.0, 1.0]))
        0.125
        """
        if values.shape != base.shape:
            return np.inf
        return float(np.abs(values - base).max(initial=0)) / self.size_of(base)

    def add_rerun(self, values: Array, base: Array) -> None:
        self.noise = max(self.noise, min(self.gap(values, base), 1))


def rounding_of(tensor: Any) -> float:
    dtype = str(tensor.dtype)
    return BFLOAT16 if "bfloat16" in dtype else FLOAT16 if "float16" in dtype else FLOAT32
