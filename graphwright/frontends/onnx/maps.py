"""The maps of ai.onnx.ml. The IR has none, so ZipMap's list of maps stays a matrix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto

from graphwright.ir.labels import Label
from graphwright.ir.types import FLOAT32

DOMAIN = "ai.onnx.ml"


def zipped_outputs(model: ModelProto) -> dict[str, list[Label]]:
    """The labels of each output that a ZipMap makes, in the order of its columns."""
    zipped: dict[str, list[Label]] = {}
    for node in model.graph.node:
        if (node.domain, node.op_type) == (DOMAIN, "ZipMap"):
            texts = [text.decode(errors="replace") for a in node.attribute for text in a.strings]
            labels: list[Label] = [*texts] or [n for a in node.attribute for n in a.ints]
            zipped |= dict.fromkeys(node.output, labels)
        elif node.op_type == "Identity" and node.input and node.input[0] in zipped:
            zipped |= dict.fromkeys(node.output, zipped[node.input[0]])
    return {info.name: zipped[info.name] for info in model.graph.output if info.name in zipped}


def as_matrices(results: Sequence[Any], labels: Sequence[Sequence[Label] | None]) -> list[Any]:
    """ONNX Runtime's results, with a matrix for each list of maps that has ``labels``."""

    def matrix(rows: Sequence[Mapping[Label, float]], keys: Sequence[Label]) -> Any:
        return np.array([[row[key] for key in keys] for row in rows], FLOAT32).reshape(
            -1, len(keys)
        )

    return [matrix(y, keys) if keys else y for y, keys in zip(results, labels, strict=True)]
