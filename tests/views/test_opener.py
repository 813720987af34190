import os
from pathlib import Path

import pytest
from ipywidgets.widgets.widget import _instances

import workbench as wb
from tests.io.support import pairs
from tests.views.driving import upload
from workbench.views.bench import opener as module
from workbench.views.bench.opener import Opener


@pytest.fixture
def opener(tmp_path, monkeypatch):
    """An opener whose ``results`` holds what it sent: (graph, source, options), or a report."""
    monkeypatch.chdir(tmp_path)
    results = []
    opener = Opener(lambda *loaded: results.append(loaded), results.append)
    opener.results = results
    yield opener
    opener.close()


def begin(opener, content):
    Path("edges.csv").write_text(content)
    opener.path.value = "edges.csv"
    opener.button.click()


def choose(opener, **labels):
    for name, label in labels.items():
        opener.columns.dropdowns[name].label = label


def test_a_clean_table_loads_at_once_and_shows_its_roles(opener):
    begin(opener, "weight,target,source,<b>\n0.5,1,2,<i>\n")
    [(graph, source, options)] = opener.results
    assert (pairs(graph), source, options) == ([(2, 1)], "edges.csv", {})
    shown = [menu.label for menu in opener.columns.dropdowns.values() if not menu.layout.display]
    assert shown[:5] == ["UTF-8", "comma", "as usual", "first row", "refuse"]
    assert shown[5:] == ["source", "target", "weight", "none", "none", "directed"]
    html = opener.columns.children[1].value
    assert "0.5" in html and "<b>" not in html and "<i>" not in html


def test_an_ambiguous_table_is_settled_by_picking(opener):
    begin(opener, "cat,isa,pet\ndog,isa,pet\n")
    assert opener.results[-1].codes == {"ambiguous-file"}
    choose(opener, src="column 0", edge_type="column 1", directed="undirected")
    graph, source, options = opener.results[-1]
    assert pairs(graph)[::2] == [("cat", "pet"), ("pet", "cat")]
    assert pairs(wb.load(source, **options)) == pairs(graph)


def test_a_fix_is_applied_in_one_load(opener):
    begin(opener, "cat,isa,pet\ndog,isa,pet\n")
    triple, pair = next(iter(opener.results.pop())).fixes
    opener.apply(triple.settings)
    [(graph, _, options)] = opener.results
    assert (pairs(graph), options) == ([("cat", "pet"), ("dog", "pet")], triple.settings)
    assert [opener.columns.dropdowns[name].value for name in triple.settings] == [0, 1, 2]
    opener.apply({**pair.settings, "directed": False})
    assert opener.results[-1][2] == {"src": 0, "dst": 1, "directed": False}
    assert set(Opener.SETTABLE) == set(opener.columns.dropdowns)
    with pytest.raises(wb.WorkbenchError, match="fanouts"):
        opener.apply({"fanouts": [2]})


def test_ends_swap_and_roles_can_be_taken_away(opener):
    begin(opener, "source,target,weight\n1,2,3\n")
    choose(opener, src="target", weight="none")
    graph = opener.results[-1][0]
    assert (pairs(graph), graph.weights) == ([(2, 1)], None)


def test_a_bad_choice_can_be_undone(opener):
    begin(opener, "source,target,by\n1,2,road\n")
    choose(opener, weight="by")
    assert opener.results[-1].codes == {"unreadable-file"}
    choose(opener, weight="none")
    opener.columns.nodes.value = "missing.csv"
    assert opener.results[-1].codes == {"unreadable-file"}
    opener.columns.nodes.value = ""
    assert opener.results[-1][0].num_edges == 1


def test_the_header_can_be_overruled(opener):
    begin(opener, "who,whom\nal,bo\nbo,cy\n")
    choose(opener, header="first row")
    assert pairs(opener.results[-1][0]) == [("al", "bo"), ("bo", "cy")]


def test_picks_stay_with_their_columns_when_those_get_other_names(opener):
    Path("edges.csv").write_bytes("who,whom,Größe\nal,bo,1\nbo,cy,2\n".encode("cp1252"))
    opener.open("edges.csv")
    choose(opener, encoding="Windows-1252", header="none", src="column 1", dst="column 0")
    opener.apply({"header": True})
    assert pairs(opener.results[-1][0]) == [("bo", "al"), ("cy", "bo")]
    choose(opener, weight="Größe")
    opener.apply({"encoding": "cp1251"})
    assert opener.results[-1][0].weights.tolist() == [1, 2]
    choose(opener, weight="none", header="none")
    assert pairs(opener.results[-1][0])[0] == ("whom", "who")


def test_each_file_keeps_its_picks_until_they_are_reset(opener):
    Path("other.csv").write_text("source,target\n1,2\n")
    begin(opener, "source,target,payer,payee,sum\n1,2,3,4,5\n")
    assert opener.reset.disabled
    choose(opener, src="payer", dst="payee", weight="sum", directed="undirected")
    picked = opener.results[-1][2]
    for path in ("edges.csv", "edgs.csv", "other.csv", "./edges.csv"):
        opener.open(path)
    assert [result[2] for result in opener.results[-2:]] == [{}, picked]
    assert opener.results[-4][2] == picked and len(picked) == 4

    begin(opener, "source,target\n1,2\n")
    assert "'payer'" in opener.results[-1][0].message and not opener.reset.disabled
    opener.reset.click()
    assert pairs(opener.results[-1][0]) == [(1, 2)]


def test_other_formats_and_errors_show_no_table(opener):
    begin(opener, "1 2\n")
    for content in ("*Vertices 2\n*Arcs\n1 2\n", "{}"):
        begin(opener, content)
        assert opener.columns.layout.display == "none"
    assert opener.results[1][0].num_edges == 1 and not opener.results[2].ok


def test_paths_are_completed(opener):
    Path("data/raw").mkdir(parents=True)
    Path("data/rows.csv").touch()
    opener.path.value = "data/r"
    assert list(opener.path.options) == [f"data/raw{os.sep}", "data/rows.csv"]


def test_the_encoding_and_the_order_of_dates_can_be_chosen(opener):
    Path("edges.csv").write_bytes("from;to;Date\nZoë;Al;01/02/2024\n".encode("cp1252"))
    opener.open("edges.csv")
    menus = opener.columns.dropdowns
    assert opener.results[-1].codes == {"unreadable-file"} and not menus["encoding"].layout.display
    choose(opener, encoding="Windows-1252")
    assert menus["time"].label == "none" and not menus["day_first"].layout.display
    choose(opener, day_first="day first")
    graph, _, options = opener.results[-1]
    assert menus["time"].label == "Date" and str(graph.times[0]).startswith("2024-02-01")
    assert options == {"encoding": "cp1252", "day_first": True}


def test_uploads_come_in_pieces_and_are_kept_beside_the_notebook(opener, monkeypatch):
    monkeypatch.setattr(module, "PIECE", 3)
    for folder in ("a_b", "a_b-2"):
        upload(opener.upload, {"..\\../a:b.csv": b"1 2\n2 3\n"})
        assert Path(opener.results[-1][1]) == Path.cwd() / "workbench-files" / folder / "a_b.csv"
    upload(opener.upload, {"people.csv": b"id,age\n1,5\n2,6\n3,7\n", "calls.csv": b"1 2\n"})
    assert opener.results[-1][0].node_data["age"].tolist() == [5, 6, 7]
    opener.close()
    assert Path("workbench-files/a_b/a_b.csv").read_bytes() == b"1 2\n2 3\n"


def test_an_upload_that_is_too_large_or_is_given_up_leaves_nothing(opener, monkeypatch):
    monkeypatch.setattr(module, "MOST_BYTES", 5)
    opener.upload._handle_custom_msg({"upload": 0, "files": [{"name": "a", "size": 4}]}, [])
    upload(opener.upload, {"edges.csv": b"1 2\n2 3\n"})
    assert opener.results.pop().codes == {"too-large"} and not os.listdir()
    upload(opener.upload, {"edges.csv": b"1 2\n"})
    assert opener.results.pop()[0].num_edges == 1


def test_closing_leaves_no_widget():
    before = set(_instances)
    Opener(print, print).close()
    assert set(_instances) <= before
