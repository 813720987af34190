"""The cost of a file follows its size, or it is refused before that cost is paid."""

import gzip
import json
import tracemalloc

import networkx as nx
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import workbench as wb
from tests.io.support import pairs
from tests.support import refused
from workbench.io import delimited, table, values

ROWS = "src,dst\n1,2\n2,3\n"


def own_keys(count):
    nodes = [{"id": node, f"key{node}": 1} for node in range(count)]
    return json.dumps({"nodes": nodes, "links": [{"source": 0, "target": 1}]})


def test_a_key_for_each_node_is_refused_within_the_memory_limit(read, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", str(10 / 1024))
    assert len(read(own_keys(100)).node_data) == 100
    content = own_keys(2000)
    tracemalloc.start()
    found = refused("too-large", read, content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2**20 and "2,000 keys" in found.cause


def test_nearly_empty_tables_are_refused_whatever_the_limit(read, monkeypatch):
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "1000")
    refused("too-large", read, own_keys(3000))
    edges = [(node, node + 1, {f"key{node}": 1}) for node in range(3000)]
    refused("too-large", wb.load, edges)
    refused("too-large", wb.load, nx.DiGraph(edges))


@pytest.mark.parametrize(
    ("count", "default"), [(2500, "x"), (1, "x" * 80_000)], ids=["many", "long"]
)
def test_defaults_that_every_node_would_copy(read, count, default):
    nodes = "".join(f'<node id="{node}"/>' for node in range(2500))
    default = f"<default>{default}</default>"
    keys = "".join(f'<key id="{k}" attr.name="{k}">{default}</key>' for k in range(count))
    refused("too-large", read, f"<graphml>{keys}<graph>{nodes}</graph></graphml>")
    keys = "".join(f'<attribute id="{k}">{default}</attribute>' for k in range(count))
    declared = f'<attributes class="node">{keys}</attributes>'
    refused("too-large", read, f"<gexf><graph>{declared}<nodes>{nodes}</nodes></graph></gexf>")


def test_a_wide_table_is_searched_no_more_often_than_a_narrow_one(read, monkeypatch):
    searches, search = [], values.matches
    monkeypatch.setattr(values, "matches", lambda *given: searches.append(1) or search(*given))
    counts = []
    for copies in (1, 100):
        names = "".join(f",c{position}" for position in range(5 * copies))
        rows = [",1,0.5,a,true,007" * copies, ",-2,NA,1,False,8" * copies]
        data = read(f"src,dst{names}\n1,2{rows[0]}\n2,3{rows[1]}\n").edge_data
        assert "".join(column.dtype.kind for column in data.values()) == "ifObO" * copies
        counts.append(len(searches))
    assert counts[1] == 2 * counts[0]


def test_columns_past_the_limit(read):
    many = table.MOST_COLUMNS
    assert "columns" in refused("too-large", read, f"src,dst{',a' * many}\n").message
    refused("too-large", read, f"s:int64\td:int64\tattrs:string\n1\t2\t{'1:' * many}1\n")


@pytest.mark.parametrize("line", ["\n", ",\n", "# note\n", "src,dst\n"], ids=repr)
def test_lines_without_a_row_have_a_limit(read, monkeypatch, line):
    monkeypatch.setattr(table, "MOST_LINES_WITHOUT_A_ROW", 1000)
    monkeypatch.setattr(delimited, "BLOCK", 1000)
    assert read(ROWS + "3,4\n" * 500 + f"3,4\n{line}{line}" * 1000).num_edges == 1502
    assert "502 rows" in refused("too-large", read, ROWS + "3,4\n" * 500 + line * 9000).message


def test_blank_lines_by_the_million(read):
    blank = b"\n" * 10**7
    for content in (blank, blank + ROWS.encode()):
        assert "no row" in refused("unreadable-file", read, gzip.compress(content)).message
    refused("too-large", read, gzip.compress(ROWS.encode() + blank))
    assert pairs(read(ROWS + "\n" * 2**20)) == [(1, 2), (2, 3)]


def test_cells_far_apart_on_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    for row in range(1, 400):
        book.active.cell(row, 16_000, "x")
    book.save(tmp_path / "far.xlsx")
    assert "far from its table" in refused("too-large", wb.load, tmp_path / "far.xlsx").cause


def test_long_text_that_parquet_stores_once(tmp_path, monkeypatch):
    rows = pa.table({"src": [0] * 1000, "dst": [1] * 1000, "note": ["x" * 5000] * 1000})
    pq.write_table(rows, tmp_path / "a.parquet")
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "0.01")
    refused("too-large", wb.load, tmp_path / "a.parquet")
