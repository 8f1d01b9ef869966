"""Random draws."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.tflite.writer import Writer, spelling
from graphwright.ir import Node
from graphwright.ir.ops.randomness import seed_bits


@spelling("RandomUniform", "RandomNormal")
def draw(w: Writer, node: Node) -> None:
    """Seeds of zero ask for a random one."""
    attrs, y = node.attrs, node.output
    if node.kind == "RandomUniform":
        name, scale, shift = "RANDOM_UNIFORM", attrs["high"] - attrs["low"], attrs["low"]
    else:
        name, scale, shift = "RANDOM_STANDARD_NORMAL", attrs["scale"], attrs["mean"]
    seeds = (0, 0) if attrs["seed"] is None else (seed_bits(attrs["seed"]) >> 1, 1)
    x = w.add(
        name, [w.ints(node.inputs[0])], w.blank(y.dtype, y.shape), Seed=seeds[0], Seed2=seeds[1]
    )
    w.add("ADD", [w.same("MUL", x, np.float32(scale)), np.float32(shift)], y)
