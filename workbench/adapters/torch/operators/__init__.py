"""How each family of torch's operators moves rows. Any other operator loses their trail."""

from workbench.adapters.torch.operators import arithmetic, lookups, scoring, shapes
from workbench.adapters.torch.operators.call import Rule, unknown

_FAMILIES: dict[Rule, str] = {
    arithmetic.copy: "_to_copy alias clone detach lift_fresh lift_fresh_copy _pin_memory "
    "_to_dense _to_sparse _to_sparse_csr _to_sparse_csc _coalesce _coalesced",
    arithmetic.new: "arange bernoulli empty_like fill full_like new_empty new_empty_strided "
    "new_full new_ones new_zeros normal ones_like rand_like randint_like randn_like uniform zero "
    "zeros_like",
    arithmetic.rowwise: "_log_softmax _softmax _safe_softmax native_layer_norm native_group_norm "
    "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
    "cudnn_batch_norm _batch_norm_with_update _batch_norm_no_update _fused_rms_norm "
    "native_dropout _prelu_kernel celu elu gelu hardsigmoid hardswish hardtanh leaky_relu "
    "log_sigmoid_forward mish relu rrelu_with_noise silu softplus threshold",
    arithmetic.cell: "_thnn_fused_gru_cell _thnn_fused_lstm_cell",
    arithmetic.along: "cummax cummin cumprod cumsum glu sort topk",
    arithmetic.reduction: "all amax amin any argmax argmin count_nonzero linalg_vector_norm "
    "logsumexp max mean median min nansum norm prod std std_mean sum var var_mean",
    arithmetic.pointwise: "floor_divide masked_fill rsub where",
    scoring.loss: "binary_cross_entropy binary_cross_entropy_with_logits huber_loss mse_loss "
    "multi_margin_loss multilabel_margin_loss_forward nll_loss_forward smooth_l1_loss "
    "soft_margin_loss",
    shapes.reshape: "_reshape_alias _unsafe_view squeeze unsqueeze view",
    shapes.permute: "permute t transpose",
    shapes.expand: "expand repeat",
    shapes.sliced: "slice",
    shapes.select: "select",
    shapes.unbind: "unbind",
    shapes.split: "split split_with_sizes unsafe_split",
    shapes.turn: "flip roll",
    shapes.pad: "constant_pad_nd",
    shapes.concatenate: "cat stack",
    lookups.index_select: "embedding index_select",
    lookups.indexed: "index masked_select",
    lookups.gather: "gather",
    lookups.nonzero: "nonzero",
    lookups.scatter: "_index_put_impl index_add index_copy index_fill index_put index_reduce "
    "scatter scatter_add scatter_reduce",
    lookups.overwrite: "copy",
    arithmetic.bilinear: "_trilinear",
    arithmetic.distances: "_cdist_forward _euclidean_dist",
    arithmetic.diagonal: "diagonal diagonal_copy",
    arithmetic.compress: "_sparse_compressed_tensor_unsafe sparse_compressed_tensor",
    arithmetic.product: "_sparse_addmm _sparse_mm_reduce_impl addmm baddbmm bmm mm mv",
    arithmetic.attention: "_scaled_dot_product_cudnn_attention "
    "_scaled_dot_product_efficient_attention _scaled_dot_product_flash_attention "
    "_scaled_dot_product_flash_attention_for_cpu",
}
_RULES = {name: rule for rule, names in _FAMILIES.items() for name in names.split()}


def rule_for(name: str, *, is_pointwise: bool, takes_tensors: bool) -> Rule:
    """``name`` is that of the operator which leaves its arguments alone: add, and not add_."""
    if not takes_tensors:
        return arithmetic.new
    return _RULES.get(name, arithmetic.pointwise if is_pointwise else unknown)
