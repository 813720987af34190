"""A logarithm that gives the same bits everywhere.

Library logs differ in the last bit between NumPy, LLVM and CUDA, which would reorder near ties.
This one uses only +, -, * and /, each rounded on its own: a port must not fuse multiply and add.
"""

from typing import Any

import numpy as np

from workbench.graph.arrays import Array

LN2 = 0.6931471805599453
SQRT_HALF = 0.7071067811865476
COEFFICIENTS = tuple(1 / n for n in range(21, 0, -2))
"""The series of ``atanh(s) / s`` in ``s**2``, highest power first."""


def log(x: Array, xp: Any = np) -> Array:
    """Return the natural logarithm of positive float64 values, to about 1e-15 relative.

    >>> log(np.array([0.5, 1.0])).tolist()
    [-0.6931471805599453, 0.0]
    """
    mantissa, exponent = xp.frexp(x)
    low = mantissa < SQRT_HALF
    mantissa, exponent = xp.where(low, mantissa * 2.0, mantissa), exponent - low
    s = (mantissa - 1.0) / (mantissa + 1.0)  # log(mantissa) = 2 atanh(s), and |s| < 0.172
    square, series = s * s, xp.zeros_like(s)
    for coefficient in COEFFICIENTS:
        series = series * square + coefficient
    return exponent * LN2 + 2.0 * s * series
