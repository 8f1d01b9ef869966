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
    r"Adaptive(Average|Max)Pooling\dD": ("output_size data_format", ""),
    "AugMix": ("value_range num_chains chain_depth", ""),
    "AutoContrast|RandomInvert|RandomPosterization|RandomSharpness": ("value_range", ""),
    "CategoryEncoding": ("num_tokens|max_tokens output_mode sparse", None),
    "CenterCrop": ("height width", ""),
    "ContrastLimitedAdaptiveHistogramEqualization": ("value_range clip_limit tile_grid_size", ""),
    r"ConvLSTM\dD": (f"{_CONVOLUTION} filters return_sequences go_backwards", _CELL_WEIGHTS),
    "CutMix|RandomBrightness|RandomContrast|RandomGrayscale": ("factor seed", None),
    "Discretization": ("bin_boundaries num_bins epsilon", None),
    "Equalization": ("bins value_range", ""),
    "Group(ed)?QueryAttention": ("head_dim num_query_heads num_key_value_heads", "kernel bias"),
    "HashedCrossing": ("num_bins output_mode sparse", ""),
    "Hashing": ("num_bins salt", ""),
    "IntegerLookup": ("invert max_tokens num_oov_indices mask_token oov_token", None),
    "MaxNumBoundingBoxes": ("max_number", ""),
    "MelSpectrogram": ("fft_length sequence_stride num_mel_bins power_to_db top_db mag_exp", ""),
    "MixUp": ("alpha seed", None),
    "Mosaic": ("offset seed", None),
    "Pipeline": ("layers", None),
    "RandAugment": ("value_range num_ops factor", None),
    "Random(ColorDegeneration|Erasing|GaussianBlur|Hue|Saturation)": ("factor value_range", None),
    "RandomColorJitter": ("value_range brightness_factor hue_factor", None),
    "RandomCrop": ("height width seed", None),
    "Random(ElasticTransform|Perspective)": ("factor scale interpolation seed", None),
    "RandomFlip": ("mode seed", None),
    "Random(Height|Width|Rotation)": ("factor interpolation seed", None),
    "RandomShear": ("x_factor y_factor seed", None),
    "Random(Translation|Zoom)": ("height_factor width_factor fill_mode seed", None),
    "ReversibleEmbedding": ("input_dim output_dim tie_weights", "embeddings reverse_embeddings"),
    "Solarization": ("addition_factor threshold_factor value_range", None),
    "SpectralNormalization": ("layer power_iterations", None),
    "StackedRNNCells": ("cells", None),
    "STFTSpectrogram": ("mode frame_length frame_step scaling", "real_kernel imag_kernel"),
    "TernaryDense": ("units threshold activation use_bias", "kernel bias"),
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
    "CenterCrop|Random(Contrast|Crop|Flip|Height|Rotation|Translation|Width|Zoom)": (2, 3),
    "CategoryEncoding|Discretization|Hashing|IntegerLookup": (2, 3),
    "HashedCrossing|RandomBrightness": (2, 8),
    "SpectralNormalization": (2, 13),
    "Group(ed)?QueryAttention|MelSpectrogram": (3, 0),
    "AugMix|AutoContrast|CutMix|Equalization|MaxNumBoundingBoxes|MixUp|Mosaic|Pipeline": (3, 6),
    "RandAugment|Random[A-Z].*|Solarization|STFTSpectrogram": (3, 6),
    r"Adaptive.*Pooling\dD|ContrastLimited.*|ReversibleEmbedding|TernaryDense": (3, 12),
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
