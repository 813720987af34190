import numpy as np
import pytest
import torch

import workbench as wb

DENSE = torch.tensor([[0, 1, 0, 0], [2, 0, 0, 3], [0, 0, 0, 0], [0, 4, 5, 0.0]])
LAYOUTS = {
    "dense": DENSE,
    "coo": DENSE.to_sparse(),
    "csr": DENSE.to_sparse_csr(),
    "csc": DENSE.to_sparse_csc(),
    "bsr": DENSE.to_sparse_bsr((2, 2)),
    "hybrid": DENSE.to_sparse(1),
    "uncoalesced": DENSE.to_sparse() * 0.5 + DENSE.to_sparse().t().t() * 0.5,
    "half": DENSE.half().to_sparse(),
    "bfloat16": DENSE.bfloat16(),
    "with gradient": DENSE.to_sparse().requires_grad_(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dim", [0, 1])
def test_index_select_agrees_with_torch(layout, dim):
    index = torch.tensor([3, -3, 3, 0])
    wanted = DENSE.to_sparse().index_select(dim, index).to_dense()
    got = wb.SparseMatrix(LAYOUTS[layout]).index_select(dim, index.int())
    np.testing.assert_array_equal(got.toarray(), wanted.numpy(), strict=True)


def test_three_axes_a_tensor_mask_and_a_vast_shape():
    cube, mask = torch.stack([DENSE, DENSE.t()]), DENSE[:, 1] > 0
    assert (wb.SparseMatrix(cube.to_sparse())[:, mask].toarray() == cube[:, mask].numpy()).all()
    vast = torch.sparse_coo_tensor([[2**24 + 1], [7]], [1.0], (10**9, 10**9))
    assert wb.SparseMatrix(vast)[[2**24, 2**24 + 1], 7].toarray().tolist() == [0, 1]
