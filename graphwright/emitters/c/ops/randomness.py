"""Random draws, from a generator that lives in the model."""

from __future__ import annotations

import numpy as np

from graphwright.emitters.c.ops.rules import define_shape
from graphwright.emitters.c.scalars import literal
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.writer import Writer
from graphwright.ir.graph import Node
from graphwright.ir.ops.randomness import seed_bits
from graphwright.ir.types import FLOAT64


@spelling("RandomUniform", "RandomNormal")
def emit_draw(c: Writer, node: Node) -> None:
    c.include("random.c")
    (shape,), attrs = node.inputs, node.attrs
    seed = "gw_random_fresh($)" if attrs["seed"] is None else f"{seed_bits(attrs['seed'])}u"
    generator = c.state("gw_generator", f"gw_random_seed($, {seed})", "(void)($)")
    if node.kind == "RandomNormal":
        draw, numbers = "gw_random_normal(&draws)", (attrs["scale"], attrs["mean"])
    else:
        draw = f"gw_random_uniform(&draws, {np.finfo(attrs['dtype']).nmant + 1})"
        numbers = attrs["high"] - attrs["low"], attrs["low"]
    scale, offset = (literal(number, FLOAT64) for number in numbers)
    if shape.dims is None:
        define_shape(c, node.output.shape, c.integers(shape))
    y = c.allocate(node.output)
    c.line(f"uint64_t draws = gw_random_split({generator});")
    with c.block(f"for (int64_t i = 0; i < {c.dim(y.count)}; i++)"):
        c.line(f"{c.pointer(y)}[i] = ({y.ctype})({draw} * {scale} + {offset});")
