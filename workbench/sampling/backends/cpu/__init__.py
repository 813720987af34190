"""The Numba back end. Importing this package loads no compiler; ``backend`` does."""
