"""Work on the screen is kept, and comes back about the same nodes."""

import json
import os
from pathlib import Path

import pytest

import workbench as wb
from tests.support import refused
from tests.views.driving import send, side, upload
from workbench.views.bench import drawer

CALLS = "from,to,time\nbo,cy,1\ncy,di,2\ndi,bo,3\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(drawer, "is_in_callback", lambda: True)
    Path("edges.csv").write_text(CALLS)


def seed_names(bench):
    return bench.graph.names[bench.seeds].tolist()


def press(console, action, path=None):
    keeper = console.keeper
    keeper.toggles[action].value = True
    keeper.path.value = path or keeper.path.value
    keeper.confirm.click()
    return keeper.status.value


def test_seeds_and_targets_follow_their_names_when_the_file_changes():
    wb.Workbench("edges.csv", seeds=[0, 2, 1], seed_times=[7, 8, 9]).save("nodes.json")
    wb.Workbench("edges.csv", targets=([0], [1]), exclude=([1], [0])).save("links.json")
    Path("edges.csv").write_text("from,to,time\nbo,cy,1\nal,bo,2\n")
    nodes, links = map(wb.Workbench.restore, ("nodes.json", "links.json"))
    assert (seed_names(nodes), nodes.seed_times) == (["bo", "cy"], [7, 9])
    assert any("no longer has: di" in found.message for found in nodes.report)
    assert (links.targets, links.exclude) == ([[1], [2]], [[2], [1]])

    saved = json.loads(Path("nodes.json").read_text())
    Path("nodes.json").write_text(json.dumps({k: v for k, v in saved.items() if k != "names"}))
    assert wb.Workbench.restore("nodes.json").seeds == [0, 2, 1]


@pytest.mark.parametrize(
    ("before", "after"),
    [("0,1\n1,2\n", "1,2\n2,9\n"), ("1,2\n2,3\n", "1,2\n0,1\n"), ("1,2\n2,3\n", "2,1\nx,2\n")],
)
def test_an_id_is_followed_when_the_file_gains_or_loses_its_names(before, after):
    Path("edges.csv").write_text(before)
    bench = wb.Workbench("edges.csv")
    bench.seeds = bench.graph.ids_of([2]).tolist()
    bench.save("work.json")
    Path("edges.csv").write_text(after)
    assert str(*seed_names(wb.Workbench.restore("work.json"))) == "2"


def test_a_blank_workbench_is_not_saved_over_other_work():
    for _ in range(2):
        wb.Workbench().save("blank.json")
    wb.Workbench("edges.csv").save("work.json")
    refused("invalid-argument", wb.Workbench().save, "work.json")
    assert wb.Workbench.restore("work.json").graph.num_nodes == 3


def test_the_buttons_save_restore_and_export_and_open_takes_their_files():
    wb.Workbench("tiny").save("work.json")
    console = (bench := wb.Workbench("edges.csv", seeds=[2])).widget()
    assert "work-2.json" in press(console, "Save")
    assert "not a file of workbench settings" in press(console, "Save", "edges.csv")
    assert "sample.html" in press(console, "Export") and Path("edges.csv").read_text() == CALLS
    bench.sample.save("batch.npz")

    console.opener.open("work.json")
    assert bench.graph.num_nodes == 10
    os.utime("work.json", (0, 0))
    press(console, "Restore")
    assert seed_names(bench) == ["di"] and console.opener.path.value == "edges.csv"
    console.opener.open("batch.npz")
    assert bench.sample.num_edges and not bench.graph.num_edges

    Path("edges.csv").unlink()
    console.opener.open("work-2.json")
    assert side(console)["findings"][0]["code"] == "unreadable-file" and bench.sample.num_edges


def test_an_upload_and_its_settings_outlast_any_number_of_runs():
    console = (bench := wb.Workbench()).widget()
    upload(
        console.opener.upload,
        {"calls.csv": CALLS.encode(), "nodes.csv": b"id,age\ndi,1\ncy,2\nbo,3\n"},
    )
    bench.update(seeds=[0], like="dgl")
    code = bench.code()
    bench.close()
    for _ in range(2):
        console = (bench := wb.Workbench()).widget()
        assert "calls.csv" in console.viewer.screen["notice"]["text"]
    bench.random_state = 5  # a look at the karate club first
    send(console, type="notice")
    assert (seed_names(bench), bench.like, console.viewer.screen["notice"]) == (["di"], "dgl", None)

    os.chdir("/")
    exec(code, names := {})
    assert names["graph"].names.tolist() == ["di", "cy", "bo"]


def test_recent_work_on_a_graph_from_memory_copies_no_graph():
    graph = wb.Graph.from_edges([0, 1], [1, 2])
    console = (bench := wb.Workbench(graph)).widget()
    bench.fanouts = [7]
    assert wb.Workbench().widget().viewer.screen["notice"] is None
    console = (bench := wb.Workbench(graph)).widget()
    send(console, type="notice")
    assert bench.fanouts == [7] and bench.graph is graph and not [*Path().rglob("*.wbg")]


def test_an_export_shows_the_error_and_names_the_graph_and_the_request():
    bench = wb.Workbench("edges.csv", seeds=[2], like="dgl")
    bench.sample.to_html("sample.html")
    bench.id_dtype = "int32"
    bench.to_html("screen.html")
    clean, failed = (Path(name).read_text() for name in ("sample.html", "screen.html"))
    for page in (clean, failed):
        assert "<h1>edges.csv (3 nodes, 3 edges)</h1><p>seeds di · fanouts [3, 2]" in page
    assert "id-dtype-mismatch" in failed and "No faults" not in failed and "No faults" in clean


def test_a_readers_doubt_is_a_finding_that_opens_the_preview_and_its_fix_keeps_the_seeds():
    Path("edges.csv").write_text("0,1,7\n1,2,7\n2,3,2\n")
    for press_it in (True, False):
        console = (bench := wb.Workbench("edges.csv", seeds=[2], fanouts=[4])).widget()
        [card] = [card for card in side(console)["findings"] if card["code"] == "read-as"]
        assert console.browse.value and card["fixes"][0]["applies"] and seed_names(bench) == [2]
        if press_it:
            send(console, type="fix", code="read-as", label=card["fixes"][0]["label"])
        else:
            bench.apply(bench.report["read-as"].fixes[0])
        assert (bench.graph.num_edges, seed_names(bench), bench.fanouts) == (3, [2], [4])
        assert (
            console.opener.columns.dropdowns["src"].label == "column 1" and not bench.report.codes
        )
    bench.graph = "tiny"
    assert console.opener.columns.layout.display == "none"
    assert not wb.Workbench(wb.load("edges.csv")).report["read-as"].fixes[0].settings


@pytest.mark.parametrize(
    ("content", "reading"),
    [
        ("Boss,Aide\nal,bo\nbo,al\nTotal,2\n", {"header": False, "keep_footer": True}),
        ("0 1 2 3\n1 2 3 0\n", {"src": 0, "dst": 1}),
        ("from;to;weight\nal;bo;1.234\nbo;al;2\n", {"decimal": "."}),
    ],
)
def test_saved_work_tells_how_its_ambiguous_file_was_read(content, reading):
    Path("edges.csv").write_text(content)
    console = (bench := wb.Workbench("edges.csv")).widget()
    console.opener.apply(reading)
    bench.save("work.json")
    saved = json.loads(Path("work.json").read_text())
    saved["graph"]["options"] = {}
    Path("work.json").write_text(json.dumps(saved))
    again = wb.Workbench.restore("work.json")
    assert again.graph.num_edges == bench.graph.num_edges
    assert "graph-changed" not in again.report.codes
    Path("edges.csv").write_text(content.replace("al,bo", "al,al").replace("1", "3"))
    refused("ambiguous-file", wb.Workbench.restore, "work.json")


def test_a_file_that_is_refused_opens_on_its_fixes():
    Path("edges.csv").write_bytes("from;to\nZoë;Al\nTotal;\nAl;Zoë\n".encode("cp1252"))
    console = (bench := wb.Workbench("edges.csv")).widget()
    assert console.browse.value
    for _ in ("the encoding", "the Total row"):
        bench.apply(bench.report[0].fixes[0])
    assert bench.sample.num_edges and bench.report.codes == {"skipped-lines"}


def test_run_all_does_not_save_over_work_done_on_the_screen(monkeypatch):
    console = (bench := wb.Workbench("edges.csv")).widget()
    bench.seeds = [2]
    assert "Wrote day.json" in press(console, "Save", "day")
    monkeypatch.setattr(drawer, "is_in_callback", lambda: False)
    refused("invalid-argument", wb.Workbench("edges.csv").save, "day.json")
    again = wb.Workbench.restore("day.json")
    again.seeds = [1]
    again.save("day.json")
    for seeds in [0], [1]:  # a program may always replace what a program saved
        wb.Workbench("edges.csv", seeds=seeds).save("program.json")


def test_seeds_that_can_only_be_taken_by_position_are_a_warning():
    Path("edges.csv").write_text("0,1\n1,2\n")
    wb.Workbench("edges.csv", seeds=[1]).save("work.json")
    Path("edges.csv").write_text("5,6\n6,7\n")
    assert "by position" in wb.Workbench.restore("work.json").report["graph-changed"].message


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_another_file_of_the_same_name_is_other_work():
    console = wb.Workbench().widget()
    for folder in "ab":
        before = contents()
        Path(folder).mkdir()
        Path(folder, "edges.csv").write_text(f"{CALLS}{folder},bo,4\n")
        console.opener.open(f"{folder}/edges.csv")
        console.controls.seeds.value = folder
        for action in ("Export", "Save"):
            press(console, action)
        assert before.items() <= contents().items()
    assert [seed_names(wb.Workbench(f)) for f in ("work.json", "work-2.json")] == [["a"], ["b"]]
    press(console, "Restore")
    listed = [label.partition(",")[0] for label, _ in console.keeper.saved.options]
    assert {"recent · a/edges.csv", "recent · b/edges.csv"} <= set(listed)


@pytest.mark.parametrize("action", ["Save", "Export"])
def test_two_workbenches_that_offer_one_name_write_two_files(action):
    keepers = [wb.Workbench(source).widget().keeper for source in ("edges.csv", "tiny")]
    for keeper in keepers:
        keeper.toggles[action].value = True
    for keeper in keepers:
        keeper.confirm.click()
    first, second = (Path(keeper.path.value).read_text() for keeper in keepers)
    assert "edges.csv" in first and "edges.csv" not in second


@pytest.mark.parametrize(("action", "name"), [("Save", "day.json"), ("Export", "day.html")])
def test_a_name_that_is_taken_is_replaced_only_by_the_replace_button(action, name):
    press(wb.Workbench("tiny").widget(), action, "day")
    before, console = contents(), wb.Workbench("edges.csv").widget()
    for _ in range(2):
        assert f"{name} already holds" in press(console, action, "day")
    console.keeper.path.value = "./day"  # the question was about another name
    console.keeper.replace.click()
    assert contents() == before
    press(console, action)
    console.keeper.replace.click()
    assert "edges.csv" in Path(name).read_text() and console.keeper.replace.layout.display


def test_work_is_saved_over_itself_until_something_else_is_saved_there():
    console = (bench := wb.Workbench("edges.csv")).widget()
    for seed in 0, 1:
        bench.seeds = [seed]
        console.opener.button.click()  # reading the file again is no other work
        assert "Wrote work.json" in press(console, "Save")
    wb.Workbench("tiny").save("work.json", overwrite=True)
    assert "already holds work on tiny" in press(console, "Save")


def test_opening_work_on_the_same_graph_leaves_the_last_works_files():
    wb.Workbench("edges.csv", seeds=[0]).save("old.json")
    console = (bench := wb.Workbench("edges.csv")).widget()
    bench.seeds = [2]
    press(console, "Save")
    before = contents()
    console.opener.open("old.json")
    assert "Wrote work-2.json" in press(console, "Save")
    assert before.items() <= contents().items()


def test_a_call_does_not_save_over_screen_work_on_another_graph():
    press(wb.Workbench("tiny").widget(), "Save")
    (bench := wb.Workbench("edges.csv")).widget()
    bench.seeds = [2]
    refused("invalid-argument", bench.save, "work.json")
    bench.save("work.json", overwrite=True)
    assert seed_names(wb.Workbench("work.json")) == ["di"]


def test_load_keeps_the_picks_and_the_seeds():
    Path("nodes.csv").write_text("id,age\ndi,1\ncy,2\nbo,3\n")
    console = (bench := wb.Workbench("edges.csv")).widget()
    console.opener.apply({"src": "to", "dst": "from", "time": False, "directed": False})
    console.opener.columns.nodes.value = "nodes.csv"
    bench.seeds = [1]
    code = bench.code()
    console.opener.button.click()
    assert bench.code() == code and 'src="to"' in code and "nodes.csv" in code
