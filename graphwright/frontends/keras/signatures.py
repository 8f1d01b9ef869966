"""Telling a built-in layer from a user's class of the same name in an ``.h5`` file.

Such a file records a class by its name alone. But every release of Keras saves certain settings for
a built-in layer, and gives its weights certain names.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

_CONVOLUTION = "kernel_size strides padding data_format activation use_bias"
_RECURRENT = "units activation use_bias return_sequences go_backwards stateful unroll"
_CELL_WEIGHTS = "kernel recurrent_kernel bias"

_SIGNATURES = {
    "Activation": ("activation", ""),
    "AdditiveAttention": ("use_scale", "scale"),
    "Attention": ("use_scale", "scale concat_score_weight"),
    "BatchNormalization(V1)?|SyncBatchNormalization": (
        "axis momentum epsilon center scale",
        "gamma beta moving_mean moving_variance",
    ),
    "Bidirectional": ("layer merge_mode", None),
    "Concatenate": ("axis", ""),
    r"Conv(olution)?\dD(Transpose)?": (
        "filters kernel_size strides padding activation use_bias",
        "kernel bias",
    ),
    r"Cropping\dD": ("cropping", ""),
    "Dense": ("units activation use_bias", "kernel bias"),
    r"DepthwiseConv\dD": (f"{_CONVOLUTION} depth_multiplier", "depthwise_kernel kernel bias"),
    "Dot": ("axes normalize", ""),
    r"(Alpha|Gaussian|Spatial)?Dropout(\dD)?": ("rate", None),
    "EinsumDense": ("equation output_shape bias_axes", "kernel bias"),
    "Embedding": ("input_dim output_dim mask_zero", "embeddings"),
    "Flatten": ("", ""),
    "Functional|Model": ("layers input_layers output_layers", None),
    "GaussianNoise": ("stddev", None),
    r"Global(Average|Max)Pooling\dD": ("", ""),
    "GroupNormalization": ("groups axis epsilon center scale", "gamma beta"),
    "(GRU|LSTM|SimpleRNN)Cell": ("units activation use_bias recurrent_dropout", _CELL_WEIGHTS),
    "GRU|LSTM|SimpleRNN": (_RECURRENT, _CELL_WEIGHTS),
    "LayerNormalization": ("axis epsilon center scale", "gamma beta"),
    "ELU": ("alpha", ""),
    "LeakyReLU": ("alpha|negative_slope", ""),
    "Masking": ("mask_value", ""),
    "MultiHeadAttention": ("num_heads key_dim value_dim use_bias attention_axes", "kernel bias"),
    "Normalization": ("axis", "mean variance count"),
    "Permute": ("dims", ""),
    r"(Average|Max)Pooling\dD": ("pool_size strides padding", ""),
    "PReLU": ("shared_axes", "alpha"),
    "ReLU": ("max_value", ""),
    "RepeatVector": ("n", ""),
    "Rescaling": ("scale offset", ""),
    "Reshape": ("target_shape", ""),
    "Resizing": ("height width interpolation", ""),
    "RMSNormalization": ("axis epsilon", "scale"),
    "RNN": ("cell return_sequences go_backwards stateful unroll", None),
    r"SeparableConv\dD": (
        f"{_CONVOLUTION} filters depth_multiplier",
        "depthwise_kernel pointwise_kernel bias",
    ),
    "Sequential": ("layers", None),
    "Softmax|UnitNormalization": ("axis", ""),
    "ThresholdedReLU": ("theta", ""),
    "TimeDistributed": ("layer", None),
    r"UpSampling\dD": ("size", ""),
    r"ZeroPadding\dD": ("padding", ""),
    "Add|Average|Identity|Maximum|Minimum|Multiply|Subtract": ("", ""),
}
"""By a pattern for the class: the settings that it always has, and the weights that it may have."""

_ADDED = {
    "AdditiveAttention|Attention|LayerNormalization": (2, 2),
    "EinsumDense|MultiHeadAttention|Normalization|Rescaling|Resizing": (2, 3),
    "UnitNormalization": (2, 9),
    "GroupNormalization": (2, 11),
    "Identity": (2, 12),
    "RMSNormalization": (3, 9),
}
"""The earliest ``keras_version`` that a file with these built-in layers can have."""


def _row(table: dict[str, Any], name: str, default: Any) -> Any:
    return next((row for pattern, row in table.items() if re.fullmatch(pattern, name)), default)


def has_built_in_settings(name: str, config: dict[str, Any]) -> bool:
    """Whether Keras's own class of this name could have saved ``config``."""
    settings = _row(_SIGNATURES, name, ("", None))[0]
    return all(config.keys() & set(choices.split("|")) for choices in settings.split())


def has_built_in_weights(name: str, paths: Iterable[str]) -> bool:
    """The same for the weights, whose paths end as in ``kernel:0`` or ``kernel_1``."""
    allowed = _row(_SIGNATURES, name, ("", None))[1]
    names = {re.sub(r"(_\d+)?(:\d+)?$", "", path.rpartition("/")[2]) for path in paths}
    return allowed is None or names <= set(allowed.split())


def is_in_release(name: str, release: tuple[int, int]) -> bool:
    return bool(release >= _row(_ADDED, name, release))
