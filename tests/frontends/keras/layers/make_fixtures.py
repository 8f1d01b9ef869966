"""Write keras-RELEASE.zip: tiny models saved by real Keras, and what Keras computes.

Run ``python make_fixtures.py tf_keras`` and ``KERAS_BACKEND=jax python make_fixtures.py keras``.
Names of models may follow, to write only those and keep the rest. Keras 3 needs
KERAS_BACKEND=tensorflow for categories, hashing and conv_lstm.
Each model is there as NAME.keras and NAME.h5, with NAME.npz for its inputs and outputs.
"""

import importlib
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

keras = importlib.import_module(sys.argv[1])
L = keras.layers
VERSION = 2 if sys.argv[1] == "tf_keras" else 3
FIRST = {"data_format": "channels_first"}
random = np.random.default_rng(0)


def floats(*shape):
    return random.normal(size=(3, *shape)).astype(np.float32)


def tokens():
    """Padded at the end, at the start, in the middle, not at all, and throughout."""
    rows = [[3, 1, 4, 0, 0], [0, 0, 5, 2, 6], [2, 0, 7, 0, 1], [1, 2, 3, 4, 5], [0] * 5]
    return np.array(rows, np.int32)


def convolution():
    line, image, volume = L.Input((None, 4)), L.Input((8, 7, 4)), L.Input((4, 5, 3, 2))
    outputs = [
        L.Conv1D(2, 3, padding="causal", dilation_rate=2)(line),
        L.Conv1D(2, 4, strides=2, padding="same", activation="relu")(line),
        L.SeparableConv1D(3, 3, depth_multiplier=2, padding="same")(line),
        L.DepthwiseConv1D(3, strides=2, depth_multiplier=2)(line),
        L.Conv1DTranspose(2, 2, strides=3)(line),
        L.Conv1DTranspose(2, 2, strides=3, padding="same")(line),
        L.Conv2D(3, 3, strides=2, padding="same", use_bias=False)(image),
        L.Conv2D(4, (2, 3), groups=2, dilation_rate=2, padding="same")(image),
        L.DepthwiseConv2D(3, strides=2, padding="same", depth_multiplier=2)(image),
        L.SeparableConv2D(3, 3, dilation_rate=2, activation="tanh")(image),
        L.Conv2DTranspose(2, 3, strides=2, padding="same")(image),
        L.Conv2DTranspose(2, (4, 2), strides=2, padding="same")(image),
        L.Conv2DTranspose(2, 3, strides=2, padding="same", output_padding=1)(image),
        L.Conv2DTranspose(2, 3, strides=2, output_padding=1)(image),
        L.Conv3D(2, 2, strides=(1, 2, 1), padding="same")(volume),
        L.Conv3DTranspose(2, 2, strides=2)(volume),
    ]
    if VERSION == 3:
        outputs += [
            L.Conv2D(2, 3, strides=2, padding="same", **FIRST)(image),
            L.Conv2DTranspose(2, 3, dilation_rate=2, padding="same", **FIRST)(image),
        ]
    return [line, image, volume], outputs, [floats(9, 4), floats(8, 7, 4), floats(4, 5, 3, 2)]


def shaping():
    line, image = L.Input((7, 3)), L.Input((6, 5, 4))
    on_line = [
        L.MaxPooling1D(3, 2, padding="same"),
        L.AveragePooling1D(2),
        L.GlobalMaxPooling1D(),
        L.ZeroPadding1D((1, 2)),
        L.Cropping1D((2, 0)),
        L.UpSampling1D(3),
    ]
    on_image = [
        L.MaxPooling2D(3, 2, padding="same"),
        L.AveragePooling2D((3, 2), 2, padding="same"),
        L.GlobalAveragePooling2D(keepdims=True),
        L.GlobalMaxPooling2D(**FIRST),
        L.ZeroPadding2D(((0, 1), (2, 3))),
        L.Cropping2D(((1, 0), (1, 2)), **FIRST),
        L.UpSampling2D((2, 3)),
        L.UpSampling2D(2, interpolation="bilinear"),
        L.UpSampling2D(2, interpolation="bicubic"),
        L.Resizing(4, 8),
        L.Flatten(),
        L.Flatten(**FIRST),
        L.Reshape((-1, 8)),
        L.Permute((3, 1, 2)),
        L.SpatialDropout2D(0.5),
    ]
    outputs = [layer(line) for layer in on_line] + [layer(image) for layer in on_image]
    outputs.append(L.RepeatVector(2)(L.Dense(3)(L.Flatten()(image))))
    return [line, image], outputs, [floats(7, 3), floats(6, 5, 4)]


def normalization():
    x = L.Input((3, 2, 4))
    adapted = L.Normalization()
    adapted.adapt(floats(3, 2, 4) * 3 + 1)
    layers = [
        L.BatchNormalization(),
        L.BatchNormalization(axis=1, scale=False),
        L.BatchNormalization(axis=2, center=False),
        L.LayerNormalization(),
        L.LayerNormalization(axis=[1, 3], center=False),
        L.LayerNormalization(axis=[2, 3]),
        L.GroupNormalization(2),
        L.GroupNormalization(-1, scale=False),
        L.UnitNormalization(),
        adapted,
        L.Normalization(mean=[1.0, 2, 3, 4], variance=[4.0, 3, 2, 1], invert=True),
        L.Rescaling(1 / 255, -1),
        L.Rescaling([1.0, 2, 3, 4]),
    ]
    if VERSION == 3:
        layers.append(L.RMSNormalization())
    return [x], [layer(x) for layer in layers], [floats(3, 2, 4)]


def pointwise():
    a, b, row = L.Input((3, 4)), L.Input((3, 4)), L.Input((4,))
    names = "elu exponential gelu hard_sigmoid mish selu sigmoid softmax softplus softsign swish"
    if VERSION == 3:
        names += " relu6 leaky_relu hard_silu log_softmax celu hard_tanh log_sigmoid"
    layers = [L.Activation(name) for name in names.split()] + [
        L.ReLU(6.0),
        L.ReLU(2.0, 0.1, 0.5),
        L.LeakyReLU(0.1),
        L.ELU(0.5),
        L.PReLU(shared_axes=[1]),
        L.Softmax(axis=1),
        L.Softmax(axis=[1, 2]),
        L.GaussianNoise(1.0),
        L.EinsumDense("abc,cde->abde", (3, 2, 2), bias_axes="d", activation="relu"),
    ]
    merges = [L.Add, L.Subtract, L.Multiply, L.Average, L.Maximum, L.Minimum, L.Concatenate]
    outputs = [layer(a) for layer in layers] + [merge()([a, b]) for merge in merges]
    outputs += [
        L.Multiply()([a, row]),
        L.Dot(1)([a, b]),
        L.Dot(-1, normalize=True)([a, row]),
        L.Dot(1)([row, row]),
    ]
    return [a, b, row], outputs, [floats(3, 4) * 3, floats(3, 4), floats(4)]


def arithmetic():
    a, b = L.Input((3, 4)), L.Input((3, 4))
    outputs = [a + b, 2.0 - a, a * 0.5 / (abs(b) + 1), -a, a**2, a[:, 0], a[:, 1:, ::-2]]
    outputs.append(a[:, :, None, :2])
    if VERSION == 3:
        ops = keras.ops
        mean, total, join = ops.mean, ops.sum, ops.concatenate
        outputs += [ops.relu(a), ops.clip(a, -1, 1), a[..., None, 1]]
    else:
        ops = importlib.import_module("tensorflow")
        mean, total, join = ops.reduce_mean, ops.reduce_sum, ops.concat
        outputs += [ops.nn.relu(a), ops.clip_by_value(a, -1, 1)]
    outputs += [
        mean(a, axis=1),
        total(a, axis=(1, 2), keepdims=True),
        join([a, b], axis=1),
        ops.stack([a, b], axis=-1),
        ops.reshape(a, (-1, 2, 6)),
        ops.matmul(a, ops.transpose(b, (0, 2, 1))),
        ops.squeeze(ops.expand_dims(a, 1), 1),
        ops.where(a > b, ops.exp(a), ops.square(b)),
        ops.cast(a < 0.5, "float32"),
        ops.maximum(a, 0.25),
    ]
    return [a, b], outputs, [floats(3, 4), floats(3, 4)]


def recurrent():
    x, state = L.Input((None, 2)), L.Input((3,))
    whole = {"return_sequences": True, "return_state": True}
    outputs = [
        *L.LSTM(3, **whole)(x, initial_state=[state, L.Dense(3)(state)]),
        L.LSTM(2, activation="relu", recurrent_activation="hard_sigmoid", use_bias=False)(x),
        *L.GRU(3, go_backwards=True, **whole)(x, initial_state=state),
        L.GRU(2, reset_after=False)(x),
        L.SimpleRNN(2, return_sequences=True)(x),
        *L.Bidirectional(L.LSTM(2, **whole))(x),
        L.Bidirectional(L.GRU(2), merge_mode="ave")(x),
        L.Bidirectional(L.GRU(2, go_backwards=VERSION == 2, return_sequences=True))(x),
        L.TimeDistributed(L.Dense(2, activation="softmax"))(x),
    ]
    return [x, state], outputs, [floats(4, 2), floats(3)]


def masking():
    ids, steps = L.Input((None,), dtype="int32"), L.Input((None, 2))
    x = L.Embedding(8, 3, mask_zero=True)(ids)
    whole = {"return_sequences": True, "return_state": True}
    hidden = L.Dense(3)(L.Masking()(steps))
    outputs = [
        *L.LSTM(2, **whole)(x),
        *L.GRU(2, go_backwards=True, **whole)(x),
        L.SimpleRNN(2)(hidden),
        L.GRU(2)(L.Concatenate()([x, L.LSTM(2, return_sequences=True)(hidden)])),
        L.Bidirectional(L.GRU(2))(L.Add()([x, hidden])),
        *L.Bidirectional(L.SimpleRNN(2, **whole), merge_mode="sum")(x),
        L.GRU(2)(L.Conv1D(2, 1)(x)),
        L.GRU(2)(L.TimeDistributed(L.Dense(2))(x)),
        L.Multiply()([x, hidden]),
        L.Maximum()([x, hidden]),
    ]
    data = random.normal(size=(5, 5, 2)).astype(np.float32) * (tokens()[::-1, :, None] > 0)
    return [ids, steps], outputs, [tokens(), data]


def states():
    """Keras 3 ignores an input's mask in a call with initial states, unless it is passed too."""
    ids, state = L.Input((None,), dtype="int32"), L.Input((2,))
    x, both = L.Embedding(8, 3, mask_zero=True)(ids), [state, L.Dense(2)(state)]
    whole = {"return_sequences": True, "return_state": True}
    outputs = [
        *L.LSTM(2, **whole)(x, initial_state=both),
        L.GRU(2, go_backwards=True)(x, initial_state=state),
        L.RNN(L.SimpleRNNCell(2))(x, initial_state=state),
        *L.GRU(2, **whole)(x, initial_state=state, mask=ids > 0),
        *L.Bidirectional(L.GRU(2, **whole))(x, initial_state=both),
        *L.Bidirectional(L.GRU(2, **whole))(x, initial_state=both, mask=ids > 0),
    ]
    return [ids, state], outputs, [tokens()[:3], floats(2)]


def attention():
    ids, memory = L.Input((None,), dtype="int32"), L.Input((3, 4))
    x = L.Embedding(8, 4, mask_zero=True)(ids)
    outputs = [
        L.MultiHeadAttention(2, 3)(x, x),
        L.MultiHeadAttention(2, 3, dropout=0.1)(x, x, use_causal_mask=True),
        L.MultiHeadAttention(2, 2, use_bias=False)(memory, memory, use_causal_mask=True),
        *L.MultiHeadAttention(2, 3, 2, output_shape=(5,))(memory, x, return_attention_scores=True),
        L.Attention(use_scale=True)([memory, x]),
        L.Attention(score_mode="concat")([x, memory]),
        L.Attention()([x, x], use_causal_mask=True),
        L.AdditiveAttention()([memory, x, x]),
        L.GlobalAveragePooling1D()(x),
    ]
    return [ids, memory], outputs, [tokens()[:4], random.normal(size=(4, 3, 4)).astype("f")]


def encoder():
    """Masked attention whose input is also added back, as in a text classifier."""
    ids = L.Input((None,), dtype="int32")
    x = L.Embedding(8, 4, mask_zero=True)(ids)
    for dropout in (0.0, 0.1):
        y = L.MultiHeadAttention(2, 2, dropout=dropout)(x, x)
        x = L.LayerNormalization()(L.Add()([x, y]))
    return [ids], [x, L.GlobalAveragePooling1D()(x)], [tokens()[:4]]


def tagger():
    ids = L.Input((None,), dtype="int32")
    x = L.Dropout(0.2)(L.Embedding(8, 4, mask_zero=True)(ids))
    x = L.Bidirectional(L.LSTM(3, return_sequences=True))(x)
    return [ids], [L.TimeDistributed(L.Dense(4, activation="softmax"))(x)], [tokens()]


def transformer():
    source = L.Input((None, 8))
    x = L.Dropout(0.1)(L.MultiHeadAttention(2, 4)(source, source))
    x = L.LayerNormalization(epsilon=1e-6)(L.Add()([source, x]))
    y = L.Dense(8)(L.Dense(16, activation="gelu")(x))
    return [source], [L.LayerNormalization()(L.Add()([x, y]))], [floats(5, 8)]


def corners():
    """Arguments by position, a half-frozen wrapper, and where NumPy's rules are not ONNX's."""
    ids, a = L.Input((5,), dtype="int32"), L.Input((3, 4))
    x, live = L.Embedding(8, 3, mask_zero=True)(ids), a[:, :, 0] > 0
    both = L.Bidirectional(L.GRU(2))
    outputs = [both(a), a[:, -9::-1], a[:, -2::-1], a[:, :, -2:0:-2], L.Softmax()(a, a > 0)]
    outputs += [L.GlobalAveragePooling1D()(x, ids > 1), L.Attention()([a, a], [live, live])]
    both.forward_layer.trainable = False
    if VERSION == 3:
        ops = keras.ops
        narrow = ops.cast(ids * 15, "int8")
        outputs += [ops.softmax(a, axis=None), ops.softmax(a, axis=(1, 2)), live * 2]
        outputs += [ops.sum(narrow, axis=1), narrow + np.int32([100]), L.GRU(2)(a, None, live)]
    else:
        unchanged = importlib.import_module("tensorflow").cast(x, "float32")
        outputs.append(L.GlobalAveragePooling1D()(unchanged))
    return [ids, a], outputs, [tokens()[:3], floats(3, 4)]


def pixels(*shape):
    return random.integers(0, 256, size=(3, *shape)).astype(np.uint8)


def augmentation():
    """The layers that these releases have, on floats and on bytes, and nested."""
    image, raw = L.Input((6, 8, 3)), L.Input((2, 2, 3), dtype="uint8")
    arguments = {"RandomFlip": (), "RandomTranslation": (0.2, 0.2), "MaxNumBoundingBoxes": (2,)}
    arguments |= dict.fromkeys(["AugMix", "Mosaic", "RandAugment"], ())
    arguments |= {"RandomColorJitter": ((0, 255), 0.5), "RandomPosterization": (4,)}
    names = [name for name in dir(L) if name.startswith("Random") and name != "RandomCrop"]
    names = sorted({*names, *arguments, "CutMix", "MixUp", "Solarization"} & {*dir(L)})
    outputs = [getattr(L, name)(*arguments.get(name, (0.5,)))(raw[:, :1]) for name in names]
    outputs += [L.RandomCrop(4, 3)(image), L.RandomCrop(7, 9)(image)]
    outputs.append(keras.Sequential([L.RandomFlip(), L.RandomZoom(0.2), L.Dense(2)])(image))
    if hasattr(L, "Pipeline"):
        steps = [L.Equalization(), L.RandomFlip(), L.AutoContrast(), L.Dense(2)]
        outputs.append(L.Pipeline(steps)(image))
    return [image, raw], outputs, [floats(6, 8, 3), pixels(2, 2, 3)]


def resizing():
    image, free = L.Input((6, 9, 2)), L.Input((None, None, 1))
    raw = L.Input((5, 7, 1), dtype="uint8")
    names = ["nearest", "bilinear", "lanczos3", "lanczos5"]
    names += ["bicubic"] if VERSION == 3 else ["area", "gaussian", "mitchellcubic"]
    layers = [L.Resizing(4, 11, name) for name in names]
    layers += [L.CenterCrop(3, 4), L.CenterCrop(8, 4), L.UpSampling2D(2, interpolation="lanczos3")]
    layers += [L.Resizing(*size, crop_to_aspect_ratio=True) for size in [(4, 4), (2, 7)]]
    if VERSION == 3:
        layers += [L.Resizing(4, 3, name, antialias=True) for name in names]
        padded = {"pad_to_aspect_ratio": True, "fill_value": 2.0}
        layers += [L.Resizing(4, 4, **padded), L.Resizing(2, 7, **padded, **FIRST)]
        layers += [L.CenterCrop(3, 2, **FIRST), L.Resizing(3, 5, "lanczos3", **FIRST)]
    outputs = [layer(image) for layer in layers] + [L.Resizing(3, 3, "nearest")(raw)]
    outputs += [L.CenterCrop(3, 4)(free), L.CenterCrop(8, 4)(free), L.Resizing(3, 3)(raw)]
    outputs.append(L.Resizing(3, 3, "lanczos3", crop_to_aspect_ratio=True)(free))
    return [image, free, raw], outputs, [floats(6, 9, 2), floats(5, 8, 1), pixels(5, 7, 1)]


def categories():
    x, ids, column = L.Input((4,)), L.Input((5,), dtype="int64"), L.Input((1,), dtype="int64")
    adapted, learned = L.Discretization(num_bins=3), L.IntegerLookup(num_oov_indices=2)
    adapted.adapt(floats(4))
    learned.adapt([7, 7, 3, -5])
    outputs, modes = [adapted(x), learned(ids)], ["int", "multi_hot", "count"]
    outputs += [L.Discretization([-1.0, 0.0, 0.5], output_mode=mode)(x) for mode in modes]
    outputs += [L.CategoryEncoding(8, mode)(ids) for mode in modes[1:]]
    outputs += [L.CategoryEncoding(8, "one_hot")(column), L.HashedCrossing(7)((column, column))]
    known = {"vocabulary": [5, 2, 7], "mask_token": 0}
    outputs += [L.IntegerLookup(**known, output_mode=mode)(ids) for mode in modes]
    outputs += [
        L.IntegerLookup(**known, output_mode="one_hot", num_oov_indices=3)(column),
        L.IntegerLookup(**known, output_mode="tf_idf", idf_weights=[0.5, 2.0, 3.0])(ids),
        L.IntegerLookup(8, **known, output_mode="count", pad_to_max_tokens=True)(ids),
        L.IntegerLookup(**known, invert=True)(ids),
        L.IntegerLookup(vocabulary=list(range(8)), num_oov_indices=0)(ids),
    ]
    values = floats(4)
    values[0] = [-1, 0, 0.5, np.nan]
    data = [values, tokens()[:3].astype(np.int64), np.array([[0], [4], [7]])]
    return [x, ids, column], outputs, data


def hashing():
    """Numbers of every length of text, and of either sign."""
    ids = L.Input((14,), dtype="int64")
    sizes = [int("8123456790432156789"[:length]) for length in range(1, 20)]
    data = np.array([0, 10, 2**63 - 1, -(2**63), *sizes, *(-size for size in sizes)])
    outputs = [L.Hashing(1000, mask_value=10)(ids)]
    outputs.append(L.HashedCrossing(1000)((ids[:, 3:4], ids[:, -1:])))
    return [ids], outputs, [data.reshape(3, 14)]


def cells():
    ids, state = L.Input((None,), dtype="int32"), L.Input((2,))
    x, plain = L.Embedding(8, 3, mask_zero=True)(ids), L.Embedding(8, 3)(ids)
    whole = {"return_sequences": True, "return_state": True}
    outputs = [
        L.RNN([L.LSTMCell(3), L.GRUCell(2, use_bias=False), L.LSTMCell(2)], **whole)(x),
        L.RNN([L.GRUCell(3), L.SimpleRNNCell(2)], go_backwards=True)(x),
        L.RNN([L.GRUCell(2), L.GRUCell(2)])(plain, initial_state=[state, L.Dense(2)(state)]),
        L.Bidirectional(L.RNN([L.LSTMCell(2), L.LSTMCell(2)], return_sequences=True))(x),
        L.LSTMCell(2)(state, [state, L.Dense(2)(state)])[0],
    ]
    if VERSION == 3:
        outputs.append(L.SpectralNormalization(L.Dense(2))(state))
        outputs.append(L.SpectralNormalization(L.Conv1D(2, 2, use_bias=False))(plain))
    flat = (keras.tree if VERSION == 3 else importlib.import_module("tensorflow").nest).flatten
    return [ids, state], flat(outputs), [tokens()[:3], floats(2)]


def conv_lstm():
    line, video, state = L.Input((None, 5, 2)), L.Input((5, 4, 3, 2)), L.Input((4, 3, 2))
    ids, volume = L.Input((5,), dtype="int32"), L.Input((2, 3, 3, 2, 1))
    whole, same = {"return_sequences": True, "return_state": True}, {"padding": "same"}
    outputs = [
        L.ConvLSTM1D(2, 2, strides=2, go_backwards=True, return_sequences=True, **same)(line),
        L.Bidirectional(L.ConvLSTM1D(2, 2, dilation_rate=2, use_bias=False))(line),
        *L.ConvLSTM2D(2, (2, 3), **same, **whole)(video, initial_state=[state, state * 2]),
        *L.ConvLSTM2D(2, 2, activation="relu", **whole)(video, mask=ids > 0),
        L.ConvLSTM3D(1, 2)(volume),
    ]
    if VERSION == 3:
        outputs += L.ConvLSTM2D(2, 2, **whole, **FIRST)(video)
    data = [floats(3, 5, 2), floats(5, 4, 3, 2), floats(4, 3, 2), tokens()[:3]]
    return [line, video, state, ids, volume], outputs, [*data, floats(2, 3, 3, 2, 1)]


def newer():
    """Layers and activations that only Keras 3 has."""
    ids, line, image = L.Input((None,), dtype="int32"), L.Input((7, 4)), L.Input((7, 5, 2))
    tied = L.ReversibleEmbedding(8, 4, mask_zero=True)
    untied = L.ReversibleEmbedding(8, 4, tie_weights=False, logit_soft_cap=2.0)
    x, grouped = tied(ids), L.GroupQueryAttention
    names = "glu hard_shrink soft_shrink sparse_plus sparse_sigmoid sparsemax squareplus"
    names += " tanh_shrink"
    outputs = [L.Activation(name)(line) for name in names.split()] + [
        tied(line, reverse=True),
        untied(untied(ids), reverse=True),
        L.GlobalAveragePooling1D()(x),
        L.GlobalAveragePooling1D()(grouped(3, 4, 2)(x, x)),
        grouped(2, 2, 1, use_bias=False, use_gate=True)(line, line, use_causal_mask=True),
        *grouped(2, 4, 2, dropout=0.1)(line, x, return_attention_scores=True),
        grouped(2, 2, 2, sliding_window=2)(line, line),
        L.MultiHeadAttention(2, 2, use_gate=True, sliding_window=3)(line, line),
        L.TernaryDense(3)(line),
        L.TernaryDense(3, threshold=0.4, activation="relu")(line),
        L.AdaptiveAveragePooling1D(3)(line),
        L.AdaptiveMaxPooling2D((3, 2))(image),
        L.AdaptiveAveragePooling2D(2, **FIRST)(image),
        L.AutoContrast((-4, 4))(image),
        L.ContrastLimitedAdaptiveHistogramEqualization((-4, 4), 40.0, (2, 3))(image),
    ]
    return [ids, line, image], outputs, [tokens()[:3], floats(7, 4), floats(7, 5, 2)]


def spectrograms():
    mono, stereo = L.Input((None,)), L.Input((24, 2))
    modes = ["log", "magnitude", "psd", "real", "imag", "angle", "stft"]
    outputs = [L.STFTSpectrogram(mode, 6, 4, 8)(stereo) for mode in modes] + [
        L.STFTSpectrogram("psd", 8, padding="same", expand_dims=True)(stereo),
        L.STFTSpectrogram("stft", 8, expand_dims=True, **FIRST)(L.Permute((2, 1))(stereo)),
        L.MelSpectrogram(16, 8, num_mel_bins=3, top_db=20.0, ref_power=2.0)(mono),
        L.MelSpectrogram(16, 5, 11, "hamming", 8000, 4, 50, 3000, False, mag_exp=1.0)(mono),
    ]
    return [mono, stereo], outputs, [floats(40), floats(24, 2)]


def operations():
    a, b, image, ops = L.Input((3, 4)), L.Input((3, 4)), L.Input((4, 6, 3)), keras.ops
    unit, matrix, order = ops.tanh(a) * 0.9, floats(4)[:2].T, ops.argsort(a, axis=1)
    names = (
        "tan sinh cosh log1p expm1 erfc erfinv arcsin arccos arctan arcsinh arctanh isnan isinf "
        "isfinite exp2 deg2rad rad2deg round nan_to_num ravel flip argmax cumsum sort var std amax "
        "amin logsumexp tril triu diff elu celu glu hard_shrink soft_shrink log_softmax sparsemax "
        "squareplus hard_tanh log_sigmoid sparse_plus sparse_sigmoid tanh_shrink normalize "
        "rms_normalization layer_normalization"
    )
    outputs = [getattr(ops, name)(unit) for name in names.split()]
    pairs = "mod floor_divide arctan2 divide_no_nan logical_xor append"
    outputs += [getattr(ops, name)(a, b) for name in pairs.split()]
    outputs += [ops.log2(unit + 1), ops.log10(unit + 1), ops.arccosh(unit + 2), ops.round(a, 1)]
    outputs += [*ops.split(a, 2, -1), *ops.split(a, [1, 2], 1), *ops.unstack(a, axis=1)]
    outputs += [*ops.top_k(a, 2), *ops.moments(a, [1]), order, ops.bitwise_xor(order, order * 3)]
    outputs += [ops.pad(a, [(0, 0), (1, 2), (2, 0)], mode) for mode in ("reflect", "symmetric")]
    outputs += [
        ops.pad(a, [(0, 0), (1, 0), (0, 2)], constant_values=2),
        *(ops.swapaxes(a, 1, -1), ops.moveaxis(image, (1, 2), (-1, 1)), ops.flip(a, 1)),
        *(ops.roll(a, -1, 2), ops.tile(a, (2, 1)), ops.repeat(a, 2, 1), ops.full_like(a, 3)),
        *(ops.take(a, [2, 0], 2), ops.take_along_axis(b, order, 1), ops.one_hot(order, 3, 1)),
        *(ops.argmin(a, 1, True), ops.cumprod(a, 2), ops.sort(a, None), ops.log_softmax(a, 1)),
        *(ops.norm(a, axis=1), ops.norm(a, 3, 2), ops.normalize(a, 1, 1), ops.hstack([a, b])),
        *(ops.einsum("bij,bkj->bik", a, b), ops.dot(a, matrix), ops.tensordot(a, matrix, 1)),
        *(ops.elu(a, 0.5), ops.threshold(a, 0.1, 2.0), ops.squareplus(a, 2)),
        *(ops.max_pool(image, 2, 2), ops.average_pool(image, 3, 2, "same")),
        *(ops.adaptive_max_pool(image, (3, 2)), ops.image.rgb_to_grayscale(image)),
        ops.image.resize(image, (3, 4), antialias=True),
        ops.depth_to_space(image, 2, "channels_first"),
        ops.depth_to_space(ops.space_to_depth(image, 2)[..., ::-1], 2),
        ops.space_to_depth(image[..., :2], 2, "channels_first"),
    ]
    return [a, b, image], outputs, [floats(3, 4), floats(3, 4), floats(4, 6, 3)]


def redraw(model):
    """Fresh weights are mostly zeros and ones, which would hide a mistake."""
    for weight in model.weights:
        is_drawn = hasattr(weight, "assign") and None not in tuple(weight.shape)
        if is_drawn and not any(word in weight.name for word in ("count", "seed")):
            drawn = random.normal(scale=0.6, size=tuple(weight.shape)).astype(np.float32)
            weight.assign(np.abs(drawn) + 0.5 if "variance" in weight.name else drawn)
    for layer in model.layers:
        if isinstance(layer, L.Normalization):
            layer.finalize_state()


def write(make, folder):
    inputs, outputs, data = make()
    model = keras.Model(inputs, outputs)
    redraw(model)
    results = model.predict_on_batch(data)
    results = results if isinstance(results, list | tuple) else [results]
    arrays = {f"input_{i}": x for i, x in enumerate(data)}
    arrays |= {f"output_{i}": np.asarray(y) for i, y in enumerate(results)}
    np.savez(folder / f"{make.__name__}.npz", **arrays)
    lacks_h5 = make in (categories, operations) or (make is augmentation and VERSION == 3)
    for suffix in ("keras",) if lacks_h5 else ("keras", "h5"):
        model.save(folder / f"{make.__name__}.{suffix}")


def main():
    makers = [convolution, shaping, normalization, pointwise, arithmetic]
    makers += [recurrent, masking, states, attention, encoder, tagger, transformer, corners]
    makers += [augmentation, resizing, categories, hashing, cells, conv_lstm]
    makers += [newer, spectrograms, operations] if VERSION == 3 else []
    target = Path(__file__).with_name(f"keras-{keras.__version__.rpartition('.')[0]}.zip")
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[2:] and target.exists():
            with zipfile.ZipFile(target) as archive:
                archive.extractall(folder)
        for make in makers:
            if make.__name__ in sys.argv[2:] or not sys.argv[2:]:
                write(make, Path(folder))
        with zipfile.ZipFile(target, "w", zipfile.ZIP_LZMA) as archive:
            for path in sorted(Path(folder).iterdir()):
                archive.write(path, path.name)


if __name__ == "__main__":
    main()
