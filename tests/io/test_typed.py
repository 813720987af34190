"""Typed graphs from triples, bipartite files and GraphLearn's tables, and their reverses."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.io.support import columns, pairs
from tests.support import refused
from workbench.io import edge_lists

BUYS = ("user", "buys", "item")


def test_triples(read):
    rows = "cat\tisa\tpet\t1\ncat\teats\tfish\t2\ndog\tisa\tpet\t3\n"
    for graph in (read(rows, edge_type=1, time=3), read(f"head\trelation\ttail\ttime\n{rows}")):
        assert graph.edge_types == (("node", "isa", "node"), ("node", "eats", "node"))
        assert pairs(graph, "isa") == [("cat", "pet"), ("dog", "pet")]
        assert graph.edge_set("isa").times.tolist() == [1, 3]


def test_columns_of_node_types(read):
    graph = read("src,src_type,edge_type,dst,dst_type\n1,user,buys,1,item\n1,user,knows,2,user\n")
    assert graph.edge_types == (BUYS, ("user", "knows", "user"))
    assert graph.num_nodes == 3


def test_a_column_of_too_many_types_is_refused(read, monkeypatch):
    monkeypatch.setattr(edge_lists, "MOST_EDGE_TYPES", 1)
    refused("too-large", read, "1 2 100\n2 3 101\n", edge_type=2)


def test_users_and_items_each_have_their_own_ids(read):
    content = "movieId,userId,rating\n1,1,5\n2,1,3\n"
    graph = read(content, directed=False)
    assert graph.edge_types == (("user", "edge", "movie"), ("movie", "rev_edge", "user"))
    assert (graph.num_nodes, pairs(graph, "rev_edge")) == (3, [(1, 1), (2, 1)])
    assert columns(graph.edge_set("rev_edge").data) == {"rating": [5, 3]}


def test_a_dict_names_the_types(write):
    path = write("user,item\n1,1\n1,2\n")
    assert wb.load({BUYS: path}).num_nodes == 3
    assert wb.load({("node", "edge", "node"): path}).num_nodes == 2
    assert pairs(wb.load({BUYS: (["al", "al"], [5, 7])})) == [("al", 5), ("al", 7)]
    refused("ambiguous-type", wb.load, {BUYS: path}, nodes=path)


def test_konect_bipartite(read):
    graph = read("% bip unweighted\n% 2 2 3\n1 1 \n2 1 ", "out.x")
    assert [nodes.count for nodes in graph.node_sets.values()] == [2, 3]
    assert pairs(graph, "rev_edge") == [(1, 1), (1, 2)]


def test_graphlearn_tables(write):
    edges = "a: int64\tb: int64\tstrength: double\tkind:int32\tx:string\n5\t5\t0.5\t1\t7:0.25:red\n"
    users = write("id:int64\tlabel:int32\tfeature:string\n9\t0\t1.5:2\n5\t1\t2.5:3\n", "user")
    graph = wb.load({BUYS: write(edges, "buys")}, nodes={"user": users})
    edge = next(iter(graph.edge_batches(1)))
    assert (edge.weights.tolist(), edge.labels.tolist()) == ([0.5], [1])
    assert (edge.int_attrs.item(), edge.float_attrs.item()) == (7, 0.25)
    assert edge.string_attrs.item() == "red"
    assert (edge.src_nodes.labels.item(), edge.src_nodes.float_attrs.item()) == (1, 2.5)


def test_a_graphlearn_folder(write):
    write("id:int64\n4\n2\n9\n", "cora/node_table")
    graph = wb.load(write("src_id:int64\tdst_id:int64\n2\t4\n", "cora/edge_table").parent)
    assert (graph.names.tolist(), pairs(graph)) == ([4, 2, 9], [(2, 4)])


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=12))
def test_undirected_keeps_the_rows_and_appends_just_what_is_missing(rows):
    graph = wb.load(rows, directed=False)
    assert pairs(graph)[: len(rows)] == rows
    given_counts = Counter(rows)
    assert Counter(pairs(graph)) == given_counts | Counter((b, a) for a, b in rows)
    assert wb.load(graph, directed=False) is graph


def test_a_reply_is_not_the_reverse_of_an_earlier_message(read):
    graph = read("0 1 10\n1 0 20\n0 1 20\n", time=2, directed=False)
    assert (pairs(graph)[3:], graph.times.tolist()) == ([(1, 0)], [10, 20, 20, 10])


def test_reverse_types_are_added_once_and_only_between_node_types():
    shop = wb.example("shop")
    assert wb.load(shop, directed=False) is shop
    graph = wb.load({BUYS: [(0, 0)], ("user", "knows", "user"): [(0, 1)]}, directed=False)
    assert [t.relation for t in graph.edge_types] == ["buys", "knows", "rev_buys"]
    assert pairs(graph, "knows") == [(0, 1), (1, 0)]
