"""From a loaded model to its source, or to one for each part of an encoder-decoder."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from graphwright.errors import InputError, UnsupportedError
from graphwright.frontends.common.cutting import narrowed, split_shapes
from graphwright.frontends.common.shapes import ShapeSpec, by_input
from graphwright.frontends.common.source import CutPoint, ReadOptions, Source
from graphwright.frontends.torch.module import LiveSource
from graphwright.frontends.transformers import DECODER, ENCODER, PARTS, decoders
from graphwright.frontends.transformers.calls import Call, Tensors, parameter_name, parameters
from graphwright.frontends.transformers.inputs import SEQUENCE, Found, find_inputs
from graphwright.frontends.transformers.loading import Loaded, quietly
from graphwright.ir import Graph
from graphwright.ir.types import Array, dtype_named
from graphwright.runtime.frameworks.torch import to_numpy
from graphwright.runtime.runner import Runner, RunOptions

Axes = Mapping[str, tuple[int | str, ...]]


def open_model(loaded: Loaded, part: str | None, options: ReadOptions) -> Source:
    model, label = loaded.model, loaded.checkpoint.label
    generates = loaded.task.generates and model.can_generate()
    if generates and loaded.task.name != "text-generation":
        pair = EncoderDecoder(loaded, options)
        return pair if part is None else pair.part(part, options)
    if part is not None:
        raise InputError(f"{label} is one graph for {loaded.task.name}, so it has no {part}")
    call = decoders.causal(loaded) if generates else _whole(loaded, options.shapes)
    return _traced(loaded, call, options, label)


class EncoderDecoder(Source):
    """It has no graph of its own."""

    def __init__(self, loaded: Loaded, options: ReadOptions) -> None:
        self._loaded, self._options, self.label = loaded, options, loaded.checkpoint.label
        self.attachments = loaded.checkpoint.attachments

    def read(self) -> Graph:
        names = " or ".join(f"{self.label.rstrip('/')}/{part}" for part in PARTS)
        raise InputError(f"{self.label} is two graphs. Name one of them: {names}")

    def runner(self, options: RunOptions) -> Runner:
        raise self.unreadable or AssertionError

    @property
    def parts(self) -> Mapping[str, Source]:
        """Each takes the shapes of its own inputs. Those of ``input_ids`` are the encoder's."""
        options = self._options
        with quietly():
            own = {"", *self._encoder.inputs}
            first = {name: x for name, x in options.shapes.items() if name in own}
            second = {name: x for name, x in options.shapes.items() if name not in own}
            shapes = {ENCODER: first, DECODER: second}
            return {x: self.part(x, replace(options, shapes=shapes[x])) for x in PARTS}

    def part(self, name: str, options: ReadOptions) -> Source:
        return _traced(self._loaded, self.call(name), options, f"{self.label.rstrip('/')}/{name}")

    def call(self, name: str) -> Call:
        if name == ENCODER:
            return self._encoder
        is_masked = {"input_ids", "attention_mask"} <= self._found.inputs.keys()
        return decoders.conditional(self._loaded, self._found.result[0], is_masked)

    @cached_property
    def _found(self) -> Found:
        encoder, shapes = self._loaded.model.get_encoder(), self._options.shapes
        return find_inputs(
            self._loaded, encoder, lambda x: encoder(**x), shapes, decoders.ENCODER_SEQUENCE
        )

    @property
    def _encoder(self) -> Call:
        model, found = self._loaded.model, self._found

        def function(inputs: Tensors) -> Tensors:
            return {"last_hidden_state": model.get_encoder()(**inputs)[0]}

        return Call(model, found.inputs, function, usual_sizes=found.usual_sizes)


def _whole(loaded: Loaded, shapes: Mapping[str, ShapeSpec]) -> Call:
    """The call of a model that does not generate."""
    model = loaded.model
    keywords = {"use_cache": False} if "use_cache" in parameters(model) else {}

    def function(inputs: Tensors) -> Tensors:
        result = model(**inputs, **keywords, return_dict=True)
        return {k: result[k] for k in loaded.task.outputs if torch.is_tensor(result.get(k))}

    found = find_inputs(loaded, model, function, shapes, SEQUENCE)
    if not found.result:
        wanted = " or ".join(loaded.task.outputs)
        raise UnsupportedError(f"{type(model).__name__} gives no {wanted}")
    # A checkpoint may lack the weights of a further output, as a masked model does its pooler's.
    outputs = [k for k, y in found.result.items() if not (loaded.missing and y.isnan().any())]
    if next(iter(found.result)) not in outputs:
        raise loaded.lacks(loaded.missing)
    root = getattr(model, "timm_model", model)
    return Call(root, found.inputs, function, usual_sizes=found.usual_sizes).giving(outputs)


def _traced(loaded: Loaded, call: Call, options: ReadOptions, label: str) -> Source:
    own_shapes, new_shapes = split_shapes(options, bare_is_new=False)
    axes, notes = _axes(call, own_shapes), list(loaded.notes)
    try:
        source = _CallSource(call, axes, options)
    except UnsupportedError as error:
        if call.fallback is not None:
            slower = replace(call, function=call.fallback, fallback=None)
            return _traced(loaded, slower, options, label)
        usual = {k: n for k, n in call.usual_sizes.items() if any(k in x for x in axes.values())}
        if not usual or own_shapes:
            raise
        fixed = {name: tuple(usual.get(str(n), n) for n in x) for name, x in axes.items()}
        source = _CallSource(call, fixed, options)
        sizes = " and ".join(f"{name} is fixed at {size}" for name, size in usual.items())
        notes.append(f"{sizes}, and --shape chooses others. With free sizes, {error}")
    prefix = "" if call.root is loaded.model else "timm_model."
    if used := {f"{prefix}{x.name}" for x in source.graph.constants}.intersection(loaded.missing):
        raise loaded.lacks(used)
    checkpoint = loaded.checkpoint
    source.label, source.notes = label, [*notes, *source.notes]
    source.files = [*checkpoint.weights, *checkpoint.attachments]
    result = narrowed(source, replace(options, shapes=new_shapes))
    result.attachments = checkpoint.attachments
    return result


def _axes(call: Call, shapes: Mapping[str, ShapeSpec]) -> Axes:
    """The sizes of the inputs. What the user says of a free one holds in every input."""
    changes: dict[int | str, int | str] = {}
    for name, spec in by_input(shapes, list(call.inputs)).items():
        if name not in call.inputs:
            listed = ", ".join(list(call.inputs)[:5])
            raise InputError(f"the model has no input {name!r}. Its inputs start with {listed}")
        known = call.inputs[name]
        fits = len(spec.dims) == len(known.axes) and all(
            new in (None, old if isinstance(old, int) else changes.setdefault(old, new or old))
            for old, new in zip(known.axes, spec.dims)
        )
        if not fits or spec.dtype not in (None, _dtype(known.example)):
            raise InputError(
                f"the input {name!r} is {','.join(map(str, known.axes))}:{_dtype(known.example)}. "
                "Only its named sizes can be changed, each in one way"
            )
    return {name: tuple(changes.get(n, n) for n in x.axes) for name, x in call.inputs.items()}


class _CallSource(Source):
    """The traced module of a call, with the call's own names for its inputs."""

    def __init__(self, call: Call, axes: Axes, options: ReadOptions) -> None:
        examples = _examples(call, axes)
        shapes = {parameter_name(k): ShapeSpec(axes[k], x.dtype) for k, x in examples.items()}
        example = dict(zip(shapes, examples.values()))
        self._live = LiveSource(call.module(), replace(options, shapes=shapes, example=example))
        self.graph, self.notes = self._live.graph.copy(), self._live.notes
        self.tracing = self._live.tracing
        for value, name in zip(self.graph.inputs, call.inputs):
            value.name = name
        self.graph.state = [*call.state, *self.graph.state]

    def runner(self, options: RunOptions) -> Runner:
        return _quiet(self._live.runner(options))

    def part_runner(
        self, fed: Sequence[CutPoint], wanted: Sequence[CutPoint], options: RunOptions
    ) -> Runner:
        return _quiet(self._live.part_runner(fed, wanted, options))


def _quiet(runner: Runner) -> Runner:
    vars(runner)["run"] = quietly()(runner.run)
    return runner


def _examples(call: Call, axes: Axes) -> dict[str, Array]:
    """The call's examples, repeated or cut to the sizes that ``axes`` fix."""
    sizes = {
        old: new if isinstance(new, int) else size
        for name, x in call.inputs.items()
        for old, new, size in zip(x.axes, axes[name], x.example.shape)
    }
    if decoders.TOTAL in sizes:
        sizes[decoders.TOTAL] = sizes[decoders.PAST_SEQUENCE] + sizes[SEQUENCE]
    return {
        name: np.resize(to_numpy(x.example), [sizes[axis] for axis in x.axes])
        for name, x in call.inputs.items()
    }


def _dtype(tensor: Any) -> Any:
    return dtype_named(str(tensor.dtype).removeprefix("torch."))
