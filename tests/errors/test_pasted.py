"""Tracebacks recorded from the real frameworks, as people paste them."""

import ast
import html
import textwrap
from pathlib import Path

import nbformat
import pytest

import workbench as wb
from tests.errors.case import applied
from tests.errors.cases import CASES
from tests.support import refused


def recorded(name):
    return (Path(__file__).parent / "recorded" / f"{name}.txt").read_text()


def each_line(change):
    return lambda text: "\n".join(change(n, line) for n, line in enumerate(text.split("\n")))


def cut_at(width):
    return each_line(lambda _, s: "\n".join(s[i : i + width] for i in range(0, len(s), width)))


JOURNEYS = {
    "as is": str,
    "colored, on Windows": each_line(lambda _, line: f"\x1b[1;31m{line}\x1b[0m\r"),
    "quoted": each_line(lambda _, line: f"> {line}"),
    "ranked": each_line(lambda _, line: f"[rank0]: {line}"),
    "timed": each_line(lambda n, line: f"2026-01-05 10:00:{n:02} | {line}"),
    "fenced": lambda text: f"It fails for me:\n```python\n{text}```\nAny ideas?",
    "indented": lambda text: textwrap.indent(text, "    "),
    "unindented": each_line(lambda _, line: line.strip()),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "page source": lambda text: f"<pre>{html.escape(text)}</pre>".replace("\n", "<br>"),
    "typeset": lambda text: text.replace('"', "”").replace("'", "’").replace("  ", "\xa0 "),
    "one line": lambda text: " ".join(text.split()),
    "80 columns": cut_at(80),
    "in a log, twice": lambda text: f"epoch 1: loss 0.7\n{text}retrying\n{text}done\n",
}


@pytest.mark.parametrize("name", CASES)
def test_every_recorded_error(name):
    case = CASES[name]
    report = wb.explain(recorded(name), script=case.script)
    assert [found.code for found in report] == [case.code] * bool(case.code)
    assert ("not recognized" in repr(report)) == (case.code is None)
    for found in report:
        assert found.evidence.source.text.split("\n")[0] in case.script
        for fix in found.fixes:
            ast.parse(applied(case.script, found, fix) or "")


@pytest.mark.parametrize("name", CASES)
def test_with_no_script_the_code_is_the_same_or_says_less(name):
    without = {"mindspore-train": set()}.get(name, {CASES[name].code} - {None})
    if name in ("cached-edges", "links-on-nodes"):  # only the script or the objects show the cause
        without = {"id-out-of-range"}
    if name in ("rows-unsliced-labels", "rows-whole-graph", "rows-input-labels"):  # any program's
        without = set()
    if "is not a tree" in recorded(name):
        without = {"multiple-consumers"}
    assert wb.explain(recorded(name)).codes == without


@pytest.mark.parametrize("journey", JOURNEYS)
@pytest.mark.parametrize(
    "name", ["dgl-loop-workers", "mindspore-discarded", "sparse-columns", "mindspore-labels"]
)
def test_the_way_it_was_copied_does_not_matter(name, journey):
    script = CASES[name].script
    (plain,) = wb.explain(recorded(name), script=script)
    (found,) = wb.explain(JOURNEYS[journey](recorded(name)), script=script)
    assert (found.evidence.source, found.fixes) == (plain.evidence.source, plain.fixes)


@pytest.mark.parametrize(
    "paste",
    [
        lambda text: text.replace(" ", "\xa0"),
        lambda text: textwrap.indent(text, "        "),
        lambda text: textwrap.indent(text, "\t") + "done = True\n",
        lambda text: textwrap.indent(text, "    ").replace("  ", "\xa0 ") + "\u200b",
    ],
)
def test_the_way_the_script_was_copied_does_not_matter(paste):
    script = CASES["dgl-loop"].script
    (plain,) = wb.explain(recorded("dgl-loop"), script=script)
    (found,) = wb.explain(recorded("dgl-loop"), script=paste(script))
    assert (found.message, found.evidence.source.line) == (
        plain.message,
        plain.evidence.source.line,
    )
    assert [fix.code.split() for fix in found.fixes] == [fix.code.split() for fix in plain.fixes]


@pytest.mark.parametrize("kept", [1, 2, 4])
def test_a_traceback_cut_to_its_last_frames_still_uses_the_script(kept):
    frames = recorded("dgl-loop").split("  File ")[-kept:]
    found = wb.explain(
        "".join(f"  File {part}" for part in frames), script=CASES["dgl-loop"].script
    )[0]
    assert "`train_nids`" in found.message and "Pass the script" not in found.cause


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("RuntimeError: Cannot re-initialize CUDA in forked subprocess.", {"worker-device"}),
        (
            "RuntimeError: Caught RuntimeError in DataLoader worker process 0.\n"
            "RuntimeError: CUDA error: initialization error",
            {"worker-device"},
        ),
        ("ValueError: num_workers must be 0 if graph and indices are on CUDA.", {"worker-device"}),
        ("RuntimeError: CUDA error: initialization error", set()),
        ("ValueError: Expected input batch_size (3) to match target batch_size (4).", set()),
    ],
)
def test_words_that_any_program_may_print_need_a_sign_of_a_loader(text, codes):
    assert wb.explain(text).codes == codes


def test_the_last_line_is_enough():
    found = wb.explain(recorded("dgl-loop").splitlines()[-1])["id-dtype-mismatch"]
    assert found.message == "The seeds are int64, but the ids of the graph are int32."
    assert found.fixes[0].code == "graph = graph.long()"
    assert "fused=False" in found.fixes[1].code


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("The data pipeline is not a tree (i.e. one node has 2 consumers)", "multiple-consumers"),
        ("Could not run 'aten::index_select'", "sparse-indexing"),
        ("Sparse CSR tensors do not have strides", "sparse-indexing"),
        ("ValueError: Unable to avoid copy while creating an array", "known-framework-bug"),
    ],
)
def test_a_bare_message(text, code):
    assert wb.explain(text).codes == {code}


def test_a_traceback_from_a_notebook():
    found = wb.explain(
        """
NotImplementedError                       Traceback (most recent call last)
Cell In[4], line 2
      1 picked = [0, 2]
----> 2 part = adj[:, picked]

NotImplementedError: Could not run 'aten::as_strided' with arguments from the 'SparseCUDA' backend.
"""
    )["sparse-indexing"]
    assert found.evidence.source == ("Cell In[4]", 2, "part = adj[:, picked]")
    assert found.fixes[0].code == (
        "part = adj.index_select(1, torch.arange(adj.size(1), device=adj.device)[picked])"
    )


def test_a_log_with_two_errors_explains_both():
    report = wb.explain(recorded("sparse-rows") + recorded("torch-stack") + recorded("dgl-loop"))
    assert report.codes == {"sparse-indexing", "id-dtype-mismatch"}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "IndexError: index 5 is out of bounds for axis 0 with size 3",
        "RuntimeError: CUDA out of memory.",
        "Could not run 'aten::index.Tensor' with arguments from the 'Meta' backend",
        "Could not run 'aten::index_select' with arguments from the 'Meta' backend",
        'File "a.py", line 1, in f\n  f("Sparse CSR tensors do not have strides")\nNameError: f',
        'File "a.py", line 1, in f\n  np.array(x, copy=False)\nValueError: Unable to avoid copy',
    ],
)
def test_what_is_not_known_is_not_guessed(text):
    report = wb.explain(text, script="ds.batch(2)\n")
    assert len(report) == 0
    assert "not recognized" in repr(report) and "not recognized" in report._repr_html_()


def test_two_subscripts_that_cannot_be_told_apart_are_not_rewritten():
    text = JOURNEYS["one line"](recorded("sparse-beside-dense"))
    found = wb.explain(text)["sparse-indexing"]
    assert "`" not in found.message and "replace" not in found.fixes[0].label


def test_the_script_is_a_path_a_string_or_a_notebook_and_is_never_run(tmp_path):
    text, script = recorded("mindspore-sink"), CASES["mindspore-sink"].script
    script = f"# é\nopen({str(tmp_path / 'ran')!r}, 'w')\n%time x = 1\n{script}"
    (tmp_path / "job.py").write_text(script, encoding="utf-8")
    cells = [nbformat.v4.new_code_cell(line) for line in script.splitlines()]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "job.ipynb")
    for given in (script, tmp_path / "job.py", str(tmp_path / "job.py"), tmp_path / "job.ipynb"):
        found = wb.explain(text, script=given)["discarded-stage"]
        assert found.fixes[0].code == "train = train.batch(4)"
    assert not (tmp_path / "ran").exists()


def test_bad_arguments(tmp_path):
    text = recorded("mindspore-sink")
    refused("unreadable-file", wb.explain, text, script=str(tmp_path / "missing.py"))
    refused("unreadable-file", wb.explain, text, script=tmp_path)
    refused("invalid-argument", wb.explain, text, script=3)
    refused("invalid-argument", wb.explain, None)
    report = wb.explain(text, script="print 'Python 2'\n")
    assert report.codes == {"multiple-consumers"} and "not valid Python" in repr(report)


@pytest.mark.parametrize(
    ("script", "fixed"),
    [
        ("def f(ds):\n    ds.batch(2)\n    return ds", "ds = ds.batch(2)"),
        (
            "self.ds = MnistDataset(p)\nself.ds.shuffle(9).map(f)",
            "self.ds = self.ds.shuffle(9).map(f)",
        ),
        ("é = 1; ds = load(); ds.batch(é)", "ds = ds.batch(é)"),
        ("ds = MnistDataset(p)\nds = ds.batch(2)\nds = ds.repeat(2)", None),
        ("import random\nrandom.shuffle(ids)\nrng.shuffle(ids)\npool.map(f, ids)", None),
    ],
)
def test_only_a_stage_that_is_thrown_away_is_blamed(script, fixed):
    report = wb.explain("ValueError: The data pipeline is not a tree", script=script)
    blamed = [found.fixes[0].code for found in report if found.code == "discarded-stage"]
    assert blamed == [fixed] * bool(fixed)


def test_a_loop_on_one_line_is_traced_from_its_header():
    script = "a = DataLoader(g, ids, s)\nb = DataLoader(h, more, s)\nfor batch in b: pass\n"
    frame = 'File "job.py", line 3, in <module>\n    for batch in b: pass\n'
    found = wb.explain(frame + recorded("dgl-loop").splitlines()[-1], script=script)[0]
    assert found.fixes[0].code == "h = h.long()\nb = DataLoader(h, more, s)"


def test_an_excerpt_that_lacks_its_last_bracket():
    script = "loader = DataLoader(g, ids, sampler,\n    batch_size=4,"
    report = wb.explain(recorded("dgl-loop").splitlines()[-1], script=script)
    assert "`ids`" in report[0].message and not report.unchecked


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("IndexError: Found indices in 'edge_index' that are lar", "id-out-of-range"),
        ("ValueError: Expected 'edge_index' to be of integer type (go", "id-not-integer"),
        ("Indexing.cu:1289: Assertion `srcIndex < srcSelectDimSize` failed.", "id-out-of-range"),
        ('Assertion `index < sizes[i] && "index out of bounds"` failed.', "id-out-of-range"),
        (
            """"nll_loss_forward_reduce_cuda_kernel_2d_index" not implemented for 'Int'""",
            "data-dtype",
        ),
        ("RuntimeError: CUDA error: device-side assert triggered", "device-assert"),
        ("Expected all tensors to be on the same device, but found at least", "device-mismatch"),
    ],
)
def test_the_start_of_a_message_and_cudas_wording(text, code):
    assert wb.explain(text).codes == {code}


def test_a_message_that_is_cut_too_short_says_so():
    report = wb.explain('DGLError: Expect argument "nodes" to have data type torch.int32.')
    assert report.codes == set() and "its end is missing" in repr(report)
    assert not wb.explain("KeyError: 'label'").unchecked
