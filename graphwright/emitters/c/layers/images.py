"""Calls of the convolution and pooling kernels."""

from __future__ import annotations

from graphwright.emitters.c.layers import geometry
from graphwright.emitters.c.layers.arguments import is_float32, output_and_epilogue, struct
from graphwright.emitters.c.layers.compressed import is_compressed, with_floats
from graphwright.emitters.c.spelling import spelling
from graphwright.emitters.c.text import bare
from graphwright.emitters.c.writer import Writer
from graphwright.ir import dims
from graphwright.ir.graph import Node


@spelling("c.Conv", "c.ConvTranspose", supports=is_float32)
def convolution(c: Writer, node: Node) -> None:
    """Stored weights are packed when the model is created, and computed ones on each run."""
    name = "conv" if node.kind == "c.Conv" else "conv_transpose"
    c.include(f"{name}.c")
    image, weight = node.inputs[:2]
    stored = weight.known is not None or is_compressed(weight)
    weights = "floats" if is_compressed(weight) else bare(c.dense(weight))
    arguments = [geometry.filter_address(c, node), weights]
    if node.kind == "c.Conv":
        arguments.append("true" if stored else "false")
    pack = f"gw_{name}_pack($, {', '.join(arguments)})"
    if is_compressed(weight):
        pack = with_floats(c, weight, pack)

    x, extent = c.dense(image), f"&(gw_extent){geometry.extent(c, node)}"
    y, epilogue = output_and_epilogue(c, node)
    if stored:
        packed = c.state(f"gw_{name}_weights", pack, f"gw_{name}_free($)")
        c.call(f"gw_{name}", "pool", packed, extent, x, y, epilogue)
        return
    c.line(f"gw_{name}_weights packed;")
    with c.block(f"if ({pack.replace('$', '&packed')})"):
        c.call(f"gw_{name}", "pool", "&packed", extent, x, y, epilogue)
    with c.block("else"):
        c.line("pool->out_of_memory = true;")
    c.call(f"gw_{name}_free", "&packed")


@spelling("c.MaxPool", "c.AveragePool", supports=is_float32)
def pooling(c: Writer, node: Node) -> None:
    c.include("pooling.c")
    counts_pads = node.attrs["window"].get("count_include_pad")
    arguments = struct(
        "gw_pooling_args",
        x=c.dense(node.inputs[0]),
        y=c.output(node.output),
        channels=c.dim(node.output.shape[-1]),
        window=geometry.window(c, node),
        extent=geometry.extent(c, node),
        count_include_pad="true" if counts_pads else None,
        pad_end=geometry.end_pads(c, node) if counts_pads else None,
    )
    function = "gw_max_pool" if node.kind == "c.MaxPool" else "gw_average_pool"
    c.call(function, "pool", f"&{arguments}")


@spelling("c.GlobalAveragePool", supports=is_float32)
def global_average(c: Writer, node: Node) -> None:
    c.include("pooling.c")
    x, start, end = node.inputs[0], node.attrs["start"], node.attrs["end"]
    sizes = map(dims.product, (x.shape[:start], x.shape[start:end], x.shape[end:]))
    c.call("gw_global_average_pool", "pool", c.dense(x), c.output(node.output), *sizes)
