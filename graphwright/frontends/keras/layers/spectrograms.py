"""MelSpectrogram and STFTSpectrogram."""

from __future__ import annotations

import math

import numpy as np

from graphwright.frontends.common.tf_ops.arithmetic import atan2
from graphwright.frontends.common.tf_ops.convolution import padding_attrs
from graphwright.frontends.keras.layers.support import (
    EPSILON,
    channels_first,
    keras_layout,
    layer,
    padding_mode,
)
from graphwright.frontends.keras.registry import Call
from graphwright.ir import Role, Value, op
from graphwright.ir.ops.matmul import swap_last_axes
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import Array

_LARGEST_FILTER_BANK = 1 << 25
_WINDOW_MEANS = {"hann": 0.5, "hamming": 0.54}


def _window(call: Call) -> Array:
    """A periodic window in the middle of a frame of ``fft_length`` samples."""
    name, size = call.config["window"], call.config["fft_length"]
    if not isinstance(name, str) or name not in _WINDOW_MEANS:
        call.refuse(f"the window {name!r}")
    length, mean = call.config["sequence_length"] or size, _WINDOW_MEANS[name]
    window = mean - (1 - mean) * np.cos(2 * np.pi * np.arange(length) / length)
    before = (size - length) // 2
    return np.pad(window, (before, size - length - before))


def _mel_filters(call: Call) -> Array:
    """Triangles that are evenly spaced on HTK's mel scale, as (frequencies, bands)."""

    def mel(hertz: Array | float) -> Array:
        return np.asarray(1127 * np.log1p(hertz / 700))

    config, nyquist = call.config, call.config["sampling_rate"] / 2
    centres = mel(np.linspace(0, nyquist, config["fft_length"] // 2 + 1))[1:, None]
    low, high = mel(config["min_freq"]), mel(config["max_freq"] or nyquist)
    edges, step = np.linspace(low, high, config["num_mel_bins"] + 2, retstep=True)
    return np.pad(np.maximum(1 - np.abs(centres - edges[1:-1]) / step, 0), ((1, 0), (0, 0)))


@layer(
    "MelSpectrogram",
    reads="fft_length sequence_stride sequence_length window sampling_rate num_mel_bins min_freq "
    "max_freq power_to_db top_db mag_exp min_power ref_power",
)
def mel_spectrogram(call: Call) -> Value:
    """As in Keras, ``top_db`` counts from the loudest value of the whole batch."""
    config, x = call.config, cast(call.input, call.dtype)
    if x.rank != 2:
        call.refuse("an input that is not of the shape (batch, samples)")
    if config["fft_length"] * config["num_mel_bins"] > _LARGEST_FILTER_BANK:
        call.refuse(f"a product of fft_length and num_mel_bins above {_LARGEST_FILTER_BANK:,}")
    margin = config["fft_length"] // 2
    x = op.Squeeze(op.Pad(op.Unsqueeze(x, [1]), [0, 0, margin] * 2, mode="reflect"), [1])
    window = call.parameter("window", _window(call), Role.BUFFER)
    spectrum = op.STFT(op.Unsqueeze(x, [-1]), config["sequence_stride"], window, precise=True)
    power = op.ReduceSum(spectrum * spectrum, [-1], keepdims=False)
    power = power if config["mag_exp"] == 2 else power ** (config["mag_exp"] / 2)
    y = power @ call.parameter("mel_filters", _mel_filters(call), Role.BUFFER)
    if config["power_to_db"]:
        reference = 10 * math.log10(max(abs(config["ref_power"]), config["min_power"]))
        y = op.Log(op.Max(y, config["min_power"])) * (10 / math.log(10))
        y = y - reference if reference else y
        y = op.Max(y, op.ReduceMax(y, [0, 1, 2], keepdims=False) - config["top_db"])
    return swap_last_axes(y)


def _spectrum(call: Call, signals: Value) -> Value:
    """(signals, frequencies, frames). The kernels are weights, which may have been trained."""
    mode = call.config["mode"]
    frames = padding_attrs(padding_mode(call))
    frames["strides"] = [call.config["frame_step"] or call.config["frame_length"] // 2]
    parts = [
        op.Conv(signals, call.weight(index, f"{name}.weight", np.transpose), **frames)
        for index, name in enumerate([mode] if mode in ("real", "imag") else ["real", "imag"])
    ]
    if len(parts) == 1:
        return parts[0]
    real, imag = parts
    if mode == "angle":
        return atan2(imag, real)
    if mode == "stft":
        return op.Concat(real, imag, axis=1)
    power = real * real + imag * imag
    if mode == "psd":
        twice = np.full((call.arrays[0].shape[-1] - 2, 1), 2, power.dtype)
        return power * np.pad(twice, ((1, 1), (0, 0)), constant_values=1)
    if mode not in ("magnitude", "log"):
        call.refuse(f"the mode {mode!r}")
    magnitude = op.Sqrt(op.Max(power, EPSILON))
    return op.Log(magnitude) if mode == "log" else magnitude


@layer(
    "STFTSpectrogram",
    reads="mode frame_length frame_step fft_length window periodic scaling padding data_format "
    "expand_dims",
)
def stft_spectrogram(call: Call) -> Value:
    x = channels_first(call)
    batch, channels, samples = x.shape
    y = _spectrum(call, op.Reshape(x, [batch * channels, 1, samples]))
    _, frequencies, frames = y.shape
    if call.config.get("expand_dims"):
        y = swap_last_axes(op.Reshape(y, [batch, channels, frequencies, frames]))
    else:
        y = op.Reshape(y, [batch, channels * frequencies, frames])
    return keras_layout(call, y)
