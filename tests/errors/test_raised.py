"""Exceptions with their frames. The real frameworks raise theirs in tests/frameworks."""

import json
import pickle

import numpy as np
import pytest

import workbench as wb


class Sparse:
    def __getitem__(self, key):
        raise RuntimeError("Sparse CSR tensors do not have strides")


Sparse.__getitem__.__code__ = Sparse.__getitem__.__code__.replace(
    co_filename="/env/site-packages/torch/_tensor.py"
)


def error_of(function, *args):
    with pytest.raises(Exception) as caught:
        function(*args)
    return caught.value


def first_rows(adj, ids):
    return len(ids[:2]), adj[ids[0], 1:]


def test_the_failing_expression_is_rewritten_with_its_values_known():
    found = wb.explain(error_of(first_rows, Sparse(), [3, 4]))["sparse-indexing"]
    assert found.evidence.source[:2] == (__file__, first_rows.__code__.co_firstlineno + 1)
    assert found.fixes[0].code.endswith(
        "return len(ids[:2]), adj.to_sparse_coo()"
        ".index_select(1, torch.arange(adj.size(1))[1:]).select(0, ids[0])"
    )
    assert pickle.loads(pickle.dumps(found)) == found


def test_no_code_of_the_users_is_run():
    touched = []

    class Model:
        @property
        def adj(self):
            touched.append("property")
            return Sparse()

        def __getattr__(self, name):
            touched.append(name)
            return [0]

    error = error_of(lambda model: model.adj[model.rows], Model())
    touched.clear()
    assert "`model.adj`" in wb.explain(error)[0].message
    assert touched == []


def test_an_error_is_found_behind_another_in_a_group_and_in_a_cycle():
    inner, outer = error_of(first_rows, Sparse(), [0]), KeyError("step")
    outer.__cause__, inner.__cause__ = inner, outer
    assert wb.explain(ExceptionGroup("workers", [outer])).codes == {"sparse-indexing"}


def test_an_unknown_error_and_one_of_our_own():
    assert "not recognized" in repr(wb.explain(error_of(int, "x")))
    assert len(wb.explain(ValueError())) == 0
    error = error_of(wb.sample, wb.example("tiny"), [99], [1])
    assert wb.explain(error) is error.report


def scores(table, weights, token):
    return len(token) + np.dot(table["user"], weights).sum()


def test_an_unknown_error_shows_its_line_and_only_the_failing_operands():
    report = wb.explain(error_of(scores, {"user": np.ones((4, 3))}, np.arange(5), "secret"))
    assert report.codes == set()
    assert dict(report.evidence.values) == {
        "table['user']": "ndarray (4, 3) float64",
        "weights": "ndarray (5,) int64, from 0 to 4",
    }
    for shown in (repr(report), report._repr_html_()):
        assert "return len(token) + np.dot(" in shown and "ndarray (4, 3) float64" in shown


def test_a_known_error_shows_its_values_too_and_they_survive_json():
    (found,) = wb.explain(error_of(first_rows, Sparse(), [3, 4]))
    assert dict(found.evidence.values) == {"adj": "Sparse", "ids[0]": "3"}
    assert "Sparse" in found._repr_html_()
    assert wb.Diagnostic.from_dict(json.loads(json.dumps(found.to_dict()))) == found


def test_a_text_is_shown_only_if_the_error_quotes_it():
    report = wb.explain(error_of(lambda path, token: open(path, token), "missing.csv", "rb"))  # noqa: SIM115
    assert dict(report.evidence.values) == {"path": "'missing.csv'", "token": "str"}


def test_a_parameter_that_was_rebound_is_not_taken_for_the_argument():
    namespace = {}
    exec(compile("def f(a, b):\n a = 0\n b[a]", "/env/site-packages/lib.py", "exec"), namespace)
    report = wb.explain(error_of(lambda f, x: f(x.copy(), x.sum()), namespace["f"], np.ones(2)))
    assert dict(report.evidence.values) == {"x": "ndarray (2,) float64", "x.sum()": "2.0"}
