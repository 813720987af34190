"""GraphML, GEXF, GML, Pajek and JSON."""

import gzip
import json

import networkx as nx
import pytest

import workbench as wb
from tests.io.support import columns, pairs, warnings_of
from tests.support import refused


def write_json(graph, path):
    path.write_text(json.dumps(nx.node_link_data(graph, edges="edges")))


def write_cytoscape(graph, path):
    path.write_text(json.dumps(nx.cytoscape_data(graph)))


def write_adjacency(graph, path):
    path.write_text(json.dumps(nx.adjacency_data(graph)))


WRITERS = [
    *(nx.write_graphml, nx.write_gexf, nx.write_gml, nx.write_pajek),
    *(write_json, write_cytoscape, write_adjacency),
]


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("writer", WRITERS)
def test_what_networkx_writes(tmp_path, writer, kind):
    original = kind()
    original.add_weighted_edges_from([("José", "007", 0.5), ("007", "a b", 2), ("007", "a b", 2)])
    original.add_edge("NA", "NA", weight=3.0)
    original.add_node("lone")
    writer(original, path := tmp_path / "graph")
    expected = sorted(original.to_directed().edges(data="weight"))
    graph = wb.load(path)
    assert graph.names.tolist() == list(original)
    assert (
        sorted((*ends, w) for ends, w in zip(pairs(graph), graph.weights, strict=True)) == expected
    )
    path.write_bytes(gzip.compress(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")))
    assert pairs(wb.load(path)) == pairs(graph)


@pytest.mark.parametrize("writer", WRITERS[:3] + WRITERS[4:5])
def test_attributes_and_ids_from_0_are_kept(tmp_path, writer):
    writer(karate := nx.karate_club_graph(), path := tmp_path / "graph")
    graph = wb.load(path)
    assert graph.node_data["club"].tolist() == [club for _, club in karate.nodes(data="club")]
    assert graph.num_edges == 156 and "renumbered" not in graph.report.codes
    path.write_bytes(path.read_bytes()[:900])
    refused("unreadable-file", wb.load, path)


def test_graphml_keeps_rows_directions_defaults_and_groups(read):
    graph = read("""<graphml>
      <key id="w" for="edge" attr.name="weight" attr.type="double"><default>9</default></key>
      <graph edgedefault="undirected">
        <node id="a"/><node id="b"><graph><node id="c"/></graph></node>
        <edge source="c" target="a" directed="true"><data key="w">2</data></edge>
        <edge source="b" target="a"/><edge source="a" target="b"/><edge source="a" target="x"/>
      </graph></graphml>""")
    assert pairs(graph) == [("c", "a"), ("b", "a"), ("a", "b"), ("a", "x"), ("x", "a")]
    assert graph.weights.tolist() == [2, 9, 9, 9, 9]
    assert graph.report["dangling-ids"].evidence.nodes == (3,)


def test_gexf_of_any_version_with_mixed_edges(read):
    graph = read("""<?xml version="1.0"?><gexf xmlns="http://gexf.net/1.3" version="1.3">
      <graph defaultedgetype="directed"><nodes><node id="1" label="Al"/><node id="2" label="Bo"/>
      </nodes><edges><edge source="2" target="1" weight="3"/><edge source="2" target="1"/>
      <edge source="1" target="1" type="undirected"/></edges></graph></gexf>""")
    assert (pairs(graph), graph.weights.tolist()) == ([(2, 1), (2, 1), (1, 1)], [3, 1, 1])
    assert columns(graph.node_data) == {"label": ["Al", "Bo"]}


def test_gml_with_repeated_edges_and_labels(read):
    graph = read("""Creator "graph [ edge ["\ngraph\n[ directed 1 # yes
      node [ id 5 label "same" ] node [ id 3 label "same" source "x" ]
      edge [ source 3 target 5 ] edge [ source 5 target 3 ] edge [ source 3 target 5 ] ]""")
    assert pairs(graph) == [(3, 5), (5, 3), (3, 5)]
    assert columns(graph.node_data) == {"label": ["same", "same"], "source": ["", "x"]}


def test_pajek_sections_each_have_their_direction(read):
    graph = read("% note\n*Vertices 4\n*Arcs\n1 2 0,5\n*Edges\n2 3\n*Arcslist\n4 1 2\n")
    assert pairs(graph) == [(1, 2), (2, 3), (4, 1), (4, 2), (3, 2)]
    assert graph.weights.tolist() == [0.5, 1, 1, 1, 1]
    assert pairs(read("*vertices 2\n*matrix\n0 1\n0 0\n")) == [(1, 2)]
    assert refused("unreadable-file", read, "*Vertices 2\n*Arcs\n1 3\n").evidence.source.line == 3


@pytest.mark.parametrize(
    ("nodes", "link", "edge", "warns"),
    [
        ([{"name": "a"}, {"name": "b"}], (1, 0), ("b", "a"), False),
        ([{"name": "a"}, {"name": "b"}], ("b", "a"), ("b", "a"), False),
        ([{"id": 7}, {"id": 9}], (1, 0), (9, 7), True),
        ([{"id": 7}, {"id": 9}], ("9", "7"), ("9", "7"), False),
        ([{"id": 1}, {"id": 0}], (1, 0), (1, 0), False),
        ([{"id": [0, 1]}, {"id": "x"}], ([0, 1], "x"), ((0, 1), "x"), False),
        ([{"id": "a"}], ("a", "ghost"), ("a", "ghost"), True),
        ([{}, {}], (1, 0), (1, 0), False),
    ],
)
def test_json_links_hold_ids_or_positions(read, nodes, link, edge, warns):
    data = {"nodes": nodes, "links": [{"source": link[0], "target": link[1]}]}
    for graph in (read(json.dumps(data)), wb.load(data)):
        assert (pairs(graph), graph.num_nodes, bool(warnings_of(graph))) == ([edge], 2, warns)


@pytest.mark.parametrize(
    "content",
    [
        "[[1, 2], [2, 3], [3, 4]]",
        "[[1, 2, 3], [2, 3, 4]]",
        '{"src": [1, 2, 3], "dst": [2, 3, 4]}',
        '{"to": 2, "from": 1}\n{"to": 3, "from": 2}\n{"to": 4, "from": 3}\n',
        "1 2 {}\n2 3 {'weight': np.float64(4.0)}\n3 4 {}\n",
    ],
)
def test_other_lists_of_edges(read, content):
    assert pairs(read(content, "graph")) == [(1, 2), (2, 3), (3, 4)]


@pytest.mark.parametrize("content", ['{"0": 3}', "[1, 2]", '{"links": [{"x": 1}]}', "{,}"])
def test_json_that_is_no_graph(read, content):
    refused("unreadable-file", read, content, "graph.json")


def test_an_edge_with_one_end_is_refused(read):
    refused("unreadable-file", read, '<graphml><graph><edge source="a"/></graph></graphml>')


def test_an_option_that_cannot_apply_is_refused(read):
    refused("invalid-argument", read, "*Vertices 2\n*Arcs\n1 2\n", src=1)
