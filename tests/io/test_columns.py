"""What a table's columns mean."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import workbench as wb
from tests.io.support import columns, pairs, warnings_of
from tests.support import refused


def test_ids_survive_as_they_are_written(read):
    names = ["007", "7", "NA", "nan", "1e3", "1000", "1.0", "1", "+1", "-0", "0x1F", "1" * 20]
    graph = read("src,dst\n" + "".join(f"{name},hub\n" for name in names))
    assert [src for src, _ in pairs(graph)] == names
    assert graph.num_nodes == len(names) + 1


ONE, TWO = "Ren\u00e9", "Rene\u0301"


def test_an_accent_names_one_node_however_it_is_written(read):
    rows = [(TWO, "al"), ("al", ONE), ("bo", TWO)]
    for graph in (wb.load(rows), read("".join(f"{src},{dst}\n" for src, dst in rows))):
        assert pairs(graph) == [(ONE, "al"), ("al", ONE), ("bo", ONE)] and graph.num_nodes == 3
        assert graph.ids_of([ONE, TWO]).tolist() == [0, 0]
    assert len(read(f"src,dst,edge_type\n1,2,{ONE}\n2,3,{TWO}\n").edge_types) == 1
    assert pairs(read(f"{TWO},by\n1,2\n", src="by", dst=ONE)) == [(2, 1)]


@pytest.mark.parametrize(("listed", "used"), [(ONE, TWO), (TWO, ONE)])
def test_a_name_keeps_the_spelling_of_its_source(read, write, listed, used):
    graph = read(content := f"src,dst\n{used},{used}\n")
    assert graph.names.tolist() == [used] and graph.ids_of(listed).tolist() == [0]
    graph = read(content, nodes=write(f"id,age\n{listed},30\n", "nodes.csv"))
    assert (graph.names.tolist(), columns(graph.node_data)) == ([listed], {"age": [30]})
    twice = write(f"id,age\n{listed},30\n{used},40\n", "nodes.csv")
    assert "second time" in refused("ambiguous-file", read, content, nodes=twice).message
    assert pairs(wb.load(nx.DiGraph([(listed, used)]))) == [(listed, used)]


def test_19_digit_ids_stay_apart(read):
    big = 2**63 - 2
    graph = read(f"{big} {big + 1}\n{big + 1} -{big}\n")
    assert pairs(graph) == [(big, big + 1), (big + 1, -big)]
    assert graph.ids_of([str(big), big + 1]).tolist() == [1, 2]


@pytest.mark.parametrize("row", ["1.23457E+18,5", "9007199254740993.0,5.0"])
def test_ids_that_have_been_floats_are_refused(read, row):
    assert refused("id-precision-loss", read, f"src,dst\n{row}\n").evidence.source.line == 2


@pytest.mark.parametrize(
    ("content", "names"),
    [("2 0\n1 2\n", None), ("3 1\n2 3\n", [1, 2, 3]), (f"{10**12} 0\n", [0, 10**12])],
)
def test_only_ids_from_0_are_kept(read, content, names):
    graph = read(content)
    assert ("renumbered" in graph.report.codes) == (names is not None)
    assert graph.names.tolist() == (names or [0, 1, 2])
    assert pairs(graph) == [tuple(map(int, line.split())) for line in content.splitlines()]


def test_a_word_among_numbers_is_kept_with_a_warning(read):
    graph = read("1,2\n#N/A,3\n2,3\n")
    assert graph.num_edges == 3 and "#N/A" in warnings_of(graph)[0].message


@pytest.mark.parametrize(
    "header",
    [
        "target,note,source",
        "To,note,From",
        "dst_id,id,src_id",
        "ToNodeId,note,FromNodeId",
        "node2,id,node1",
        "cited,year,citing",
        ":END_ID,note,:START_ID",
        "Destination Airport,note,Source Airport",
        "target_id,source_name,source_id",
    ],
)
def test_ends_go_by_the_header(read, header):
    assert pairs(read(f"{header}\n1,x,2\n2,y,3\n")) == [(2, 1), (3, 2)]


def test_keywords_pick_by_name_or_position(read):
    content = "Buyer,Seller,Amount,When\n1,2,9.5,100\n2,3,1,101\n"
    refused("ambiguous-file", read, content)
    graph = read(content, src="seller", dst=0, weight="Amount", time=-1)
    assert pairs(graph) == [(2, 1), (3, 2)]
    assert (graph.weights.tolist(), graph.times.tolist()) == ([9.5, 1], [100, 101])
    assert "'Buyer'" in refused("invalid-argument", read, content, src="payer").message
    refused("invalid-argument", read, content, src=4)
    refused("invalid-argument", read, content, src=0, dst="Buyer")


def test_one_keyword_leaves_the_other_end_to_the_table(read):
    assert pairs(read("source,target,x\n1,2,0\n", src="target")) == [(2, 1)]
    assert pairs(read("1 2\n", src=1)) == [(2, 1)]


def test_an_unnamed_third_column_is_an_attribute(read):
    graph = read("1 2 5\n2 3 7\n3 1 6\n")
    assert graph.weights is None and graph.times is None
    assert columns(graph.edge_data) == {"column_2": [5, 7, 6]}


def test_false_keeps_a_named_column_out_of_its_role(read):
    graph = read("src,dst,weight,time\n1,2,heavy,5\n", weight=False, time=False)
    assert columns(graph.edge_data) == {"weight": ["heavy"], "time": [5]}


def test_attributes_are_typed_without_loss(read):
    rows = f"1,2,3,0.5,true,0123,{2**62},x\n2,1,4,,FALSE,0456,,NA\n"
    data = read(f"src,dst,count,cost,paid,zip,ref,by\n{rows}").edge_data
    assert [column.dtype.kind for column in data.values()] == list("ifbOOO")
    assert (data["zip"][0], data["ref"][0], data["by"][1]) == ("0123", str(2**62), "NA")


@pytest.mark.parametrize(
    ("cells", "weights"),
    [
        (["1.234,5", "2"], [1234.5, 2]),
        (["1,234.5", "2"], [1234.5, 2]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.234", "+2"], [1.234, 2]),
        (["−1", "n/a"], [-1, np.nan]),
    ],
)
def test_numbers_in_any_locale(read, cells, weights):
    graph = read("src;dst;weight\n" + "".join(f"1;2;{cell}\n" for cell in cells))
    np.testing.assert_array_equal(graph.weights, weights)


def test_a_comma_that_could_be_either_is_not_guessed(read):
    assert "1,234" in refused("ambiguous-file", read, "src;dst;weight\n1;2;1,234\n").message
    assert columns(read("src;dst;cost\n1;2;1,234\n").edge_data) == {"cost": ["1,234"]}


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        ([str(2**62 + 1), "5"], np.array([2**62 + 1, 5])),
        (["1,5", "2"], np.array([1.5, 2])),
        (["2024-01-02", "2024-01-31 10:00"], np.array(["2024-01-02", "2024-01-31T10"], "M8")),
        (["2024-01-02T01:00+02:00"], np.array(["2024-01-01T23"], "M8")),
        (["2024-01-02T00:00:00.000000001"], np.array(["2024-01-02T00:00:00.000000001"], "M8")),
        (["01.02.2024", "31.01.2024"], np.array(["2024-02-01", "2024-01-31"], "M8")),
        (["01/02/2024", "01/31/2024"], np.array(["2024-01-02", "2024-01-31"], "M8")),
    ],
)
def test_times_are_integers_floats_or_dates(read, cells, times):
    graph = read("".join(f"1;2;{cell}\n" for cell in cells), time=2)
    assert graph.times.dtype.kind == times.dtype.kind
    np.testing.assert_array_equal(graph.times, times)


@pytest.mark.parametrize(
    ("code", "cell"),
    [("ambiguous-file", "01/02/2024"), ("invalid-times", "soon"), ("invalid-times", "")],
)
def test_doubtful_times_are_refused_if_asked_for_and_kept_aside_if_not(read, code, cell):
    content = f"src,dst,date\n1,2,{cell}\n"
    assert refused(code, read, content, time="date").evidence.source.line == 2
    graph = read(content)
    assert graph.times is None and "date" in graph.edge_data and warnings_of(graph)


NO_EDGE_LISTS = {
    "three text columns": "cat isa animal\ndog isa animal\n",
    "numbered triples": "1 isa 2\n2 isa 3\n",
    "people": "id,name,age\n1,al,30\n2,bo,40\n",
    "labels": "id,label\n0,1\n1,0\n2,1\n",
    "a lookup": "0\tisa\n1\tpart_of\n2\tcauses\n",
    "sales": "month,sales\n1,200\n2,350\n3,300\n",
    "measurements": "5.1,3.5,1.4\n4.9,3.1,1.4\n",
    "features": "0,1,0,0,1,0,0,0,1,1\n1,1,0,0,1,0,1,0,1,0\n",
    "a matrix": "0 1 1\n1 0 0\n1 0 0\n",
    "a labeled matrix": ",a,b,c\na,0,1,0\nb,1,0,1\nc,0,1,0\n",
    "two pairs of ends": "from,to,source,target\n1,2,3,4\n",
    "one column": "1\n2\n3\n",
    "adjacency lists": "0 1 2 3\n1 2\n2 0 3\n",
    "prose": "This folder holds the data.\n\nSee the paper for how it was made, and by whom.\n",
    "a readme": "# Data\n\nThe edges are in the other file\nThank you\n",
    "code": "import os\nimport sys\n\ndef main():\n    print(os.getcwd(), sys.argv)\n",
    "graphlearn nodes": "id:int64\tweight:float\n1\t1.0\n2\t1.0\n",
    "a web page": "<!DOCTYPE html>\n<html><body>404</body></html>\n",
    "a picture": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "only a header": "source,target\n",
    "only comments": "# nothing\n",
    "nothing": "",
}


@pytest.mark.parametrize("content", NO_EDGE_LISTS.values(), ids=NO_EDGE_LISTS)
def test_what_is_no_edge_list_is_refused(read, content):
    with pytest.raises(wb.WorkbenchError) as caught:
        read(content)
    assert caught.value.report.codes <= {"unreadable-file", "ambiguous-file"}
    assert "edges.csv" in caught.value.report[0].message


@pytest.mark.parametrize("name", ["three text columns", "a lookup", "two pairs of ends"])
def test_the_fix_for_an_ambiguous_table_loads_it(read, name):
    fix = refused("ambiguous-file", read, NO_EDGE_LISTS[name]).fixes[0]
    assert read(NO_EDGE_LISTS[name], **fix.settings).num_edges


@pytest.mark.parametrize("edges", [3, 4, 40, 20_000])
@pytest.mark.parametrize("style", [{"fmt": "%d"}, {"fmt": "%d", "delimiter": ","}, {}], ids=str)
def test_a_saved_edge_index_is_not_taken_for_two_edges(tmp_path, edges, style):
    source, ring = tmp_path / "n.txt", [(i, (i + 1) % edges) for i in range(edges)]
    np.savetxt(source, np.transpose(ring), **style)
    doubt = refused("ambiguous-file", wb.load, source)
    assert "edge_index" in doubt.message
    assert pairs(eval(doubt.fixes[0].code, {"wb": wb, "np": np, "source": source})) == ring
    assert edges > 40 or wb.load(source, **doubt.fixes[1].settings).num_edges == 2


@pytest.mark.parametrize(("rows", "kind"), [(3, int), (5, int), (40, int), (3, "n{}".format)])
@pytest.mark.parametrize("more", [{}, {"weight": 0.5}], ids=str)
def test_the_index_of_pandas_is_not_taken_for_the_sources(tmp_path, rows, kind, more):
    source, edges = tmp_path / "e.csv", [(kind(i % 2), kind(50 + i)) for i in range(rows)]
    pd.DataFrame(edges).assign(**more).to_csv(source, header=False)
    doubt = refused("ambiguous-file", wb.load, source)
    assert "pandas" in doubt.message
    assert pairs(wb.load(source, **doubt.fixes[0].settings)) == edges


def test_a_saved_edge_index_with_a_row_of_weights(tmp_path):
    np.savetxt(source := tmp_path / "n.txt", [[0, 1, 2, 5], [1, 2, 0, 0], [1, 0.5, 2, 2]])
    fix = refused("ambiguous-file", wb.load, source).fixes[0]
    graph = eval(fix.code, {"wb": wb, "np": np, "source": source})
    assert pairs(graph) == [(0, 1), (1, 2), (2, 0), (5, 0)]
    np.savetxt(source, [[5, 1, 1.5], [1, 2, 2.5]])
    assert pairs(wb.load(source)) == [(5, 1), (1, 2)]


def test_a_path_is_refused_only_if_its_third_column_looks_like_ids(read):
    refused("ambiguous-file", read, "0,1,2\n1,2,3\n2,3,1\n")
    assert pairs(read("0,1,5\n1,2,3\n2,3,7\n")) == [(0, 1), (1, 2), (2, 3)]


def test_edge_lists_whose_sources_count_up_still_load(read):
    assert not warnings_of(read("".join(f"{i} {i // 2} 0.5\n" for i in range(9))))
    timed = "".join(f"{i} {i + 1} {100 + i}\n" for i in range(9))
    assert read(timed).num_edges == 9 and not warnings_of(read(timed, time=2))


def test_gephi_marks_each_row_as_directed_or_not(read):
    graph = read("Source,Target,Type,Id,Weight\na,b,Undirected,0,2\nb,c,Directed,1,3\n")
    assert pairs(graph) == [("a", "b"), ("b", "c"), ("b", "a")]
    assert (graph.weights.tolist(), columns(graph.edge_data)) == ([2, 3, 2], {"Id": [0, 1, 0]})


# Node tables


def test_a_node_table_gives_order_attributes_and_isolated_nodes(read, write):
    nodes = write("Label,Id,Size\n1,c,0.5\n0,a,1.5\n1,lone,2\n", "nodes.csv")
    graph = read("src,dst\na,c\nc,ghost\n", nodes=nodes)
    assert graph.names.tolist() == ["c", "a", "lone", "ghost"]
    assert next(iter(graph.node_batches(4))).labels.tolist() == [1, 0, 1, -1]
    assert graph.report["dangling-ids"].evidence.nodes == (3,)
    assert graph.report["isolated-nodes"].evidence.nodes == (2,)


def test_ids_from_0_are_kept_whatever_the_node_tables_order(read, write):
    graph = read("0 1\n", nodes=write("2 c\n0 a\n1 b\n", "nodes.txt"))
    assert columns(graph.node_data) == {"column_1": ["a", "b", "c"]}
    assert pairs(graph) == [(0, 1)] and "renumbered" not in graph.report.codes


@pytest.mark.parametrize(
    "content",
    ["person,city\nal,Oslo\nbo,Rome\n", "al,Oslo\nbo,Rome\n", "al\nbo\n", "who\nal\nbo\n"],
)
def test_the_edges_tell_a_node_tables_header_from_its_first_row(read, write, content):
    assert read("al bo\n", nodes=write(content, "nodes.csv")).names.tolist() == ["al", "bo"]


def test_unnamed_features_become_one_matrix(read, write):
    nodes = write("".join(f"{i} {'0 1 ' * 5}class{i}\n" for i in (7, 9)), "x.content")
    assert read("7 9\n", nodes=nodes).node_data["features"].shape == (2, 10)


def test_node_tables_in_memory(read):
    for nodes in (
        pd.DataFrame({"age": [30, 40]}, index=["bo", "al"]),
        pd.DataFrame({"age": [30, 40], "who": ["bo", "al"]}),
        {"age": [30, 40], "who": ["bo", "al"]},
    ):
        graph = read("al bo\n", nodes=nodes)
        assert (graph.names.tolist(), columns(graph.node_data)) == (["bo", "al"], {"age": [30, 40]})
    by_row = read("0 1\n1 2\n", nodes=pd.DataFrame({"label": [1, 0, 1]}))
    assert columns(by_row.node_data) == {"label": [1, 0, 1]}


def test_bad_node_tables(read, write):
    twice = write("id,age\n1,30\n2,40\n1,50\n", "nodes.csv")
    assert refused("ambiguous-file", read, "1 2\n", nodes=twice).evidence.source.line == 4
    refused("ambiguous-file", read, "1 2\n", nodes=write("id\n001\n002\n", "nodes.csv"))
    refused("invalid-argument", read, "1 2\n", node_id="id")
