import workbench as wb
from workbench.views import html


def test_the_card_says_what_was_found():
    html = wb.example("tiny")._repr_html_()
    for text in (
        "10 nodes, 17 edges",
        "price (float64)",
        "self-loops",
        "1 node of in-degree 4 to 7",
    ):
        assert text in html
    assert "user → buys → item" in wb.example("shop")._repr_html_()
    assert "0 nodes" in wb.load([])._repr_html_()


def test_names_stay_text():
    graph = wb.load({("<b>", "<b>", "x"): {"src": ["<b>"], "dst": ["<b>"], "<b>": [1]}})
    assert "<b>" not in graph._repr_html_()


def test_a_large_graph_is_surveyed_only_on_request(monkeypatch):
    monkeypatch.setattr(html, "SURVEYED_EDGES", 10)
    graph = wb.example("tiny")
    assert "In-degree" not in graph._repr_html_()
    assert graph.report.ok and "In-degree" in graph._repr_html_()
