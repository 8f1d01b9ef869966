"""Calls of a decoder: one serves the prompt, with an empty cache, and each later token."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from transformers import EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from graphwright.errors import ModelError, UnsupportedError, describe
from graphwright.frontends.transformers.caches import PAST, PRESENT, Layout
from graphwright.frontends.transformers.calls import Call, Input, Tensors, parameters, run
from graphwright.frontends.transformers.inputs import SEQUENCE, tokens
from graphwright.frontends.transformers.loading import Loaded
from graphwright.ir.state import State

TOTAL = "total_sequence_length"
ENCODER_SEQUENCE = f"encoder_{SEQUENCE}"
PAST_SEQUENCE = f"past_{SEQUENCE}"

_DECODER_SEQUENCE = f"decoder_{SEQUENCE}"
_HIDDEN, _ENCODER_MASK = "encoder_hidden_states", "encoder_attention_mask"
_STEPS = (4, 3, 1)
"""How many tokens each call takes, when a cache is tried. The second call is the example."""
_ENCODED = 11


def causal(loaded: Loaded) -> Call:
    """The call of a language model that has no encoder."""
    model, ids = loaded.model, tokens(loaded.model.config, sum(_STEPS))
    names = ["input_ids", *["attention_mask"] * ("attention_mask" in parameters(model))]

    def forward(inputs: Tensors, **keywords: Any) -> Any:
        return model(**{k: x for k, x in inputs.items() if not k.startswith(PAST)}, **keywords)

    with _refusing(loaded):
        first = run(forward, _step(ids, 0, names), use_cache=loaded.with_past)
        expected = first.logits
        _check_finite(loaded, expected)
        # Some models count their positions from another number than 0, and must do that themselves.
        if "position_ids" in parameters(model):
            placed = run(forward, _step(ids, 0, [*names, "position_ids"]), use_cache=False)
            names += ["position_ids"] * _agree(expected, placed.logits)
        if not loaded.with_past:
            inputs = {k: Input.of(x, {1: SEQUENCE}) for k, x in _step(ids, 0, names).items()}
            return Call(model, inputs, lambda x: {"logits": forward(x, use_cache=False).logits})
        cache = _cache_of(first)
        call = _Decoder(loaded, forward, [Layout.of(cache)]).call(ids, names, {}, cache, expected)
    return _named(call, {"attention_mask": TOTAL}, SEQUENCE, {"": PAST_SEQUENCE})


def conditional(loaded: Loaded, hidden: Any, is_masked: bool) -> Call:
    """The call of a decoder that attends to an encoder's result, such as ``hidden``."""
    model = loaded.model
    ids = tokens(getattr(model.config, "decoder", model.config), sum(_STEPS))
    noise = torch.randn(
        len(ids), _ENCODED, hidden.shape[-1], generator=torch.Generator().manual_seed(0)
    )
    context = {_HIDDEN: noise.to(hidden.dtype)}
    if is_masked:
        context[_ENCODER_MASK] = torch.ones(noise.shape[:2], dtype=torch.int64)

    def forward(inputs: Tensors, **keywords: Any) -> Any:
        keywords["encoder_outputs"] = BaseModelOutput(last_hidden_state=inputs[_HIDDEN])
        if is_masked:
            keywords["attention_mask"] = inputs[_ENCODER_MASK]
        return model(decoder_input_ids=inputs["input_ids"], **keywords)

    lengths = dict.fromkeys(context, ENCODER_SEQUENCE)
    with _refusing(loaded):
        examples = {"input_ids": ids, **context}
        first = run(forward, examples, use_cache=loaded.with_past)
        _check_finite(loaded, first.logits)
        if not loaded.with_past:
            inputs = {name: Input.of(x, {}) for name, x in examples.items()}
            call = Call(model, inputs, lambda x: {"logits": forward(x, use_cache=False).logits})
            return _named(call, lengths, _DECODER_SEQUENCE, {})
        cache = _cache_of(first)
        layouts = [*map(Layout.of, _sides(cache), ("decoder", "encoder"))]
        call = _Decoder(loaded, forward, layouts).call(
            ids, ["input_ids"], context, cache, first.logits
        )
    pasts = {".decoder.": f"past_{_DECODER_SEQUENCE}", ".encoder.": f"past_{ENCODER_SEQUENCE}"}
    return _named(call, lengths, _DECODER_SEQUENCE, pasts)


@dataclass(frozen=True)
class _Decoder:
    """``layouts`` are that of the self-attention's cache, and perhaps the cross-attention's."""

    loaded: Loaded
    forward: Callable[..., Any]
    layouts: list[Layout]
    recomputes: bool = False
    """Each call projects all of the encoder's result: a model may size its mask by that."""

    def __call__(self, inputs: Tensors) -> Tensors:
        inputs, own = dict(inputs), self.layouts[0]
        cache = own.build(inputs)
        if "attention_mask" in inputs:
            batch, length = inputs["input_ids"].shape
            total = own.length(inputs) + length
            inputs["attention_mask"] = inputs["attention_mask"].reshape(batch, total)
        if len(self.layouts) > 1:
            cache = self._with_cross_attention(cache, inputs)
        keyword = "cache" if "cache" in parameters(self.loaded.model) else PAST
        result = self.forward(inputs, use_cache=True, **{keyword: cache})
        return {"logits": result.logits, **self._flatten(cache, PRESENT)}

    def _with_cross_attention(self, own: Any, inputs: Tensors) -> Any:
        """The model projects only the encoder's positions that the cache lacks: all, then none."""
        layout, hidden = self.layouts[1], inputs[_HIDDEN]
        if self.recomputes:
            inputs |= {name: inputs[name][:, :, :0] for name in layout.growing()}
        cache, done = EncoderDecoderCache(own, type(own)()), layout.length(inputs)
        cache.cross_attention_cache = layout.build(inputs)
        # A run can leave them out altogether, as transformers itself does. A trace cannot.
        is_whole = isinstance(done, int) and done == hidden.shape[1]
        cache.is_updated = dict.fromkeys(range(len(layout.kinds)), is_whole)
        if not is_whole:
            inputs[_HIDDEN] = hidden.narrow(1, done, hidden.shape[1] - done)
        return cache

    def _flatten(self, cache: Any, prefix: str) -> Tensors:
        """Layer by layer, and in each the decoder's own keys first."""
        found: Tensors = {}
        for layout, side in zip(self.layouts, _sides(cache)):
            found |= layout.flatten(side, prefix)
        return dict(sorted(found.items(), key=lambda item: int(item[0].split(".")[1])))

    def call(self, ids: Any, names: list[str], context: Tensors, filled: Any, logits: Any) -> Call:
        """The call, once it has given in steps the ``logits`` that the model gave at once.

        Verification cannot show that, since both of its sides get their cache from this code.
        """
        growing = {name for layout in self.layouts for name in layout.growing()}
        past = {
            name: x[:, :, :0] if name in growing else torch.zeros_like(x)
            for name, x in self._flatten(filled, PAST).items()
        }
        state = [State(PRESENT + name.removeprefix(PAST), name) for name in past]
        start, steps = 0, []
        for count in _STEPS:
            steps.append({**_step(ids[:, : start + count], start, names), **context, **past})
            result = run(self, steps[-1])
            past = {pair.input: result[pair.output] for pair in state}
            is_kept = all(past[x].shape[2] == start + count for x in self.layouts[0].growing())
            if not is_kept or not _agree(logits[:, start : start + count], result["logits"]):
                raise UnsupportedError("with keys and values alone, it gives other logits")
            start += count
        example = steps[1]
        for name in self.layouts[1].growing() if len(self.layouts) > 1 else ():
            example[name] = example[name][:, :, : _ENCODED // 2]
        inputs = {k: Input.of(x, {2: ""} if k in growing else {}) for k, x in example.items()}
        fallback = replace(self, recomputes=True) if len(self.layouts) > 1 else None
        return Call(self.loaded.model, inputs, self, state, fallback=fallback)


def _step(ids: Any, start: int, names: list[str]) -> Tensors:
    """The inputs of a call that takes ``ids`` from ``start`` on."""
    positions = torch.arange(start, ids.shape[1]).repeat(len(ids), 1)
    inputs = {"attention_mask": torch.ones_like(ids), "position_ids": positions}
    return {name: inputs.get(name, ids[:, start:]) for name in names}


def _named(call: Call, lengths: dict[str, str], sequence: str, pasts: dict[str, str]) -> Call:
    """Name the second axis of each input, and the third of each that holds keys or values."""
    inputs = {}
    for name, x in call.inputs.items():
        axes = list(x.axes)
        if not name.startswith(PAST):
            axes[1] = lengths.get(name, sequence)
        elif axes[2] == "":
            axes[2] = next(size for side, size in pasts.items() if side in name)
        inputs[name] = replace(x, axes=tuple(axes))
    return replace(call, inputs=inputs)


def _cache_of(result: Any) -> Any:
    return next((result[key] for key in ("cache", PAST, "cache_params") if key in result), None)


def _sides(cache: Any) -> list[Any]:
    if isinstance(cache, EncoderDecoderCache):
        return [cache.self_attention_cache, cache.cross_attention_cache]
    return [cache]


def _agree(expected: Any, actual: Any) -> bool:
    tolerance = 1e-3 if expected.dtype == torch.float32 else 16 * torch.finfo(expected.dtype).eps
    largest = expected.nan_to_num(0, 0, 0).abs().max().item()
    return bool(torch.allclose(actual, expected, 0, tolerance * largest))


def _check_finite(loaded: Loaded, logits: Any) -> None:
    if loaded.missing and logits.isnan().any():
        raise loaded.lacks(loaded.missing)


@contextmanager
def _refusing(loaded: Loaded) -> Iterator[None]:
    name = type(loaded.model).__name__
    try:
        yield
    except Exception as error:
        if isinstance(error, ModelError | MemoryError) and not isinstance(error, UnsupportedError):
            raise
        cause = str(error) if isinstance(error, UnsupportedError) else describe(error)
        if not loaded.with_past:
            raise UnsupportedError(f"{name} does not run on an example: {cause}") from error
        raise UnsupportedError(
            f"{name} cannot be converted with its cache: {cause}. "
            f"--task {loaded.task.name} converts it without one"
        ) from error
