"""The walk that converts a model's layers, entering nested models and carrying masks along."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphwright.errors import GraphwrightError, ModelError, UnsupportedError
from graphwright.frontends.keras.layers.releases import PREDICT_OBEYS_TRAINING
from graphwright.frontends.keras.plugins import find_converter
from graphwright.frontends.keras.registry import Call, Masked, Spec
from graphwright.frontends.keras.specs import Layer, class_of, kind_of, policy_of
from graphwright.frontends.keras.wiring import Ref, Wiring, find, substitute, wire
from graphwright.ir import Origin, Scope, Value, op
from graphwright.ir.builder import credited_to, current
from graphwright.ir.marks import mark
from graphwright.ir.names import module_path
from graphwright.ir.types import FLOAT32, DType, dtype_named, is_float

_DIFFER_IN_TRAINING = ("Dropout", "GaussianNoise", "SpectralNormalization", "BatchNormalization")
_ATTENTION_STRIPS_MASKS = (3, 8)


class Importer:
    """Appends the nodes of one model to the graph that is being built."""

    def __init__(self, release: tuple[int, int], marked: Collection[str] = ()) -> None:
        """The results of the layers whose paths are in ``marked`` get marks, for a cut."""
        self._marked = dict.fromkeys(marked, 0)
        self._release, self._version = release, release[0]
        self._unmasked: set[Value] = set()
        self._calls: Counter[tuple[tuple[Scope, ...], str]] = Counter()

    def run(
        self, wiring: Wiring, inputs: Sequence[Masked], outputs: Sequence[Ref], training: Any = None
    ) -> list[list[Masked]]:
        """The tensors that each of ``outputs`` stands for."""
        results = {ref.step: [x] for (_, ref), x in zip(wiring.inputs, inputs)}
        if wiring.inputs[0][1].index is None:
            results[wiring.inputs[0][1].step] = list(inputs)
        elif len(inputs) != len(wiring.inputs):
            raise ModelError(f"it takes {len(wiring.inputs)} inputs, but gets {len(inputs)}")

        def tensors(ref: Ref) -> list[Masked]:
            found = results[ref.step] if ref.index is None else [results[ref.step][ref.index]]
            return [Masked(x.value) if x.value in self._unmasked else x for x in found]

        def resolve(item: Any) -> Any:
            if not isinstance(item, Ref):
                return item
            found = tensors(item)
            return found[0] if len(found) == 1 else list(found)

        order = wiring.needed(outputs)
        if any(self._strips_masks(x) for step in wiring.steps.values() for x in step.layer.walk()):
            # Which readers of a tensor still see its mask depends on the order, and on every step.
            wanted, order = set(order), wiring.by_depth()
            order = order[: max((i + 1 for i, key in enumerate(order) if key in wanted), default=0)]
        for key in order:
            step = wiring.steps[key]
            args, kwargs = substitute([step.args, step.kwargs], resolve)
            if training:
                kwargs = {"training": training} | kwargs
            with _blaming(step.layer):
                results[key] = self._enter(step.layer, key[0], args, kwargs)
        return [tensors(ref) for ref in outputs]

    def _strips_masks(self, layer: Layer) -> bool:
        """Whether a layer deletes the masks of its inputs, so that later readers find none."""
        return layer.kind == "MultiHeadAttention" and self._release >= _ATTENTION_STRIPS_MASKS

    def _enter(
        self, layer: Layer, name: str, args: list[Any], kwargs: dict[str, Any]
    ) -> list[Masked]:
        """Call a layer inside its scope, and mark its results if they are wanted."""
        path = module_path([*current().origin.scope, Scope(name.replace(".", "_"))])
        with credited_to(self._origin(layer, name)):
            results = self._call(layer, args, kwargs)
        if path not in self._marked:
            return results
        call = self._marked[path]
        self._marked[path] += 1
        marked = [Masked(mark(y.value, path, call, i), y.mask) for i, y in enumerate(results)]
        self._unmasked |= {m.value for m, y in zip(marked, results) if y.value in self._unmasked}
        return marked

    def _origin(self, layer: Layer, name: str) -> Origin:
        """That of one more call of ``layer``. A bare operation is no module, so it has no scope."""
        scope, name = current().origin.scope, name.replace(".", "_")
        if layer.kind.startswith(("ops.", "tf.")):
            return Origin(layer.path, scope)
        own = Scope(name, "" if layer.is_model else class_of(layer.spec), self._calls[scope, name])
        self._calls[scope, name] += 1
        return Origin(layer.path, (*scope, own))

    def _call(self, layer: Layer, args: list[Any], kwargs: dict[str, Any]) -> list[Masked]:
        if not layer.is_model:
            results = self._convert(layer, args, kwargs)
            self._unmasked -= {y.value for y in results if y.mask is not None}
            if self._strips_masks(layer):
                self._unmasked |= {x.value for x in find([args, kwargs], Masked)}
            return results
        inputs = find(args or kwargs.get("inputs"), Masked)
        masks = kwargs.get("mask")
        masks = [masks[key] for key in sorted(masks)] if isinstance(masks, dict) else masks
        for index, mask in enumerate(masks if isinstance(masks, list) else [masks]):
            if mask is not None:
                inputs[index] = Masked(inputs[index].value, mask.value)
                self._unmasked.discard(inputs[index].value)
        wiring = wire(layer, self._version)
        outputs = [ref for _, ref in wiring.outputs]
        is_default = layer.kind == "Pipeline" and self._release < PREDICT_OBEYS_TRAINING
        training = None if is_default else kwargs.get("training")
        return find(self.run(wiring, inputs, outputs, training), Masked)

    def _convert(self, layer: Layer, args: list[Any], kwargs: dict[str, Any]) -> list[Masked]:
        converter = find_converter(layer)
        if converter is None:
            raise UnsupportedError(f"graphwright does not have the layer {class_of(layer.spec)}")
        if kwargs.get("training") and _differs_in_training(layer):
            raise UnsupportedError("it is called with training=True, which is not supported")
        dtype, masks = _compute_dtype(layer), {}
        casts = converter.casts and not layer.kind.startswith(("ops.", "tf."))
        seen: dict[Value, Value | None] = {}

        def unwrap(item: Any) -> Any:
            if not isinstance(item, Masked):
                return item
            value = item.value
            if casts and is_float(value.dtype) and value.dtype != dtype:
                value = op.Cast(value, to=dtype)
            if seen.setdefault(value, item.mask) is not item.mask:
                value = op.Identity(value)
            if item.mask is not None:
                masks[value] = item.mask
            return value

        def sublayer(
            spec: Spec,
            name: str,
            inputs: Sequence[Masked],
            part: slice = slice(None),
            **kwargs: Any,
        ) -> list[Masked]:
            kind, path = kind_of(spec, self._version), f"{layer.path}.{name}"
            inner = Layer(spec, kind, path, layer.arrays[part], stored=layer.stored)
            inner = layer.children[0] if inner.is_model else inner
            given = substitute(kwargs, lambda x: Masked(x) if isinstance(x, Value) else x)
            if call.kwargs.get("training"):
                given.setdefault("training", True)
            return self._enter(inner, name, [inputs[0] if len(inputs) == 1 else [*inputs]], given)

        args, kwargs = substitute([args, kwargs], unwrap)
        inputs = find(args, Value) or find(list(kwargs.values()), Value)
        stored = layer.stored.setdefault(layer.path, {})
        call = Call(
            *(layer.kind, layer.path, layer.config, self._release, dtype, args, kwargs),
            *(inputs, layer.arrays, masks, sublayer, stored),
        )
        returned = converter.function(call)
        mask = call.masks[0] if converter.keeps_mask and inputs else None
        results = [returned] if isinstance(returned, Value | Masked) else returned
        return [y if isinstance(y, Masked) else Masked(y, mask) for y in results]


def _differs_in_training(layer: Layer) -> bool:
    if layer.kind == "BatchNormalization":
        return bool(layer.config.get("trainable", True))
    drops = layer.config.get("dropout") or layer.config.get("recurrent_dropout")
    return bool(drops) or any(word in layer.kind for word in _DIFFER_IN_TRAINING)


def _compute_dtype(layer: Layer) -> DType:
    """Mixed precision is a way to go faster, so such a layer computes as its weights are kept."""
    policy = policy_of(layer.config)
    if policy in ("float16", "bfloat16", "float64"):
        return dtype_named(policy)
    is_plain = policy.startswith("mixed_") or policy in np.sctypeDict or policy == "string"
    if not is_plain or (policy.startswith(("int8", "int4")) and layer.arrays):
        raise UnsupportedError(f"its dtype policy {policy} is not supported")
    return FLOAT32


@contextmanager
def _blaming(layer: Layer) -> Iterator[None]:
    label = f"{class_of(layer.spec)} {layer.name!r}"
    try:
        yield
    except GraphwrightError as error:
        raise type(error)(f"{label}: {error}") from error
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        cause = f"{error} is missing" if type(error) is KeyError else error
        raise ModelError(f"{label}: its settings and weights do not fit ({cause})") from error
