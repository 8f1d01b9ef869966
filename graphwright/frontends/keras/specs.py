"""The JSON in which Keras describes a model, and the tree of layers that it stands for."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.keras.registry import CONVERTERS, Spec
from graphwright.frontends.keras.signatures import has_built_in_settings
from graphwright.ir import Value
from graphwright.ir.types import Array

MAX_NESTING = 16
"""How deeply models may nest."""
MAX_CALLS = 1_000_000
"""The most calls of layers in a model, with those of the models that it calls."""

CHAINS = ("Sequential", "Pipeline")
"""The models whose layers run one after another."""

_MODELS = (*CHAINS, "Functional", "Model")
_PACKAGES = ("keras", "tf_keras", "tensorflow")


@dataclass(eq=False)
class Layer:
    """A layer or a model. A shared layer is one object, which several models have as a child."""

    spec: Spec
    kind: str
    path: str
    arrays: list[Array] = field(default_factory=list)
    children: list[Layer] = field(default_factory=list)
    stored: dict[str, dict[str, Value]] = field(default_factory=dict)
    """The constants made so far, by the path of the layer or sublayer that has them."""

    @property
    def config(self) -> dict[str, Any]:
        return self.spec["config"]

    @property
    def name(self) -> str:
        return name_of(self.spec)

    @property
    def is_model(self) -> bool:
        return self.kind in _MODELS

    def walk(self) -> Iterator[Layer]:
        yield self
        for child in self.children:
            yield from child.walk()


def parse(text: str | bytes) -> Spec:
    return json.loads(text, object_hook=_decode)


def _decode(item: dict[str, Any]) -> Any:
    """The Python object behind one of the wrappers that Keras writes for what JSON lacks."""
    config: Any = item.get("config")
    match item.get("class_name"):
        case "__tuple__" | "TensorShape":
            return item["items"] if "items" in item else config["value"]
        case "__numpy__" | "__tensor__":
            return np.array(config["value"], config["dtype"])
        case "__slice__":
            return slice(config["start"], config["stop"], config["step"])
        case "__ellipsis__":
            return ...
        case "Sequential" if isinstance(config, list):
            return item | {"config": {"layers": config}}
    return item


def name_of(spec: Spec) -> str:
    return str(spec.get("name") or spec["config"].get("name") or class_of(spec).lower())


def class_of(spec: Spec) -> str:
    """The class's name, without the package that it was registered in."""
    return spec["class_name"].rpartition(">")[2]


def kind_of(spec: Spec, version: int) -> str:
    """The key of a layer's converter. A user's class never has one, whatever it is called."""
    name, module, config = class_of(spec), spec.get("module", "keras"), spec["config"]
    if ">" in spec["class_name"] or str(module).partition(".")[0] not in _PACKAGES:
        return f"custom.{name}"
    if name in ("TFOpLambda", "SlicingOpLambda"):
        return f"tf.{config['function']}"
    if "module" in spec:
        is_operation = "ops" in module.split(".")
    else:
        is_layer = "trainable" in config or name in (*_MODELS, "InputLayer")
        is_layer |= name in CONVERTERS and f"ops.{name}" not in CONVERTERS
        is_operation = version == 3 and "inbound_nodes" in spec and not is_layer
        # Keras 3 adds ``autocast`` where it has made up the config of a class that defines none.
        is_ours = has_built_in_settings(name, config) and "autocast" not in config
        if not is_operation and not is_ours:
            return f"custom.{name}"
    return f"ops.{name}" if is_operation else name


def members(layer: Layer) -> list[Spec]:
    """The layers of a model, or the model that a wrapper holds."""
    if layer.is_model:
        return layer.config["layers"]
    wrapped: Any = layer.config.get("layer")
    is_model = isinstance(wrapped, dict) and class_of(wrapped) in _MODELS
    return [wrapped] if is_model and "layers" in wrapped["config"] else []


def build_tree(spec: Spec, version: int) -> Layer:
    """The layers of a model, with no weights yet."""
    shared: dict[Any, Layer] = {}
    calls: dict[Layer, int] = {}

    def build(spec: Spec, path: str, depth: int) -> Layer:
        if depth > MAX_NESTING:
            raise ModelError(f"models are nested more than {MAX_NESTING} deep")
        identity = spec.get("shared_object_id", object())
        if identity not in shared:
            shared[identity] = layer = Layer(spec, kind_of(spec, version), path)
            total = 1
            for member in members(layer):
                name = name_of(member).replace(".", "_") if layer.is_model else "layer"
                layer.children.append(build(member, f"{path}.{name}" if path else name, depth + 1))
                total += calls[layer.children[-1]] * max(len(member.get("inbound_nodes") or ()), 1)
            if total > MAX_CALLS:
                raise ModelError(f"the model {layer.name!r} calls more than {MAX_CALLS:,} layers")
            calls[layer] = total
        elif shared[identity] not in calls:
            raise ModelError(f"the model {shared[identity].name!r} contains itself")
        return shared[identity]

    return build(spec, "", 0)


def policy_of(config: dict[str, Any]) -> str:
    """The name of a layer's dtype policy, such as "float32" or "mixed_float16"."""
    policy = config.get("dtype") or "float32"
    if isinstance(policy, str):
        return policy
    return policy["config"].get("name") or policy["config"].get("mode") or policy["class_name"]
