import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import workbench as wb
from tests.support import refused

DENSE = np.array([[0, 1, 0, 0], [2, 0, 0, 3], [0, 0, 0, 0]])


def assert_equal(got, wanted):
    got = got.toarray() if np.ndim(wanted) else got
    np.testing.assert_array_equal(got, wanted, strict=True)


def subscripts(size):
    options = [st.slices(size), hnp.arrays(bool, size), st.just([])]
    if size:
        position = st.integers(-size, size - 1)
        options += [position, st.lists(position, min_size=2, max_size=2), st.lists(position)]
    return st.one_of(options)


@settings(max_examples=400)
@given(st.data())
def test_any_subscript_equals_the_dense_result(data):
    shape = data.draw(hnp.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=4))
    dense = data.draw(hnp.arrays(np.int16, shape, elements=st.integers(0, 3), fill=st.nothing()))
    key = tuple(data.draw(subscripts(size)) for size in shape[: data.draw(st.integers(1, 3))])
    try:
        wanted = dense[key]
    except IndexError:
        with pytest.raises(IndexError):
            wb.SparseMatrix(dense)[key]
    else:
        assert_equal(wb.SparseMatrix(dense)[key], wanted)


@pytest.mark.parametrize(
    "key",
    [
        np.ix_([1, 1, 0], [3, 0, -1]),
        (..., [0, 3]),
        DENSE > 1,
        np.array([[0, 1], [1, 1]]),
        range(2),
        np.array([1, -1], np.int8),
        np.array([1, 0], np.uint64),
        ([[0], [1]], [1, 3]),
    ],
)
def test_rarer_subscripts(key):
    assert_equal(wb.SparseMatrix(DENSE)[key], DENSE[key])


@pytest.mark.parametrize("dim", [0, 1, -1, -2])
def test_index_select_repeats_and_wraps(dim):
    index = [1, -1, 1, 0]
    assert_equal(wb.SparseMatrix(DENSE).index_select(dim, index), DENSE.take(index, dim))


@pytest.mark.parametrize(
    "kind", [sp.coo_matrix, sp.csr_array, sp.csc_array, sp.lil_array, sp.dok_array, sp.dia_array]
)
def test_every_scipy_format(kind):
    assert_equal(wb.SparseMatrix(kind(DENSE))[[1, 0]], DENSE[[1, 0]])


@pytest.mark.parametrize("height", [2, 1000])
def test_repeated_cells_are_summed_in_row_order_and_the_source_is_left_alone(height):
    source = sp.coo_array(([1, 2, 4], ([1, 0, 1], [0, 1, 0])), shape=(height, 2))
    matrix = wb.SparseMatrix(source)
    assert source.data.tolist() == [1, 2, 4]
    source.data[:] = matrix.to_scipy().data[:1] = 9
    assert matrix.to_scipy().data.tolist() == [2, 5]


def test_a_vast_shape_costs_only_its_values():
    n = 10**12
    matrix = wb.SparseMatrix(sp.coo_array(([2**53 + 1, 7], ([5, n - 1], [n - 2, 3])), shape=(n, n)))
    assert matrix[[-1, 5, 6]][:, [3, -2]].toarray().tolist() == [[7, 0], [0, 2**53 + 1], [0, 0]]
    assert matrix[::-1, 3:][0, 0] == 7
    assert matrix[np.ix_(range(10**5), range(10**5))].nnz == 0
    refused("too-large", matrix.toarray)


def test_bad_indices_are_named():
    matrix = wb.SparseMatrix(DENSE)
    assert "3 and -4" in refused("id-out-of-range", matrix.__getitem__, [0, 3, -4]).message
    assert "(2,)" in refused("invalid-argument", matrix.__getitem__, [True, False]).message
    refused("id-not-integer", matrix.__getitem__, [0.5])
    refused("id-precision-loss", matrix.__getitem__, np.float32([2**24]))
    refused("invalid-argument", matrix.__getitem__, (0, 0, 0))
    refused("invalid-argument", matrix.__getitem__, slice(0, 2, 0))
    refused("invalid-argument", matrix.index_select, 2, [0])
    refused("invalid-argument", matrix.index_select, 0, [[0]])


@pytest.mark.parametrize("source", [[[1, 2], [3]], "matrix.npz", None, [["a"]]])
def test_what_is_no_matrix_is_refused(source):
    refused("invalid-argument", wb.SparseMatrix, source)


def test_adjacency_has_sources_as_rows():
    edges = [0, 0, 2], [1, 1, 0]
    counted = wb.Graph.from_edges(*edges, num_nodes=4).adjacency
    assert counted.shape == (4, 4)
    assert (counted[0, 1], counted[2, 0], counted[1, 0]) == (2, 1, 0)
    assert wb.Graph.from_edges(*edges, weights=[0.5, 2, 0]).adjacency[0, 1] == 2.5
    assert wb.Graph.from_edges({("user", "buys", "item"): ([0], [2])}).adjacency.shape == (1, 3)
