import re

import numpy as np
import pytest
import scipy.sparse as sp

import workbench as wb

DENSE = [[0, 11, 0], [22, 0, 33], [0, 44, 0]]


def lit(matrix):
    """The text of the lit cells in the first dense, COO and CSR pane."""
    panes = re.split(r"<b>(?:Dense|COO|CSR)</b>", matrix._repr_html_())[1:4]
    return [re.findall(r'font-weight:700;">([^<]*)<', pane) for pane in panes]


def test_the_selection_is_lit_in_each_form():
    dense, coo, csr = lit(wb.SparseMatrix(DENSE)[[1]])
    assert dense == ["22", "33"]
    assert coo == ["1", "1", "0", "2", "22", "33"]
    assert csr == ["0", "2", "22", "33"]
    assert lit(wb.SparseMatrix(DENSE)[:, [1]])[0] == ["11", "44"]
    assert lit(wb.SparseMatrix(DENSE)) == [[], [], []]


def test_a_large_matrix_shows_a_window_around_the_selection():
    diagonal = np.arange(5000) * 10**6
    values = sp.coo_array((np.arange(5000), (diagonal, diagonal)), shape=(10**10, 10**10))
    selected = wb.SparseMatrix(values)[[4321 * 10**6]]
    assert lit(selected)[0] == ["4321"]
    assert "showing 8 rows" in selected._repr_html_()
    assert len(selected._repr_html_()) < 100_000


@pytest.mark.parametrize("key", [0, [], ([0, 1], [1, 2]), (slice(0), slice(0)), ([], [])])
def test_any_selection_is_drawn(key):
    assert "Result" in wb.SparseMatrix(DENSE)[key]._repr_html_()


def test_equal_matrices_have_equal_sizes_and_values_are_not_rounded_to_whole():
    def sizes(matrix):
        return re.findall(r"(\d+) B<", matrix._repr_html_())[-3:]

    matrix = wb.SparseMatrix(DENSE)
    assert sizes(matrix[[0, 1, 2]]) == sizes(matrix) == ["72", "64", "64"]
    assert ">0.99999<" in wb.SparseMatrix([[0.99999]])._repr_html_()


def test_every_selected_row_keeps_both_its_pointers():
    html = wb.SparseMatrix(np.eye(40))[[5, 11, 17, 23, 29, 35]]._repr_html_()
    pointers = html.split("indptr")[1].split("indices")[0]
    assert re.findall(r'33;">(\d+)<', pointers) == [
        str(r + n) for r in range(5, 36, 6) for n in (0, 1)
    ]
