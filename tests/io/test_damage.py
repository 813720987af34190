"""Whatever is done to a file, it loads as a sound graph or raises our error."""

import gzip
import io
import json
import random
import re
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import scipy.sparse

import workbench as wb
from tests.io.support import columns, pairs
from tests.support import refused

ROUNDS = 60

NODES = "id,label,age,born\nal,1,30.5,2001-02-03\nbo,0,,2002-03-04\ncy,1,41,2003-04-05\n"
LINKS = [
    {"source": "a", "target": "b", "weight": 2, "time": 5, "x": [1, 2]},
    {"source": "b", "target": "c", "weight": 0.5, "time": 6, "x": [3, 4]},
]
GEXF = """<gexf version="1.3"><graph defaultedgetype="directed">
<attributes class="node"><attribute id="0" title="n" type="long"><default>7</default></attribute>
</attributes><nodes>
<node id="a" label="Al"><attvalues><attvalue for="0" value="2" start="1"/></attvalues></node>
<node id="b" timestamps="&lt;[3, 1]&gt;"><nodes><node id="c"/></nodes></node>
</nodes><edges>
<edge source="a" target="b" weight="2" timestamp="4" intervals="[4, 5]; [1, 2]"/>
<edge source="b" target="c" timestamp="6"><spells><spell start="1" end="2"/></spells></edge>
</edges></graph></gexf>"""
GRAPHML = """<graphml>
<key id="w" for="edge" attr.name="weight" attr.type="double"><default>9</default></key>
<key id="n" for="node" attr.name="label" attr.type="int"/>
<graph edgedefault="undirected">
<node id="a"><data key="n">1</data></node>
<node id="b"><graph><node id="c"/></graph></node>
<edge source="c" target="a" directed="true"><data key="w">2</data></edge>
<edge source="b" target="a"/>
</graph></graphml>"""
GML = """graph [
directed 1
node [ id 0 label "a" size 2e-05 ]
node [ id 1 label "b" graphics [ x 1 ] ]
edge [ source 0 target 1 weight 2 time 3 ]
edge [ source 1 target 0 time 4 ]
]"""
PAJEK = """*Vertices 3
1 "al" 0.1 0.2 [1-3]
2 "bo"
3 "cy"
*Arcs :1 "likes"
1 2 0.5 [4-6,9]
*Edgeslist
3 1 -2
*Matrix
0 1 0
0 0 2
1 0 0
"""


def saved(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def save_workbook(file):
    book = openpyxl.Workbook()
    for row in [["from", "to", "weight"], ["al", "bo", 0.5], ["bo", 7, 2]]:
        book.active.append(row)
    with zipfile.ZipFile(io.BytesIO(saved(book.save))) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():  # without the time, so that every run mutates the same bytes
            undated = re.sub(rb"[-\d]{10}T[:\d]{8}", b"2024-01-01T00:00:00", old.read(name))
            new.writestr(zipfile.ZipInfo(name), undated)


INDEX, TABLE = np.array([[0, 1, 2], [1, 2, 0]]), pa.Table.from_pylist(LINKS)
FILES = {
    "dated.csv": 'Log\nfrom,to,weight,date,note\nal,bo,0.5,31/01/2024,"a\nb"\nbo,cy,2,01/02/2024,',
    "commas.csv": "Source;Target;Type;Weight;Time\n1;2;Directed;0,5;7\n2;3;Undirected;1.234,5;8\n",
    "triples.tsv": 'head\trelation\ttail\nal\tlikes\t"bo"\nbo\tknows\tcy\n',
    "snap.txt": "# Undirected graph\n# Nodes: 3 Edges: 3\n# FromNodeId ToNodeId\n1 2\n2 3\n3 1\n",
    "out.konect": "% bip dynamic\n% 3 2 3\n1 2 1 100\n2 3 1 101\n1 2 -1 102\n",
    "floats.txt": "5.0e+00 1.0e+00 0.5\n1.0e+00 2.0e+00 1.5\n2.0e+00 5.0e+00 2\n",
    "edge_table": "src:int64\tdst:int64\tw:float\tattrs:string\n1\t2\t0.5\t1:a\n2\t3\t1\t2:b\n",
    "dicts.txt": "1 2 {'weight': 4, 'time': 1}\n2 3 {'weight': np.float64(4.0), 'time': 2}\n",
    "a.mtx": "%%MatrixMarket matrix coordinate real symmetric\n% c\n3 3 2\n2 1 1.5D+00\n3 2 2\n",
    "a.gexf": GEXF,
    "a.graphml": GRAPHML,
    "a.gml": GML,
    "a.net": PAJEK,
    "modes.net": "*Vertices 3 1\n*Matrix\n1 2\n",
    "links.json": json.dumps({"nodes": [{"id": n, "label": 1} for n in "abc"], "links": LINKS}),
    "cytoscape.json": json.dumps({"elements": [{"data": d} for d in [{"id": "a"}, *LINKS]]}),
    "lines.json": "\n".join(map(json.dumps, LINKS)),
    "pairs.json": "[[1, 2, 0.5], [2, 3, 1], [3, 1, 2]]",
    "columns.json": '{"src": [1, 2], "dst": [2, 3], "time": ["2024-01-01", "2024-01-02"]}',
    "a.csv.gz": gzip.compress(b"src,dst\n1,2\n2,3\n", mtime=0),
    "a.npy": saved(lambda file: np.save(file, INDEX)),
    "edges.npz": saved(lambda file: np.savez(file, edge_index=INDEX, y=INDEX[0], num_nodes=3)),
    "matrix.npz": saved(lambda file: scipy.sparse.save_npz(file, scipy.sparse.csr_array(INDEX))),
    "a.parquet": saved(lambda file: pa.parquet.write_table(TABLE, file)),
    "a.feather": saved(lambda file: pa.feather.write_feather(TABLE, file, "uncompressed")),
    "a.xlsx": saved(save_workbook),
}
FOLDERS = {
    "with nodes": {"edge_table": "src,dst\nal,bo\nbo,cy\n", "node_table": NODES},
    "ogb": {
        "edge.csv": "0,1\n1,2\n0,1\n",
        "num-node-list.csv": "3\n2\n",
        "num-edge-list.csv": "2\n1\n",
        "node-feat.csv": "0.5,1\n" * 5,
        "edge_year.csv": "2001\n2002\n2003\n",
    },
    "typed ogb": {
        "num-node-dict.csv": "author,paper\n2,3\n",
        "relations/author___writes___paper/edge.csv": "0,1\n1,2\n",
        "relations/author___writes___paper/num-edge-list.csv": "2\n",
        "node-label/paper/node-label.csv": "0\n1\n0\n",
    },
}
SOURCES = {name: {name: content} for name, content in FILES.items()} | FOLDERS

TOKEN = re.compile(rb"[\w.]+|.", re.DOTALL)
ODD = [
    *(b"", b"0", b"-1", b"1.5", b"1e999", b"nan", b"inf", b"null", b"true", b"None", b"x"),
    *(b"[]", b"{}", b"[[1], 2]", b'{"a": 1}', b'""', b"9999-99-99", b"0001-01-01", b"\\ud800"),
    *(b"9" * 19, b"9" * 30, b"9" * 5000, b"[" * 3000, b"[" * 600 + b"]" * 600, b"\xff"),
    *(mark.encode() for mark in "\"',;|:#%*<>[]{}-\\ \t\r\n\0\ufeff\u2028²٣"),
]


def mutated(data, rng):
    """Return the bytes with one thing changed. An archive is mostly changed in a member."""
    if zipfile.is_zipfile(io.BytesIO(data)) and rng.random() < 0.7:
        return saved(lambda file: save_with_a_mutated_member(data, file, rng))
    if rng.random() < 0.15 or b"\0" in data[:200]:
        at = rng.randrange(len(data) + 1)
        return (
            data[:at]
            + bytes(byte ^ 1 << rng.randrange(8) for byte in data[at:][:1])
            + data[at + 1 :]
        )
    parts = (TOKEN.findall(data) if rng.random() < 0.8 else data.splitlines(True)) or [b""]
    words = [at for at, part in enumerate(parts) if part[:1].isalnum()]
    at = rng.choice(words) if words and rng.random() < 0.6 else rng.randrange(len(parts))
    before, part, after = b"".join(parts[:at]), parts[at], b"".join(parts[at + 1 :])
    odd, other = rng.choice(ODD), rng.choice(parts)
    changes = [
        odd + after,
        odd + after,
        odd + part + after,
        other + after,
        2 * part + after,
        after,
        b"",
    ]
    return before + rng.choice(changes)


def save_with_a_mutated_member(data, file, rng):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(
                zipfile.ZipInfo(name),
                mutated(old.read(name), rng) if name == chosen else old.read(name),
            )


def require_sound(graph):
    for edges in graph.edge_sets.values():
        for ids, count in zip((edges.src, edges.dst), edges.shape, strict=True):
            assert len(ids) == edges.count and ((ids >= 0) & (ids < count)).all()
        own = [edges.weights, edges.times, *edges.data.values()]
        assert all(column is None or len(column) == edges.count for column in own)
    for nodes in graph.node_sets.values():
        own = [nodes.names, *nodes.data.values()]
        assert all(column is None or len(column) == nodes.count for column in own)
    assert str(graph.report).encode()


@pytest.mark.parametrize("name", SOURCES)
def test_a_mutated_file_loads_or_is_refused(write, tmp_path, monkeypatch, name):
    monkeypatch.setenv("WORKBENCH_MEMORY_GB", "0.1")
    files = {file: write(content, file).read_bytes() for file, content in SOURCES[name].items()}
    source, rng = tmp_path / name if name in FILES else tmp_path, random.Random(name)
    assert wb.load(source).num_edges
    for _ in range(ROUNDS):
        file = rng.choice(list(files))
        write(mutated(files[file], rng), file)
        try:
            require_sound(wb.load(source))
        except wb.WorkbenchError as error:
            assert str(error).encode()
        write(files[file], file)


def test_wrong_offsets_in_a_feather_file(read):
    offsets = np.array([0, 1, 2], "<i4").tobytes()
    damaged = FILES["a.feather"].replace(offsets, np.array([0, 2**30, 2], "<i4").tobytes())
    refused("unreadable-file", read, damaged)


def test_half_of_a_character_is_spelled_out(read):
    graph = read(json.dumps({"links": [{"source": "\ud800", "target": "a", "\ud801": "\ud802"}]}))
    assert pairs(graph) == [(r"\ud800", "a")]
    assert columns(graph.edge_data) == {r"\ud801": [r"\ud802"]}


def test_names_stay_with_their_nodes_when_an_edge_is_skipped(read):
    links = [{"source": "a", "target": 1}, *2 * [{"source": "a", "target": "c", "time": 5}]]
    graph = read(json.dumps({"nodes": [{"id": "a"}], "links": links}), skip_bad_rows=True)
    assert pairs(graph) == [("a", "c")] * 2 and graph.names.tolist() == ["a", "c"]


@pytest.mark.parametrize("counts", ["author,book\n2,3\n", "author,paper\n2,\n", "author,paper\n"])
def test_ogb_counts_that_do_not_fit(write, tmp_path, counts):
    for file, content in (FOLDERS["typed ogb"] | {"num-node-dict.csv": counts}).items():
        write(content, file)
    assert "num-node-dict.csv" in refused("unreadable-file", wb.load, tmp_path).message
