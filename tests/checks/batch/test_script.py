"""``report.script()`` may be made public: it gives the fault again, and holds nothing else."""

import base64
import io
import re
import zipfile
from contextlib import redirect_stdout, suppress
from dataclasses import replace

import numpy as np
import pytest

import workbench as wb
from tests.checks.batch.support import BUYS, simple_edges
from workbench.checks.batch.table import examine
from workbench.engine.batch import TensorVerdict
from workbench.findings import finding
from workbench.graph.arrays import places_in

NODES, EDGES = 2000, 20_000
SRC, DST = simple_edges(NODES, EDGES)
GRAPH = wb.Graph.from_edges(
    SRC,
    DST,
    names=[f"person{n}@example.org" for n in range(NODES)],
    weights=np.arange(EDGES) % 3,
    times=np.arange(EDGES),
    node_data={"salary": np.arange(NODES)},
)
SEEDS = np.arange(1900, 1964)
ASKED = {"seeds": SEEDS, "fanouts": [5, 5]}
HOPS = [(h.src, h.dst, h.edge_ids) for h in wb.sample(GRAPH, **ASKED).hops]
SRC_2, DST_2, _ = HOPS[1]
NODE_IDS = wb.sample(GRAPH, **ASKED).node_ids
LOCAL = [(places_in(NODE_IDS, src), places_in(NODE_IDS, dst)) for src, dst, _ in HOPS]
WALKS = np.array(wb.sample_walks(GRAPH, np.arange(64), 3).walks)
WALKS[40, 1:] = 39, -1, -1


def with_ids(change):
    return [(src, dst, change(ids)) for src, dst, ids in HOPS]


def with_last_hop(src, dst):
    return [HOPS[0][:2], (src, dst)]


def faults(report):
    return [(d.code, [fix.label for fix in d.fixes]) for d in report if d.severity != "note"]


def replay(report, monkeypatch):
    """Run the script. Return the sample that it audits, its findings, and all the text there is."""
    text, audited, audit = report.script(), [], wb.audit
    monkeypatch.setattr(wb, "audit", lambda *given: audited.append(given) or audit(*given))
    with redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit, match="1"):
        exec(text, {})
    data = base64.b64decode("".join(re.findall(r'^    "(.*)"$', text, re.MULTILINE)))
    return audited[0][1], audit(*audited[0]), text + output.getvalue() + unpacked(data)


def unpacked(data):
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(data)) as archive:
        return "".join(unpacked(archive.read(name)) for name in archive.namelist())
    return data.replace(b"\0", b"").decode("latin-1")


@pytest.mark.parametrize(
    ("code", "batch", "keywords"),
    [
        ("phantom-edge", with_last_hop(np.r_[SRC_2[:-1], DST_2[-1]], DST_2), ASKED),
        ("phantom-edge", WALKS, {"scheme": "walks"}),
        ("reversed-edges", [(dst, src) for src, dst, _ in HOPS], ASKED),
        ("fanout-short", with_last_hop(SRC_2[:-1], DST_2[:-1]), ASKED),
        ("fanout-exceeded", HOPS, {**ASKED, "fanouts": [5, 4]}),
        ("missing-seed", HOPS, {**ASKED, "seeds": np.r_[SEEDS, 1999]}),
        ("wrong-edge-id", with_ids(lambda ids: ids + 700), ASKED),
        ("wrong-edge-id", with_ids(DST.argsort(kind="stable").argsort().take), ASKED),
        ("wrong-edge-id", with_ids(lambda ids: np.roll(ids, 7)), ASKED),
        ("wrong-edge-id", with_ids(lambda ids: np.arange(len(ids))), ASKED),
        ("local-ids", LOCAL, ASKED),
        ("zero-weight-edge", HOPS, {"strategy": "weighted"}),
        ("not-top-ranked", HOPS, {**ASKED, "strategy": "recent"}),
        ("future-edge", HOPS[:1], {"seeds": SEEDS, "seed_times": np.full(64, 19_000)}),
        ("target-leak", HOPS, {**ASKED, "targets": (SRC_2[-9:], DST_2[-9:])}),
        ("held-out-leak", HOPS, {**ASKED, "held_out": (SRC[::2], DST[::2])}),
        ("held-out-leak", HOPS, {**ASKED, "held_out_nodes": np.arange(1000)}),
        ("false-negative", HOPS, {**ASKED, "negatives": (SRC[:50], DST[:50])}),
    ],
)
def test_a_script_gives_the_finding_on_a_few_nameless_nodes(code, batch, keywords, monkeypatch):
    report = wb.audit(GRAPH, batch, **keywords)
    sample, again, text = replay(report, monkeypatch)
    assert code in again.codes and faults(again) == faults(report)
    graph, request = sample.graph, sample.request
    assert max(graph.num_nodes, graph.num_edges, sample.num_edges) <= 40
    assert all(len(src) <= 40 for src, _ in request.held_out.values())
    assert "example.org" not in text and "salary" not in text
    assert (graph.weights is not None) == (keywords.get("strategy") == "weighted")
    assert (graph.times is not None) == (code in ("future-edge", "not-top-ranked"))


def test_ends_that_are_swapped_between_two_types_stay_so(monkeypatch):
    graph = wb.Graph.from_edges({BUYS: (SRC, DST)}, num_nodes={"user": NODES, "item": NODES})
    report = wb.audit(graph, [{BUYS: HOPS[0][1::-1]}], seeds={"item": SEEDS})
    sample, again, _ = replay(report, monkeypatch)
    assert again.codes == report.codes == {"reversed-edges"} and sample.graph.num_edges <= 40


def test_a_row_keeps_its_counts(monkeypatch):
    report = wb.audit(GRAPH, with_last_hop(SRC_2[:-1], DST_2[:-1]), **ASKED)
    _, again, _ = replay(report, monkeypatch)
    assert again[0].evidence.details == report[0].evidence.details


def test_a_finding_about_features_names_no_node(monkeypatch):
    sample, name = wb.as_sample(GRAPH, HOPS), "person1900@example.org (id 1900)"
    found = finding(
        "misaligned-data", f"x is wrong for {name}.", cause=f"See {name}.", nodes=[1900]
    )
    tensor = TensorVerdict("x", "features", "", (found,), {"ids": SEEDS, "batch": np.ones((1, 1))})
    batch = replace(sample.batch, tensors=(tensor,))
    _, again, text = replay(examine(replace(sample, drawn=batch)), monkeypatch)
    assert again.codes == {"misaligned-data"} and again[0].message.startswith("x: ")
    assert "example.org" not in text and "id 1900" not in text and not again[0].evidence.nodes
