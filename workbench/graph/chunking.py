"""Work through a large array in chunks, which bounds the temporaries and lets progress show."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

CHUNK = 2**21

SHOWN_FROM = 10_000_000
"""Work on fewer items than this is over before a progress bar could be read."""


def chunks(count: int, size: int | None = None) -> Iterator[slice]:
    """
    >>> [(part.start, part.stop) for part in chunks(5, 3)]
    [(0, 3), (3, 5)]
    """
    size = size or CHUNK
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


@contextmanager
def progress(
    label: str, total: int, unit: str, *, shown_from: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Yield the function to call with each number of items done."""
    if total < (shown_from or SHOWN_FROM):
        yield lambda done: None
        return
    from tqdm.auto import tqdm

    with tqdm(desc=label, total=total, unit=unit, unit_scale=True, leave=False) as bar:
        yield bar.update
