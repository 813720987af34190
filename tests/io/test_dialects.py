"""What other programs write into graph files is read, or is said not to be."""

import json

import numpy as np
import pytest

from tests.io.support import columns, pairs, warnings_of
from tests.support import refused

MATRIX = "%%MatrixMarket matrix coordinate {} general\n% by D, 1+1\n2 2 1\n1 2 {}\n"


def gexf(edges, declared="", graph='defaultedgetype="directed"'):
    nodes = '<nodes><node id="a" label="Al"/><node id="b" label="Bo"/></nodes>'
    return f"<gexf><graph {graph}>{declared}{nodes}<edges>{edges}</edges></graph></gexf>"


@pytest.mark.parametrize("text", ["2e-05", "-3E+2", "1.5e3", "Inf", "7"])
def test_gml_numbers_as_igraph_writes_them(read, text):
    content = f'graph [ node [ id 0 note " 2e5 " ] edge [ source 0 target 0 weight {text} ] ]'
    graph = read(content)
    assert graph.weights.tolist() == [float(text)] and graph.node_data["note"][0] == " 2e5 "


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("real", "1.5D+03", 1500),
        ("real", "-2d-1", -0.2),
        ("real", "1.0-100", 1e-100),
        ("integer", "1.5", 1.5),
    ],
)
def test_matrix_market_numbers_are_read_whole(read, field, text, value):
    assert read(MATRIX.format(field, text)).weights.tolist() == [value]
    assert refused("unreadable-file", read, MATRIX.format(field, "1.5kg")).evidence.source.line == 4


def test_gexf_defaults_types_kinds_and_labels(read):
    declared = """<attributes class="edge">
        <attribute id="0" title="n" type="short"><default>7</default></attribute>
        <attribute id="1" title="tags" type="liststring"/></attributes>"""
    edges = """<edge source="a" target="b" kind="likes" timestamp="4"/>
        <edge source="b" target="a" kind="knows" timestamp="9"><attvalues>
        <attvalue for="0" value="2"/><attvalue for="1" value="x|y"/></attvalues></edge>"""
    graph = read(gexf(edges, declared))
    assert columns(graph.edge_data) == {
        "n": [7, 2],
        "kind": ["likes", "knows"],
        "tags": ["", "x|y"],
    }
    assert graph.times.tolist() == [4, 9] and not warnings_of(graph)
    assert graph.ids_of(["b", "Bo", "Al"]).tolist() == [1, 1, 0]
    assert len(read(gexf(edges, declared), edge_type="kind").edge_types) == 2


def test_gexf_spells_and_dates(read):
    edges = """<edge source="a" target="b"><spells>
        <spell start="2024-03-01T10:00:00"/><spell start="2024-01-01T10:00:00"/></spells></edge>"""
    graph = read(gexf(edges, graph='timeformat="dateTime"'), time="start")
    assert pairs(graph) == [("a", "b"), ("b", "a")]
    assert graph.times[0] == np.datetime64("2024-01-01T10:00")
    assert [note.code for note in warnings_of(graph)] == ["not-read"]
    assert "has no target" in refused("unreadable-file", read, gexf('<edge source="a"/>')).message


@pytest.mark.parametrize("domain", ['for="all"', ""])
def test_graphml_defaults_for_all(read, domain):
    graph = read(
        f"""<?xml version="1.0" encoding="ISO-8859-1"?><graphml>
        <key id="w" {domain} attr.name="weight" attr.type="double"><default>2</default></key>
        <graph edgedefault="directed"><node id="é"/><edge source="é" target="é"/>
        <edge source="é" target="é"><data key="w">5</data></edge></graph></graphml>""".encode(
            "latin-1"
        )
    )
    assert graph.weights.tolist() == [2, 5] and columns(graph.node_data) == {"weight": [2]}


def test_pajek_relations_and_times(read):
    content = '*Vertices 2\n*Arcs :1 "likes"\n1 2 3 [4-6,9]\n'
    content += "*Arcs\n1: 2 1 1 [7-*]\n2: 2 2 1 [8]\n*Partition p\n"
    graph = read(content)
    assert graph.edge_data["relation"].tolist() == ["likes", "likes", "2"]
    stopped, periods = warnings_of(graph)
    assert "line 7" in stopped.message and graph.weights.tolist() == [3, 1, 1]
    assert read(content, **periods.fixes[0].settings).times.tolist() == [4, 7, 8]
    assert not warnings_of(read("*Vertices 2\n*Arcs\n1 2\n"))


def test_a_konect_removal_is_no_edge_but_a_negative_weight_is(read):
    rows = "1 2 +1 5\n2 3 +1 6\n1 2 -1 7\n"
    graph = read(f"% asym dynamic\n% 3 3 3\n{rows}")
    assert graph.times.tolist() == [5, 6]
    assert [(note.code, note.evidence.count) for note in warnings_of(graph)] == [("not-read", 1)]
    assert read(f"% asym signed\n{rows}").weights.tolist() == [1, 1, -1]


@pytest.mark.parametrize(
    ("kind", "flags", "count"),
    [
        ("undirected", {}, 4),
        ("mixed", {"undirected": True}, 3),
        ("mixed", {"directed": False}, 3),
        ("directed", {}, 2),
    ],
)
def test_graphology_directions(read, kind, flags, count):
    edges = [{"source": "a", "target": "b", **flags}, {"source": "b", "target": "c"}]
    nodes = [{"key": key} for key in "abc"]
    graph = read(json.dumps({"options": {"type": kind}, "nodes": nodes, "edges": edges}))
    assert graph.num_edges == count and not graph.edge_data


@pytest.mark.parametrize(
    ("times", "read_as"),
    [
        ('intervals="[1.0, 2.0], [4.0,5.0]"', {"start": [1], "end": [2]}),
        ('intervals="&lt;[10.0, 12.0]; (9.0, 9.5)>"', {"start": [9], "end": [9.5]}),
        ('intervals="[2024-05-01, 2024-06-01];[2023-01-01, 2023-02-01]"',
         {"start": ["2023-01-01"], "end": ["2023-02-01"]}),
    ],
)  # fmt: skip
def test_gexf_intervals_give_the_earliest(read, times, read_as):
    graph = read(gexf(f'<edge source="a" target="b" {times}/>'))
    assert graph.times is None and columns(graph.edge_data) == read_as
    assert [note.code for note in warnings_of(graph)] == ["not-read"]


def test_gexf_lists_of_times_may_be_unordered_empty_or_broken(read):
    edge = '<edge source="a" target="b" {}/>'.format
    assert read(gexf(edge('timestamps="&lt;[10.0, 9.0]>"'))).times.tolist() == [9]
    for name in ("intervals", "timestamps"):
        graph = read(gexf(edge(f'{name}="&lt;empty>"')))
        assert graph.times is None and not graph.edge_data and not warnings_of(graph)
    found = refused("unreadable-file", read, gexf(edge('intervals="[1, 2, 4]"')))
    assert "[1, 2, 4]" in found.message


def test_a_pajek_matrix_of_two_modes(read):
    graph = read(content := "*Vertices 5 2\n*Matrix\n1 0 2\n0 3 0\n")
    assert pairs(graph) == [(1, 3), (1, 5), (2, 4), (3, 1), (5, 1), (4, 2)]
    assert graph.weights.tolist() == [1, 2, 3] * 2
    assert graph.node_data["mode"].tolist() == [0, 0, 1, 1, 1]
    assert pairs(read("*Vertices 2 1\n*Matrix\n0 1\n0 0\n")) == [(1, 2)]
    for wrong, cause in [
        (content + "1 1 1\n", "only 2 rows"),
        (content.removesuffix("0 3 0\n"), "1 row short"),
        (content.replace("0 3 0", "*Arcs"), "1 more row"),
        (content.replace("0 3 0", "0 3"), "3 values"),
    ]:
        assert cause in refused("unreadable-file", read, wrong).message


def test_signs_in_pajeks_lists_are_dropped(read):
    graph = read("*Vertices 3\n*Arcslist\n-1 2 -3\n*Edgeslist\n2 -3\n")
    assert pairs(graph) == [(1, 2), (1, 3), (2, 3), (3, 2)] and graph.weights is None
    refused("unreadable-file", read, "*Vertices 3\n*Arcs\n-1 2\n")
