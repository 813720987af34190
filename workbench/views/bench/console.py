"""One display of a workbench: the controls above the panes."""

from typing import Any

import ipywidgets as widgets

from workbench.findings import WorkbenchError
from workbench.findings.words import plural
from workbench.graph import Graph
from workbench.readers.examples import EXAMPLES
from workbench.views.bench.controls import Controls, button, group, row
from workbench.views.bench.model import Workbench
from workbench.views.bench.settings import NAMES
from workbench.views.bench.source import Source, full_path
from workbench.views.explain_box import ExplainBox
from workbench.views.lifetime import close_all
from workbench.views.opener import Opener
from workbench.views.scene import View
from workbench.views.viewer import Message, Viewer


class Console(widgets.VBox):  # type: ignore[misc]
    """Follows a workbench until it is closed."""

    def __init__(self, bench: Workbench) -> None:
        self._bench, self._source, self._showing = bench, bench._source, False
        self._own: Source | None = None
        self.controls = c = Controls(bench)
        self.viewer = Viewer(on_action=self._act, settable={*NAMES, *Opener.SETTABLE})
        self.opener = Opener(self._loaded, self._not_loaded)
        self.opener.upload.layout.height = None
        self.explainer = ExplainBox()
        self.graphs = widgets.Dropdown(description="Graph").add_class("wb-graphs")
        self.graphs.observe(self._choose_graph, "value")
        self.size = widgets.Label().add_class("wb-quiet")
        self.browse = self._drawer("Open", "Open a graph file", self.opener)
        self.card = widgets.HTML()
        self.about = self._drawer("About", "Self-loops, isolated nodes, degrees", self.card)
        self.about.observe(self._describe, "value")
        self.explain = self._drawer("Explain an error", "Paste a traceback", self.explainer)
        links = row(c.targets, c.negatives, c.exclude, c.seed_times)
        self.links = self._drawer("Links and time", "Seed edges, exclusion and seed times", links)
        self.compare = widgets.ToggleButton(
            description="Compare", tooltip="Pin this sample, then change a setting"
        )
        self.compare.observe(self._pin, "value")
        self.copy = button("Copy as code", "A script that gives this sample", self._copy)

        graph = group(self.graphs, self.browse, self.opener.upload, self.about, self.size)
        drawers, actions = (
            group(self.links, self.explain),
            group(self.compare, self.copy, name="end"),
        )
        rows = [
            row(graph, group(c.like, name="end")),
            self.opener,
            self.card,
            row(group(c.seeds, c.random, name="wide"), c.fanouts),
            row(c.id_dtype, c.seed_dtype, c.direction, group(c.strategy, c.replace), c.backend),
            row(group(c.random_state, c.resample), drawers, actions),
            links,
            self.explainer,
        ]
        super().__init__([widgets.VBox(rows).add_class("wb-controls"), self.viewer])
        self.add_class("wb-bench").add_class("mathjax_ignore")
        bench._screens.append(self)
        bench.observe(self._follow, "_revision")
        self._follow()
        if self._source.problem is not None and self._source.path:
            self.opener.open(self._source.path)

    def close(self) -> None:
        if self in self._bench._screens:
            self._bench._screens.remove(self)
            self._bench.unobserve(self._follow, "_revision")
            close_all(self)
        super().close()

    def __repr__(self) -> str:
        return repr(self._bench)

    def _follow(self, _: Any = None, code: str | None = None) -> None:
        bench = self._bench
        if bench._source is not self._source:
            self._source, self.viewer.view = bench._source, View()
            self._describe()
        if not self._source.example:
            self._own = self._source
        if not bench._typed_refused:  # otherwise the text stays, to be corrected
            self.controls.show()
        self._showing = True
        own = [] if self._own is None else [(self._own.name, "")]
        self.graphs.options = (*own, *((name, name) for name in EXAMPLES))
        self.graphs.value = self._source.example or ""
        self.compare.value = bench._pinned is not None
        self.links.value |= any(
            v is not None for v in (bench.targets, bench.seed_times, bench.exclude)
        )
        self._showing = False
        graph, notice = bench.graph, bench._notice
        self.size.value = f"{plural(graph.num_nodes, 'node')}, {plural(graph.num_edges, 'edge')}"
        self.viewer.show(
            bench._sides(),
            code=code,
            notice=notice and {"text": notice.text, "fix": notice.fix and notice.fix.label},
        )

    def _drawer(self, label: str, tooltip: str, drawer: Any) -> Any:
        toggle = widgets.ToggleButton(description=label, tooltip=tooltip)
        drawer.add_class("wb-drawer").layout.display = "none"
        toggle.observe(
            lambda c: setattr(drawer.layout, "display", None if c["new"] else "none"), "value"
        )
        return toggle

    def _describe(self, _: Any = None) -> None:
        """Surveying a graph reads every edge, so it waits until the drawer is open."""
        self.card.value = self._bench.graph._repr_html_() if self.about.value else ""

    def _pin(self, change: Any) -> None:
        if not self._showing:
            self._bench.pin(change["new"])

    def _choose_graph(self, change: Any) -> None:
        if not self._showing:
            self._bench.graph = change["new"] or self._own

    def _loaded(self, graph: Graph, source: str, options: dict[str, Any]) -> None:
        files = [source, *([options["nodes"]] if "nodes" in options else [])]
        path, kept = full_path(source), not any(map(self.opener.is_upload, files))
        self._bench.graph = Source(
            graph, path=path if kept else None, options=options if kept else {}, name=path.name
        )

    def _not_loaded(self, report: Any) -> None:
        self.browse.value = True
        self._bench._refuse(report)

    def _copy(self) -> None:
        try:
            self._follow(code=self._bench.code())
        except WorkbenchError as error:
            self._bench._refuse(error.report)

    def _act(self, message: Message) -> None:
        bench = self._bench
        match message:
            case {"type": "fix", "code": code, "label": label}:  # a second click finds it gone
                fixes = [
                    f for d in bench.report if d.code == code for f in d.fixes if f.label == label
                ]
                for fix in fixes[:1]:
                    if fix.settings.keys() <= set(NAMES):
                        bench.apply(fix)
                    else:
                        self.opener.apply(fix.settings)
            case {"type": "notice"} if bench._notice and bench._notice.fix:
                bench.apply(bench._notice.fix)
            case {"type": "seed", "pin": [node_type, node, _]}:
                bench.update(seeds=self._with_seed(node_type, int(node)), targets=None)
            case {"type": "dismiss"}:
                bench._notice = None
                self._follow()

    def _with_seed(self, node_type: str, node: int) -> Any:
        drawn = self._bench.sample
        seeds = {} if drawn is None else {t: ids.tolist() for t, ids in drawn.request.seeds.items()}
        seeds.setdefault(node_type, []).append(node)
        return seeds if len(self._bench.graph.node_types) > 1 else seeds[node_type]
