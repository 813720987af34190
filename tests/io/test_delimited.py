"""How a text table is cut into rows and columns."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from tests.io.support import columns, pairs, warnings_of
from tests.support import refused
from workbench.io import delimited

CLEAN = "source,target,weight\n10,20,0.5\n20,30,1.25\n30,10,2\n"
EDGES = [(10, 20), (20, 30), (30, 10)]

SAME_GRAPH = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "source  target weight\n  10 \t20   0.5 \n  20\t30  1.25\n\t30 10 2\n",
    "space after comma": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "upper case": CLEAN.upper(),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n , ,\n   \n,,\n"),
    "title": "Friends, exported in 2024\n\n" + CLEAN,
    "padded title": "Friends,,\n2024,,\n,,\n" + CLEAN,
    "title as wide": "Our own edges\n" + CLEAN.replace(",", " "),
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": 'source,target,weight\n10,20,"0,5"\n20,30,"1,25"\n30,10,2\n',
    "all quoted": '"source", "target", "weight"\n"10", "20", ".5"\n20,30,1.25\n30,10,2e0\n',
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "comments": "# made by hand\n% twice\n" + CLEAN.replace("\n20", "\n#15,16,1\n20"),
    "commented header": "# weight target source\n0.5 20 10\n1.25 30 20\n2 10 30\n",
    "header joined to its mark": "#" + CLEAN,
    "repeated header": CLEAN.replace("\n30", "\nsource,target,weight\n30"),
    "other order": "Weight,Target,Source\n0.5,20,10\n1.25,30,20\n2,10,30\n",
    "pandas index": ",source,target,weight\n0,10,20,0.5\n1,20,30,1.25\n2,30,10,2\n",
    "r row names": '"from" "to" "weight"\n"1" 10 20 0.5\n"2" 20 30 1.25\n"3" 30 10 2\n',
    "ids as floats": "source,target,weight\n10.0,2.0e+01,.5\n20.0,3.0e+01,1.25\n30.0,1.0e+01,2\n",
}


@pytest.mark.parametrize("content", SAME_GRAPH.values(), ids=SAME_GRAPH)
def test_every_way_to_save_a_table_gives_the_same_graph(read, content):
    graph = read(content)
    assert (pairs(graph), graph.weights.tolist()) == (EDGES, [0.5, 1.25, 2])
    assert not graph.edge_data and not warnings_of(graph)


@pytest.mark.parametrize(
    "content",
    [
        "10 20 0,5\n20 30 1,25\n30 10 2\n",
        "10;20;0,5\n20;30;1,25\n30;10;2\n",
        "10::20::0.5\n20::30::1.25\n30::10::2\n",
        "10\t20 0.5\n20\t30 1.25\n30\t10 2\n",
        "10\t\t20\t0.5\n20\t\t30\t1.25\n30\t\t10\t2\n",
        "10 20 0.5 # first\n20 30 1.25\n30 10 2\n",
        "The graph of our friends\n10 20 0.5\n20 30 1.25\n30 10 2\n",
        "Friends\n10,20,0.5\n20,30,1.25\n30,10,2\n",
        ",0,1,2\n0,10,20,0.5\n1,20,30,1.25\n2,30,10,2\n",
    ],
)
def test_tables_without_names(read, content):
    graph = read(content, weight=-1)
    assert (pairs(graph), graph.weights.tolist()) == (EDGES, [0.5, 1.25, 2])


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("folder/edges.csv", data)
    return buffer.getvalue()


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zipped, zstd])
def test_compression_is_told_by_content_and_damage_is_refused(read, compress):
    assert pairs(read(compress(CLEAN.encode()), "edges")) == EDGES
    whole = compress("".join(f"{i} {i * 7}\n" for i in range(5000)).encode())
    assert "edges.bin" in refused("unreadable-file", read, whole[:-40], "edges.bin").message


def test_blocks_may_end_anywhere(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 7)
    graph = read('src,dst,note\n1,2,a\n2,3,"two\n\n# lines"\n3,007,"say ""hi"""\n7,1,\n')
    assert pairs(graph) == [("1", "2"), ("2", "3"), ("3", "007"), ("7", "1")]
    assert columns(graph.edge_data) == {"note": ["a", "two\n\n# lines", 'say "hi"', ""]}


@pytest.mark.parametrize("block", [9, 2**20])
@pytest.mark.parametrize("row", ["7,8", "7,8,1,0", "7,,1", ",8,1", "7,8,heavy"])
def test_a_bad_row_is_refused_with_its_line(read, monkeypatch, block, row):
    monkeypatch.setattr(delimited, "BLOCK", block)
    content = f"# one\n{CLEAN}\n# two\n,,\n{row}\n5,6,1\n"
    source = refused("unreadable-file", read, content).evidence.source
    assert (source.line, source.text) == (9, row)


@pytest.mark.parametrize("first", ["1,2", ",2,1", "1,2,3,4"])
def test_a_bad_first_row_is_not_taken_for_a_title(read, first):
    refused("unreadable-file", read, f"{first}\n2,3,1\n3,1,1\n1,3,1\n")


def test_decimal_commas_outside_quotes_are_named(read):
    problem = refused("unreadable-file", read, "source,target,weight\n1,2,0,5\n2,3,1,5\n")
    assert "decimal comma" in problem.cause


@pytest.mark.parametrize(
    ("content", "edges"),
    [
        ("New York,Los Angeles\nLos Angeles,Reno\n", [("New York", "Los Angeles")]),
        ("Doe, J\tRoe, R\nRoe, R\tPoe, E\n", [("Doe, J", "Roe, R")]),
        ("Doe, J;Roe, R\nRoe, R;Poe, E\n", [("Doe, J", "Roe, R")]),
        ('"New  York" Reno\nReno   "New  York"\n', [("New  York", "Reno")]),
        ("1,2,a|b\n2,3,c|d\n", [(1, 2)]),
        ("# tags\n#ai,#ml\n#ml,#gnn\n", [("#ai", "#ml"), ("#ml", "#gnn")]),
        ("a b\nc d\n", [("a", "b"), ("c", "d")]),
        ("n1,n2\nn3,n4\n", [("n1", "n2"), ("n3", "n4")]),
        ("node1,node2\nal,bo\n", [("al", "bo")]),
        ("0,1\nal,bo\n", [("al", "bo")]),
        ("arm hand\nleg foot\nhead tail\nhand toe\n", [("arm", "hand"), ("leg", "foot")]),
        ("u v\nal bo\n", [("al", "bo")]),
        ("source,sink,5\nsink,out,3\n", [("source", "sink"), ("sink", "out")]),
        ("n1,n2\nn3,n4\nn4,n5\n", [("n1", "n2"), ("n3", "n4")]),
        ("1 2", [(1, 2)]),
    ],
)
def test_names_are_not_taken_for_separators_comments_or_headers(read, content, edges):
    assert pairs(read(content))[: len(edges)] == edges


def test_header_settles_a_doubtful_first_row(read):
    content = "person,friend\nal,bo\nbo,cy\n"
    fixes = refused("ambiguous-file", read, content).fixes
    assert [fix.settings for fix in fixes] == [{"header": True}, {"header": False}]
    assert pairs(read(content, header=True)) == [("al", "bo"), ("bo", "cy")]
    assert not warnings_of(read(content, header=False))
    refused("invalid-argument", read, content, header=0)


def test_a_line_of_counts_is_not_taken_for_an_edge(read):
    assert "counts" in refused("ambiguous-file", read, content := "4 3\n0 1\n1 2\n2 3\n").message
    assert pairs(read(content, header=True)) == [(0, 1), (1, 2), (2, 3)]
    assert not warnings_of(read("4 2\n0 1\n1 2\n2 3\n"))


def test_columns_picked_by_name_tell_the_header(read):
    content = "Who likes whom\nwho how whom\nal likes bo\n"
    assert pairs(read(content, src="who", dst="whom")) == [("al", "bo")]


def test_times_before_the_ends_are_not_taken_for_sources(read):
    content = "0,5,6\n1,6,7\n3,7,5\n4,5,7\n8,6,5\n"
    fixes = refused("ambiguous-file", read, content).fixes
    assert [pairs(read(content, **fix.settings))[0] for fix in fixes] == [(5, 6), (0, 5)]


def test_columns_that_may_not_be_the_ends_are_pointed_out(read):
    content = "0,1\n1,1\n" * 50
    assert warnings_of(read(content)) and not warnings_of(read(content, src=0, dst=1))


def test_snap_comments(read):
    content = "# Undirected graph: x\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n"
    assert pairs(read(content)) == [(1, 2), (2, 3), (2, 1), (3, 2)]
    assert read(content, directed=True).num_edges == 2
    assert "count-mismatch" not in read(content).report.codes
    assert "count-mismatch" in read(content.removesuffix("2\t3\n")).report.codes


def test_konect_comments(read):
    graph = read("% asym posweighted\n% 2 4 4\n1 2 5 100\n2 3 6 101", "out.x")
    assert (graph.num_nodes, pairs(graph)) == (4, [(1, 2), (2, 3)])
    assert (graph.weights.tolist(), graph.times.tolist()) == ([5, 6], [100, 101])
    assert read("% sym unweighted\n1 2\n", "out.x").num_edges == 2


NAMES = st.text("ab01 ,;\t|\"'é.-", min_size=1, max_size=5).filter(
    lambda name: name == name.strip() and name.strip(',;|" \t') and not name.endswith(("0", "1"))
)


@given(st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_writes_comes_back(tmp_path_factory, edges, separator):
    path = tmp_path_factory.mktemp("csv") / "edges.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("source", "target"), *edges])
    assert pairs(wb.load(path)) == edges


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_another_encoding_is_refused_with_the_remedy(tmp_path, encoding):
    (tmp_path / "edges.csv").write_text("source,target\nZoë,Al\n", encoding=encoding)
    found = refused("unreadable-file", wb.load, tmp_path / "edges.csv")
    assert "not UTF-8" in found.message
