"""The ``Workbench`` class. It holds no widget: each display of it builds its own."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

import traitlets

from workbench.findings import Fix, Report, WorkbenchError
from workbench.graph import Graph
from workbench.graph.ids import dtype_name
from workbench.sampling import Sample
from workbench.sampling.conventions import convention, conventions
from workbench.views.bench import saving
from workbench.views.bench.notices import Notice, like_notice
from workbench.views.bench.opening import start_from
from workbench.views.bench.script import script
from workbench.views.bench.settings import NAMES, Settings, draw, plain, same_sample
from workbench.views.bench.source import telling_seeds
from workbench.views.screen import Side

_TIED_TO_A_GRAPH = {
    **dict.fromkeys(["strategy", "negative_strategy"], "uniform"),
    **dict.fromkeys(["seed_times", "targets", "exclude", "reverse_types"]),
}


class Workbench(traitlets.HasTraits):
    """A graph, the settings of a draw, and the screen that shows it.

    ``source`` is an example's name, anything that ``load`` takes, a ``Sample``, a counterexample,
    or the path of a saved sample or settings. Every setting is a trait and a keyword: set one and
    the screen follows. A bad setting or graph file raises nothing; it goes into ``report``, and
    ``sample`` stays the last good one.

    >>> bench = Workbench("tiny", seeds=[0], fanouts=[2], like="dgl")
    >>> bench.id_dtype = "int32"
    >>> bench.report.codes
    {'id-dtype-mismatch'}
    >>> bench.apply(bench.report[0].fixes[0])
    >>> bench.report.ok, bench.id_dtype
    (True, 'int64')
    """

    seeds = traitlets.Any(help="Node ids; on a typed graph, a dict of them by node type.")
    fanouts = traitlets.Any(help="The list as the user of `like` would type it.")
    id_dtype = traitlets.Any(help="The dtype of the graph's ids.")
    seed_dtype = traitlets.Any(None, help="The dtype of the seeds; None for a Python list.")
    like = traitlets.Any("default")
    strategy = traitlets.Any("uniform")
    replace = traitlets.Any(None)
    direction = traitlets.Any(None)
    seed_times = traitlets.Any(None)
    targets = traitlets.Any(None, help="Seed edges `(src, dst)`, to draw a link batch instead.")
    negatives = traitlets.Any(0)
    negative_strategy = traitlets.Any("uniform")
    strict = traitlets.Any(False)
    reverse_types = traitlets.Any(None)
    exclude = traitlets.Any(None)
    random_state = traitlets.Any(0)
    backend = traitlets.Any("auto")

    _revision = traitlets.Int()
    """Counts what happened; the screens observe it."""

    def __init__(
        self,
        source: Any = None,
        *,
        seeds: Any = None,
        fanouts: Any = None,
        like: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self._held = self._typed_refused = False
        self._pinned: Side | None = None
        self._given: Sample | None = None
        self._notice: Notice | None = None
        self._screens: list[Any] = []
        given = {"seeds": seeds, "fanouts": fanouts, "like": like}
        settings |= {name: value for name, value in given.items() if value is not None}
        self._open("karate" if source is None else source, settings)

    @property
    def graph(self) -> Graph:
        """The graph as it was loaded. Set it to anything that the constructor takes."""
        return self._source.graph

    @graph.setter
    def graph(self, source: Any) -> None:
        self._open(source, {})

    @property
    def sample(self) -> Sample | None:
        """The last sample that could be drawn."""
        return self._current.sample

    @property
    def report(self) -> Report:
        """The findings about the settings as they stand."""
        return self._current.report

    def update(self, **settings: Any) -> None:
        """Change several settings, and draw once."""
        self._notice = None
        self._set(settings)
        self._draw()

    def apply(self, fix: Fix) -> None:
        """Do what a fix's button does."""
        self.update(**fix.settings)

    def pin(self, pinned: bool = True) -> None:
        """Keep the present sample beside the ones to come, as the Compare button does."""
        self._pinned = self._current if pinned else None
        self._revision += 1

    def code(self) -> str:
        """Return a script that gives the same ``sample``, or raises the same error."""
        return script(self._source, self._settings(), self._foreign_batch())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the settings to a JSON file. A graph or a batch from memory goes beside it."""
        saving.save(self._source, self._settings(), self._foreign_batch(), Path(path))

    @classmethod
    def restore(cls, path: str | PathLike[str], *, source: Any = None) -> Self:
        """Open saved settings, on ``source`` if the graph has moved. A change is reported."""
        return cls(saving.restore(Path(path), source))

    def widget(self) -> Any:
        """Return a new ipywidgets box that shows this workbench, to place among other widgets."""
        from workbench.views.bench.console import Console

        return Console(self)

    def close(self) -> None:
        """Close every display of this workbench."""
        for screen in list(self._screens):
            screen.close()

    # Following the settings

    @traitlets.validate(*NAMES)
    def _keep_plain(self, proposal: Any) -> Any:
        name, value = proposal["trait"].name, proposal["value"]
        if name.endswith("dtype") and value is not None:
            return dtype_name(value)
        return "default" if name == "like" and value is None else plain(value)

    def __setattr__(self, name: str, value: Any) -> None:
        """An array of seeds brings its dtype along."""
        if name == "seeds" and not self._held and _dtype_of(value):
            self.update(seeds=value)
        else:
            super().__setattr__(name, value)

    @traitlets.observe(*NAMES)
    def _follow(self, change: Any) -> None:
        if self._held:
            return
        self._notice = None
        if change["name"] == "like" and all(
            str(change[k]) in conventions() for k in ("old", "new")
        ):
            old, new = convention(change["old"]), convention(change["new"])
            self._notice = like_notice(old, new, self.fanouts)
        self._draw()

    def _set(self, settings: Mapping[str, Any]) -> None:
        if unknown := settings.keys() - set(NAMES):
            raise TypeError(
                f"{min(unknown)!r} is no setting; they are {', '.join(NAMES)}. "
                "For the options of a file, use Workbench(wb.load(path, ...))."
            )
        if dtype := _dtype_of(settings.get("seeds")):
            settings = {"seed_dtype": dtype, **settings}
        self._held = True
        try:
            for name, value in settings.items():
                setattr(self, name, value)
        finally:
            self._held = False

    def _open(self, source: Any, settings: Mapping[str, Any]) -> None:
        self._source, brought, self._notes, shown = start_from(source)
        self._current, self._notice = Side(None, Report()), None
        fresh: dict[str, Any] = {"id_dtype": self.graph.id_dtype, **_TIED_TO_A_GRAPH}
        fresh["seed_dtype"] = self.seed_dtype and self.graph.id_dtype
        if not isinstance(self.fanouts, list) or any(isinstance(k, dict) for k in self.fanouts):
            fresh["fanouts"] = [3, 2]  # none yet, or ones that name the last graph's edge types
        if "seeds" in settings and brought.get("targets") is not None:  # they replace a link batch
            brought = {**brought, "targets": None, "seed_times": None}
        for layer in (fresh, brought, settings):
            self._set(layer)
        if "seeds" not in brought and "seeds" not in settings:
            way = self.direction or conventions().get(str(self.like), convention(None)).direction
            self._set({"seeds": telling_seeds(self.graph, "out" if way == "out" else "in")})
        if shown is None or settings:
            self._draw()
        else:  # show the very batch given, until a setting changes
            self._current, self._given = Side(shown, shown.report), shown
            self._revision += 1

    def _settings(self) -> Settings:
        return {name: getattr(self, name) for name in NAMES}

    def _foreign_batch(self) -> Sample | None:
        """Return the batch on the screen, if it was given and the settings would not draw it."""
        given = self._given
        if (
            given
            and given.backend
            and same_sample(lambda: draw(self.graph, self._settings()), given)
        ):
            return None
        return given

    def _draw(self) -> None:
        self._typed_refused, self._given = False, None
        try:
            if self._source.problem is not None:
                raise WorkbenchError(self._source.problem)
            drawn = draw(self.graph, self._settings())
        except WorkbenchError as error:
            self._refuse(error.report)
        else:
            self._current = Side(drawn, drawn.report._with(self._notes))
            self._revision += 1

    def _refuse(self, report: Report, *, typed: bool = False) -> None:
        """Show an error. ``typed`` says that it is about text which never became a setting."""
        self._typed_refused = typed
        self._current = Side(self.sample, Report([*report, *self._notes]), stale=True)
        self._revision += 1

    def _sides(self) -> list[Side]:
        if self._pinned is None:
            return [self._current]
        return [
            self._pinned._replace(title="A · pinned"),
            self._current._replace(title="B · current"),
        ]

    def __repr__(self) -> str:
        shown = self.report if self._current.stale else self.sample
        return f"Workbench({self._source.name}, {self.id_dtype} ids)\n{shown}"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        from workbench.views.lifetime import owned_by_cell
        from workbench.views.viewer import widget_bundle

        console = self.widget()
        owned_by_cell(console.close)
        return widget_bundle(console, repr(self), self._sides())


def _dtype_of(seeds: Any) -> str | None:
    """Return the dtype of an array of ids, or of the first in a dict of them."""
    first = next(iter(seeds.values()), None) if isinstance(seeds, Mapping) else seeds
    name = dtype_name(getattr(first, "dtype", ""))
    return name if name.startswith(("int", "float")) else None
