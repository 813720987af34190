from xml.etree import ElementTree

import workbench as wb


def texts(html):
    return list(ElementTree.fromstring(html).itertext())


def test_the_diagram_shows_columns_the_dtype_change_the_branch_and_the_fault():
    ds = wb.Pipeline.from_seeds([1, 2]).cast("int32")
    ds.batch(32)
    shown = texts(wb.trace(ds)._repr_html_())
    assert {"seeds", "int64 → int32", "batch(32)", "error · discarded-stage"} <= set(shown)
    assert "batch(32)" in texts(ds._repr_html_())


def test_a_stage_that_is_read_twice_is_drawn_once():
    ds = wb.Pipeline.from_seeds([1, 2])
    shown = texts(wb.trace(ds.zip(ds, ds))._repr_html_())
    assert (shown.count("from_seeds(2 ids)"), shown.count("stage 1 again")) == (1, 2)


def test_names_and_lines_stay_text():
    name = "<img onerror='x'>"
    html = wb.trace(wb.Pipeline.from_source({name: [1], '"><img>': [2]}))._repr_html_()
    assert name in texts(html) and "<img" not in html
