"""A model's inputs: its signature says which, its config how large, and a run which sizes vary."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from graphwright.errors import InputError, UnsupportedError, describe
from graphwright.frontends.common.shapes import SOLE_INPUT, ShapeSpec
from graphwright.frontends.transformers.calls import Input, Tensors, parameters, run
from graphwright.frontends.transformers.loading import Loaded
from graphwright.runtime.frameworks.torch import to_torch

SEQUENCE = "sequence_length"
EXAMPLE_BATCH = 2

_EXAMPLE_LENGTH = 7
_SIDE, _SAMPLES, _FRAMES = 224, 8000, 200
"""The sizes of an image and of a sound, where the config has none."""
_SIGNALS = ("pixel_values", "input_values", "input_features")


@dataclass
class Found:
    """Inputs, with what the model gave for their examples."""

    inputs: dict[str, Input]
    result: Any
    usual_sizes: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class _Layout:
    """A shape that a signal may have. ``free`` has a name and another size for what may vary."""

    shape: tuple[int, ...]
    free: Mapping[int, tuple[str, int]]


def tokens(config: Any, length: int, *, ended: bool = False) -> Any:
    """Token ids that differ from each other. Some heads look for the end of a text."""
    text = config.get_text_config()
    count = min(getattr(text, "vocab_size", None) or 2, 1000)
    ids = (torch.arange(EXAMPLE_BATCH * length).reshape(-1, length) * 7 + count // 2) % count
    end = getattr(text, "eos_token_id", None)
    if ended and isinstance(end, int) and 0 <= end < getattr(text, "vocab_size", 0):
        ids[ids == end] = (end + 1) % count
        ids[:, -1] = end
    return ids


def find_inputs(
    loaded: Loaded,
    module: Any,
    function: Callable[[Tensors], Any],
    shapes: Mapping[str, ShapeSpec],
    sequence: str = SEQUENCE,
) -> Found:
    """The inputs of ``module``, which ``function`` calls. ``shapes`` may add optional ones."""
    taken, main = (
        parameters(module),
        getattr(module, "main_input_name", loaded.model.main_input_name),
    )
    signal = next((name for name in (main, *_SIGNALS) if name in _SIGNALS and name in taken), None)
    inputs: dict[str, Input] = {}
    if "input_ids" in taken and (main == "input_ids" or signal in (None, "pixel_values")):
        inputs |= _text(loaded, taken, sequence)
    if "decoder_input_ids" in taken and loaded.task.name == "feature-extraction":
        ids = tokens(loaded.model.config, _EXAMPLE_LENGTH - 2)
        inputs["decoder_input_ids"] = Input.of(ids, {1: f"decoder_{SEQUENCE}"})
    if not inputs and signal is None:
        raise UnsupportedError(
            f"{type(module).__name__} takes no text, image or sound that graphwright knows. "
            "Load it in Python, and give gw.convert the module with data="
        )
    extras = {name: x for name, x in shapes.items() if name in taken and name != signal}
    failures: list[Exception] = []

    def attempt(trial: dict[str, Input]) -> Found | None:
        trial |= _optional(loaded, trial, extras)
        try:
            return Found(trial, run(function, {name: x.example for name, x in trial.items()}))
        except Exception as error:
            failures.append(error)
            return None

    if signal is None and (found := attempt(inputs)):
        return found
    given = shapes.get(signal or "") or (None if inputs else shapes.get(SOLE_INPUT))
    for layout in _layouts(loaded, signal, given) if signal else ():
        assert signal is not None
        other = [layout.free.get(i, ("", n))[1] for i, n in enumerate(layout.shape, 1)]
        names = {axis: name for axis, (name, _) in layout.free.items()}
        free = _signal(loaded, signal, other, names, taken)
        if layout.free and (found := attempt(_joined(inputs, free))):
            found.usual_sizes = {name: layout.shape[axis - 1] for axis, name in names.items()}
            return found
        if found := attempt(_joined(inputs, _signal(loaded, signal, layout.shape, {}, taken))):
            return found
    way = f". Give its shape, as in --shape {signal}=batch,..." * bool(signal and not given)
    cause = describe(failures[-1]) if failures else "its config has no sizes"
    raise UnsupportedError(f"{type(module).__name__} does not run on an example: {cause}{way}")


def _text(loaded: Loaded, taken: Mapping[str, Any], sequence: str) -> dict[str, Input]:
    config = loaded.model.config
    ids = tokens(config, _EXAMPLE_LENGTH, ended=True)
    examples = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    if (getattr(config.get_text_config(), "type_vocab_size", None) or 0) > 1:
        examples["token_type_ids"] = torch.zeros_like(ids)
    return {name: Input.of(x, {1: sequence}) for name, x in examples.items() if name in taken}


def _joined(text: dict[str, Input], signal: dict[str, Input]) -> dict[str, Input]:
    """A model that compares texts with images takes any number of each."""
    if "input_ids" not in text:
        return signal | text
    return text | {
        k: Input(x.example, ("image_batch_size", *x.axes[1:])) for k, x in signal.items()
    }


def _signal(
    loaded: Loaded, name: str, shape: Sequence[int], free: dict[int, str], taken: Mapping[str, Any]
) -> dict[str, Input]:
    noise = torch.randn(EXAMPLE_BATCH, *shape, generator=torch.Generator().manual_seed(0))
    inputs = {name: Input.of(noise.to(loaded.model.dtype), free)}
    # A decoder has no mask for a sound, so its encoder must not seem to take padding.
    is_padded = loaded.checkpoint.preprocessor.get("return_attention_mask")
    is_padded = is_padded and not loaded.model.can_generate()
    if is_padded and "attention_mask" in taken and (len(shape) == 1 or 1 in free):
        mask = torch.ones(noise.shape[:2], dtype=torch.int64)
        inputs["attention_mask"] = Input(mask, inputs[name].axes[:2])
    return inputs


def _optional(
    loaded: Loaded, inputs: dict[str, Input], shapes: Mapping[str, ShapeSpec]
) -> dict[str, Input]:
    """The parameters that are inputs only because the user gave their shapes."""
    sizes = {a: n for x in inputs.values() for a, n in zip(x.axes, x.example.shape)}
    added = {}
    for name in [name for name in shapes if name not in inputs]:
        axes, dtype = shapes[name].named(name), shapes[name].dtype
        if dtype is None:
            raise InputError(f"give {name!r} a dtype too, as in --shape {name}=batch_size,8:int64")
        shape = [n if isinstance(n, int) else sizes.get(n, EXAMPLE_BATCH) for n in axes]
        added[name] = Input(to_torch(torch.ones(shape).numpy().astype(dtype)), axes)
    return added


def _layouts(loaded: Loaded, signal: str, given: ShapeSpec | None) -> Iterator[_Layout]:
    """The shapes that the config suggests, less the batch. The user's own comes first."""
    if given is not None and given.dims and all(isinstance(n, int) for n in given.dims[1:]):
        yield _Layout(tuple(int(n or 0) for n in given.dims[1:]), {})
        return
    config = loaded.model.config
    inner = [getattr(config, key) for key in config.sub_configs]
    records = [vars(x) for x in (config, *inner) if x is not None]
    records += [getattr(config, "pretrained_cfg", None) or {}, loaded.checkpoint.preprocessor]

    def setting(*keys: str) -> Any:
        return next((x[key] for x in records for key in keys if x.get(key)), None)

    if signal == "pixel_values":
        size = setting("image_size", "input_size", "crop_size") or _SIDE
        if isinstance(size, dict):
            size = size.get("height", _SIDE), size.get("width", _SIDE)
        *channels, height, width = (size, size) if isinstance(size, int) else size
        free = {2: ("height", height + 32), 3: ("width", width + 64)}
        yield _Layout((*(channels or [setting("num_channels") or 3]), height, width), free)
        return
    bins = setting("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim")
    if (bins := bins or setting("feature_size") or 1) == 1:
        yield _Layout((_SAMPLES,), {1: ("num_samples", _SAMPLES + 400)})
        return
    positions = setting("max_source_positions")
    lengths = [setting("nb_max_frames"), 2 * (positions or 0), setting("max_length"), _FRAMES]
    for frames in dict.fromkeys(filter(None, lengths)):
        # In this order: a model that cuts a spectrogram into patches runs on its transpose too.
        yield _Layout((frames, bins), {1: ("num_frames", frames // 2 + 1)})
        yield _Layout((bins, frames), {2: ("num_frames", frames // 2 + 1)})
