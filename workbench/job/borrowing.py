"""Looking changes nothing: our own work runs on copies, with random numbers of its own."""

import copy
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from types import MethodType
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

Answer = TypeVar("Answer")

_STATEFUL = ("loader", "dataset", "sampler", "batch_sampler")
"""The members of a loader that may keep a place, a count or a cache of their own."""
_DEFINED_IN_PYTHON = 1 << 9
"""The flag of a class that is no built-in type."""


class StandIn:
    """Stands for one of the user's objects, and passes everything on to it."""

    _stands_for: Any


def real(given: Any) -> Any:
    return given._stands_for if isinstance(given, StandIn) else given


def is_plain_object(given: Any) -> bool:
    """Whether all its state is in its ``__dict__``, and dropping a twin of it does no harm."""
    classes = type(given).__mro__[:-1]
    is_python = all(
        c.__flags__ & _DEFINED_IN_PYTHON and not vars(c).get("__slots__") for c in classes
    )
    return is_python and hasattr(given, "__dict__") and not hasattr(type(given), "__del__")


def detached(given: Any, copies: dict[int, Any] | None = None) -> Any:
    """Return a copy of a loader that shares its data and none of its state.

    ``copies`` holds, by id, what is to stand for some of its members. An iterator stays itself.
    """
    given, copies = real(given), {} if copies is None else copies
    if id(given) in copies:
        return copies[id(given)]
    if not is_plain_object(given):
        return given
    copies[id(given)] = copied = object.__new__(type(given))
    for name, value in vars(given).items():
        if name == "loaders" and type(value) is list:
            value = [detached(member, copies) for member in value]
        elif name in _STATEFUL:
            value = detached(value, copies)
        elif isinstance(value, MethodType) and value.__self__ is given:
            value = MethodType(value.__func__, copied)
        elif type(value) in (list, dict, set, deque):
            value = copy.copy(value)
        vars(copied)[name] = None if name == "_iterator" else value
    return copied


@contextmanager
def patched(given: Any, members: Mapping[str, Any]) -> Iterator[None]:
    """Give an object other members for a while."""
    own = vars(given) if members else {}
    before = {name: own[name] for name in members}
    try:
        own.update(members)
        yield
    finally:
        own.update(before)


class _Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any] = lambda _: None


class RandomState:
    """Inside it, random numbers go on from where they last were inside it. Outside, they are kept.

    It covers the global generators, and those that the ``holders`` keep. Without a ``seed`` it
    starts from the user's state, so that it gives what the user's next epoch will.

    >>> before = random.getstate()
    >>> with RandomState(seed=0):
    ...     number = random.random()
    >>> random.getstate() == before
    True
    """

    def __init__(self, *holders: Any, seed: int | None = None) -> None:
        own = {id(one): one for holder in holders for one in _held_by(real(holder), depth=4)}
        self._generators = [*_global_generators(), *filter(None, map(_generator, own.values()))]
        self._seed, self._aside = seed, list[Any]()
        self._thread: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        is_first = not self._aside
        self._swap()
        if is_first and self._seed is not None:
            for generator in self._generators:
                generator.seed(self._seed)
        return self

    def __exit__(self, *_: object) -> None:
        self._swap()

    def _swap(self) -> None:
        current = [generator.get() for generator in self._generators]
        for generator, state in zip(self._generators, self._aside, strict=False):
            generator.set(state)
        self._aside = current

    def sampling(self, call: Callable[..., Answer], *arguments: Any) -> Answer:
        """Make a call that may draw a batch.

        DGL's generators belong to a thread and cannot be put back, so another thread draws.
        """
        if not (seed := getattr(sys.modules.get("dgl"), "seed", None)):
            return call(*arguments)
        self._thread = self._thread or ThreadPoolExecutor(1, initializer=seed, initargs=(0,))
        return self._thread.submit(call, *arguments).result()

    def each(self, epoch: Callable[[], Iterable[Any]]) -> Iterator[Any]:
        """Yield the batches of an epoch, each drawn by ``sampling``."""
        rest = self.sampling(lambda: iter(epoch()))
        while taken := self.sampling(lambda: [*islice(rest, 1)]):
            yield taken.pop()


def _global_generators() -> Iterator[_Generator]:
    yield _Generator(random.getstate, random.setstate, random.seed)
    yield _Generator(np.random.get_state, np.random.set_state, np.random.seed)
    if torch := sys.modules.get("torch"):
        for one in (torch.default_generator, *torch.cuda.default_generators):
            yield _Generator(one.get_state, one.set_state, one.manual_seed)


def _generator(value: Any) -> _Generator | None:
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return _Generator(lambda: bits.state, partial(setattr, bits, "state"))
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return _Generator(value.getstate, value.setstate)
    if all(hasattr(type(value), name) for name in ("get_state", "set_state", "seed")):
        return _Generator(value.get_state, value.set_state)
    return None


def _held_by(holder: Any, depth: int) -> Iterator[Any]:
    yield holder
    if depth and is_plain_object(holder):
        for name, value in [*vars(holder).items()]:
            for member in value if name == "loaders" and type(value) is list else [value]:
                yield from _held_by(member, depth - 1)


@contextmanager
def replaced(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Wrap a function of a class or a module for a while."""
    is_own, function = name in vars(owner), getattr(owner, name)
    setattr(owner, name, wrapper := wrap(function))
    try:
        yield
    finally:
        if vars(owner).get(name) is wrapper:  # or someone has wrapped it in turn, and it must stay
            setattr(owner, name, function) if is_own else delattr(owner, name)
