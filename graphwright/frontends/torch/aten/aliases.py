"""The ops that take the same arguments as a function of the torch API."""

from __future__ import annotations

from graphwright.frontends.torch.aten.registry import lowers
from graphwright.runtime import torch as api
from graphwright.runtime.torch.nn import functional

_FUNCTIONS = """
    abs absolute acos acosh addcdiv addcmul asin asinh atan atan2 atanh bitwise_and bitwise_not
    bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min
    clip copysign cos cosh deg2rad div divide eq erf erfc exp exp2 expm1 floor floor_divide fmax
    fmin fmod frac ge greater greater_equal gt hypot isclose isfinite isinf isnan isneginf isposinf
    le lerp less less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or
    logical_xor logit lt maximum minimum mul multiply nan_to_num ne neg negative not_equal pow
    rad2deg reciprocal relu remainder round rsqrt sigmoid sign sin sinh sqrt square tan tanh
    true_divide trunc where xlogy

    arange eye full full_like linspace ones ones_like rand rand_like randn randn_like zeros
    zeros_like

    all any argmax argmin argsort count_nonzero cumprod cumsum logsumexp max median
    min prod sort topk

    addmm addmv baddbmm bmm cdist dot matmul mm mv outer

    broadcast_to cat concat concatenate diag diag_embed diagonal flip gather hstack
    index_add index_copy index_fill index_select masked_select moveaxis movedim narrow nonzero
    permute roll scatter scatter_add scatter_reduce select split stack swapaxes t
    take_along_dim tensor_split tile transpose tril triu unbind unsqueeze vstack

    aminmax argwhere bucketize column_stack cross dstack inner isin kthvalue logcumsumexp nanmean
    rot90 searchsorted signbit sinc take trace

    addbmm bincount cummax cummin frexp histc histogram histogramdd index_reduce mode nanmedian
    nanquantile nextafter nonzero_static put quantile
"""

_METHODS = """
    expand expand_as masked_fill masked_scatter new_full new_ones new_zeros repeat unfold
"""

_LAYERS = """
    adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d celu channel_shuffle conv1d conv2d
    conv3d conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity gelu glu
    hardshrink hardsigmoid hardswish hardtanh leaky_relu linear mish one_hot pad pairwise_distance
    pixel_shuffle pixel_unshuffle prelu relu6 rms_norm scaled_dot_product_attention selu silu
    softplus softshrink threshold

    bilinear pdist
"""

_RENAMED = (
    (api, "__and__", "bitwise_and"),
    (api, "__or__", "bitwise_or"),
    (api, "__xor__", "bitwise_xor"),
    (api, "__lshift__", "bitwise_left_shift"),
    (api, "__rshift__", "bitwise_right_shift"),
    (api, "empty", "zeros"),
    (api, "empty_like", "zeros_like"),
    (api, "linalg_matmul", "matmul"),
    (api, "repeat_interleave.self_int", "repeat_interleave"),
    (api, "repeat_interleave.self_Tensor", "repeat_interleave"),
    (api, "sgn", "sign"),
    (api, "special_expit", "sigmoid"),
    (api, "split_with_sizes", "split"),
    (api, "unsafe_split", "split"),
    (api.Tensor, "new_empty", "new_zeros"),
    (functional, "_adaptive_avg_pool2d", "adaptive_avg_pool2d"),
    (functional, "_adaptive_avg_pool3d", "adaptive_avg_pool3d"),
    (functional, "_pdist_forward", "pdist"),
    (functional, "affine_grid_generator", "affine_grid"),
    (functional, "col2im", "fold"),
    (functional, "im2col", "unfold"),
    (functional, "log_sigmoid", "logsigmoid"),
)

_SAME = ((api, _FUNCTIONS), (api.Tensor, _METHODS), (functional, _LAYERS))

for _owner, _op, _name in (
    *((owner, name, name) for owner, names in _SAME for name in names.split()),
    *_RENAMED,
):
    lowers(_op)(getattr(_owner, _name))
