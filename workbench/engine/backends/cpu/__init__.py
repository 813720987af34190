"""The Numba back end. Importing a module here imports Numba."""
