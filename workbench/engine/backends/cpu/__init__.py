"""The back end for the CPU, compiled with Numba.

Numba recompiles a cached kernel only when that kernel's own file changes. Kernels call those of
``kernels`` and ``numbering``, so after an edit there, delete the ``__pycache__`` beside them.
"""
