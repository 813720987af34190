from ipywidgets.widgets.widget import _instances

from workbench.views.bench.console import ExplainBox

ERROR = "ValueError: The data pipeline is not a tree (i.e., one node has 2 consumers)"


def test_the_report_follows_both_boxes_and_shows_code_as_text():
    box = ExplainBox()
    box.traceback.value = ERROR
    assert box.report.codes == {"multiple-consumers"}
    box.script.value = "ds = load()\nds.batch('<b>')"
    assert box.report.codes == {"discarded-stage"}
    assert "&lt;b&gt;" in box.children[-1].value
    box.script.value = "missing.py"
    assert box.report.codes == {"multiple-consumers"}
    assert "cannot be read" in box.children[-1].value
    box.traceback.value = "KeyError: 3"
    assert "not recognized" in box.children[-1].value
    box.traceback.value = " "
    assert box.report is None and box.children[-1].value == ""
    box.close()


def test_closing_leaves_no_widget():
    before = set(_instances)
    ExplainBox().close()
    assert set(_instances) <= before
