"""Exceptions with their frames. The real frameworks raise theirs in tests/frameworks."""

import pickle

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
