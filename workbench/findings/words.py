"""Counts, lists and sizes, as a message spells them."""

from collections.abc import Iterable, Sequence, Sized
from itertools import islice


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    """
    >>> plural(1, "edge"), plural(1200, "edge")
    ('1 edge', '1,200 edges')
    """
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listing(items: Iterable[object], joiner: str = "and", *, most: int = 5) -> str:
    """
    >>> listing([3, -1]), listing(range(9), most=2)
    ('3 and -1', '0, 1 and 7 more')
    """
    items = items if isinstance(items, Sized) else list(items)
    words = [str(item) for item in islice(items, most)]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return f"{', '.join(words[:-1])} {joiner} {words[-1]}" if len(words) > 1 else "".join(words)


def byte_size(count: float) -> str:
    """
    >>> byte_size(36), byte_size(3 * 2**29)
    ('36 B', '1.5 GiB')
    """
    if count < 1024:
        return f"{count:.0f} B"
    power = min(int(count).bit_length() - 1, 50) // 10
    return f"{count / 1024**power:,.1f} {'KMGTP'[power - 1]}iB"


def duration(seconds: float) -> str:
    """
    >>> duration(0.00052), duration(0.0784), duration(1.87)
    ('0.52 ms', '78.4 ms', '1.87 s')
    """
    if seconds >= 1:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def number(value: float) -> str:
    """Spell a float to four digits, or to as many more as show that it is not whole.

    >>> number(0.1 + 0.2), number(0.99999), number(12345.6), number(2.0), number(1e-7)
    ('0.3', '0.99999', '12345.6', '2', '1e-07')
    """
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    texts = (f"{value:.{digits}g}" for digits in range(4, 18))
    return next(text for text in texts if value.is_integer() or not float(text).is_integer())


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """
    >>> aligned([["a", "b"], ["10", "2"]])
    [' a  b', '10  2']
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def percent(share: float) -> str:
    """
    >>> percent(0.314), percent(0.0042), percent(0.00003), percent(0)
    ('31%', '0.42%', '0.003%', '0%')
    """
    return f"{share:,.0%}" if share >= 0.0995 or share == 0 else f"{float(f'{share * 100:.2g}'):g}%"
