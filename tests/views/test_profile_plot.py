import pytest

import workbench as wb


def test_the_bars_are_the_costs():
    result = wb.profile(wb.example("karate"), range(34), [[2], [5, 3]], batch_size=8)
    nodes, edges, *_, hubs = result.plot().axes
    for panel, name in ((nodes, "nodes"), (edges, "edges")):
        means = [mean for cost in result.costs for mean in getattr(cost, name).mean(axis=0)]
        assert [bar.get_width() for bar in panel.patches] == pytest.approx(means)
    assert [line.get_ydata()[0] for line in hubs.lines] == result.table["top hub"].tolist()


def test_type_names_stay_text():
    name = r"$\oops$<b>"
    graph = wb.Graph.from_edges({("a", name, "a"): ([1], [0])})
    html = wb.profile(graph, [0], {name: [1]})._repr_html_()
    assert "<b>" not in html and "data:image/png" in html
