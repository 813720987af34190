"""The Numba back end."""

from contextvars import ContextVar

MOST_THREADS: ContextVar[int] = ContextVar("most_threads", default=2**16)
"""A caller's own cap on a draw's threads. Setting it does not import Numba."""
