"""``watch``: audit a loader as a training loop consumes it."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from workbench._late import late
from workbench.checks.loaders.following import Follower
from workbench.checks.loaders.history import History
from workbench.checks.loaders.ledger import Kind, Ledger, kind_of
from workbench.checks.loaders.reference import require_iterable, training_loader
from workbench.checks.models.model import Model, read_model
from workbench.checks.models.observing import ModelWatch
from workbench.engine.samples import Sample
from workbench.findings import Report
from workbench.graph.randomness import read_whole
from workbench.io.frameworks import converted
from workbench.pipeline.trace import COVERAGE
from workbench.registry import ask

_UNSEEN: Kind = ("the model", "unseen", "")
KEPT_BYTES = 2**26
"""For the screen, the newest audited batches are kept without their features, up to this size."""


class AuditWarning(UserWarning):
    """``watch`` found an error, or a fault in how the model is trained."""


class Watcher:
    """Stands for a loader, and audits what it gives. Other attributes are the loader's own."""

    def __init__(self, follower: Follower, model: Model | None = None) -> None:
        self.loader: Any = follower.loader
        self._follower = follower
        self._model = model and ModelWatch(model, follower)
        self._told: set[Kind] = set()
        self._tell()

    @property
    def report(self) -> Report:
        """What has been found so far, each kind of fault once."""
        if self._model:
            self._model.analyse()
        return self._follower.ledger.report

    @property
    def bad_batch(self) -> Any:
        """The first batch with an error, as the loader yielded it."""
        return self._follower.bad_batch

    @property
    def bad_sample(self) -> Sample | None:
        """That batch to look at or save, unless it was too malformed to hold."""
        return self._follower.bad_sample

    def _tell(self) -> None:
        """Warn of new errors and faults of the model, and of the warnings that came with them."""
        ledger = self._follower.ledger
        news = [d for d in ledger.findings if kind_of(d) not in self._told]
        if not Report(news).ok or any(found in news for found in ledger.model):
            self._told.update(map(kind_of, news))
            warnings.warn(repr(Report(news)), AuditWarning, stacklevel=3)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "loader":
            raise AttributeError(name)
        return getattr(self.loader, name)

    def __reduce__(self) -> Any:
        """A copy starts anew, and watches no model. A Lightning module may hold its loader."""
        follower = self._follower
        again = partial(watch, every=follower.every, graph=follower.graph, **follower.held_out)
        return again, (self.loader,)

    def __repr__(self) -> str:
        return f"Watching {type(self.loader).__name__}\n{self.report!r}"

    def _repr_html_(self) -> str:
        return self.report._repr_html_()

    def _repr_mimebundle_(self, **_: Any) -> Any:
        """Once there are batches, the screen shows them."""
        if not (self._follower.history and self._follower.history.seen):
            return {}
        return late("views.bench.model:Workbench")(self)._repr_mimebundle_() | {
            "text/plain": repr(self)
        }


def follower_of(watcher: Watcher) -> Follower:
    """Return what a watcher has seen, with the model's findings brought up to date."""
    watcher.report  # noqa: B018
    return watcher._follower


class Watched(Watcher):
    """A loader that is iterated."""

    def __iter__(self) -> Iterator[Any]:
        follower = self._follower
        follower.read_settings()  # the graph or the fanouts may have changed
        self._tell()
        is_exiting = sys.is_finalizing  # by then, the module's own names may be gone
        try:
            for batch in follower.follow(self.loader):
                has_news = follower.last_pass.is_whole
                if model := self._model:
                    has_news = has_news or bool(model.steps)
                    model.begin(batch, follower.last_sample)
                if has_news or (follower.count - 1) % follower.every == 0:
                    self._tell()
                yield batch
        finally:  # a break comes this way too, and so does the end of the program
            if not is_exiting():
                if self._model:
                    self._model.end()
                self._tell()
        if self._model and self._model.saw_no_call and _UNSEEN not in self._told:
            self._told.add(_UNSEEN)
            why = self.report.unchecked["the model"]
            warnings.warn(f"The model was not checked, since {why}.", stacklevel=2)

    def __len__(self) -> int:
        return len(self.loader)


class WatchedCalls(Watcher):
    """A sampler that the loop calls, such as TGN's ``LastNeighborLoader``."""

    _observer: Any = None

    def _look_at(self, batch: Any) -> None:
        self._follower.look_at(batch)
        self._tell()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._observer(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "loader":
            raise AttributeError(name)
        return getattr(self._observer if hasattr(type(self._observer), name) else self.loader, name)


def watch(
    loader: Any,
    *,
    model: Any = None,
    every: int = 1,
    graph: Any = None,
    held_out: Any = None,
    held_out_nodes: Any = None,
) -> Any:
    """Return the loader's batches unchanged, auditing the first and then one in ``every``.

    Each kind of error warns once, and training goes on. Every whole epoch is checked for seeds
    lost or repeated. The result keeps the ``report``, and the first batch with an error: as
    ``bad_batch``, and as ``bad_sample`` to look at. The other arguments are those of
    ``audit_loader``. With ``graph``, it also stands for TGN's ``LastNeighborLoader``.

    Given the torch ``model`` that the loop calls, it also checks the features that the model gets,
    and the rows and labels that the loss uses. Training is the same to the last bit.

    >>> from workbench import example, sample
    >>> watched = watch([sample(example(), [seed], [2]) for seed in range(3)])
    >>> [batch.num_edges for batch in watched], watched.report.ok
    ([2, 2, 2], True)
    """
    loader, every = training_loader(loader), read_whole(every, "every", least=1)
    watched_model = None if model is None else read_model(model)
    keywords = {"held_out": held_out, "held_out_nodes": held_out_nodes}
    if graph is not None and not isinstance(loader, Iterable):
        calls = WatchedCalls(
            Follower(loader, graph, keywords, Ledger(), every, history=History(KEPT_BYTES))
        )
        calls._observer = ask(lambda f: f.observe(loader, converted(graph), calls._look_at))
        if calls._observer:
            calls._follower.ledger.unchecked[COVERAGE] = "the loop chooses the seeds"
            if watched_model:
                why = "the steps of a loop that calls its sampler are not followed"
                calls._follower.ledger.model = Report(unchecked={"the model": why})
            return calls
    require_iterable(loader)
    return Watched(
        Follower(loader, graph, keywords, Ledger(), every, history=History(KEPT_BYTES)),
        watched_model,
    )
