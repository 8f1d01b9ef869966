"""The three files of freestanding C, and the figures that its header and the report give."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from graphwright.emitters import Lowered, WriteOptions
from graphwright.emitters.c.freestanding import lowering
from graphwright.emitters.c.freestanding.program import Program, generate
from graphwright.emitters.c.freestanding.spelling import SPELLINGS
from graphwright.emitters.c.freestanding.writer import count, sizes
from graphwright.emitters.c.layers.select import RULES
from graphwright.emitters.c.naming import Naming
from graphwright.emitters.c.scalars import C_TYPES, comment, literal, string
from graphwright.emitters.c.views import View
from graphwright.emitters.names import Namespace, identifier
from graphwright.emitters.templates import render
from graphwright.errors import UnsupportedError
from graphwright.ir.graph import Graph
from graphwright.ir.types import HALVES, Array

_MOST_CONSTANT_BYTES = 128 << 20
_MOST_ARENA_BYTES = 1 << 30
"""The kernels index with int."""
_FRAME_BYTES, _MODULE_FRAME_BYTES = 1024, 128
"""Allow for the frames of the run, a kernel and libm, and for each level of modules."""
_KERNEL_BYTES_PER_TOKEN, _OWN_BYTES_PER_TOKEN = 1.0, 0.55
"""About what gcc -O2 makes, for a Cortex-M4, of the kernels and of the model's own code."""
_ITEMS_PER_LINE = {"f": 6, "i": 16, "u": 16, "b": 32}


@dataclass(frozen=True)
class FreestandingFolder(Lowered):
    naming: Naming
    context: dict[str, Any]


def spells(kind: str) -> bool:
    return kind in SPELLINGS or kind in RULES


def lower(graph: Graph, options: WriteOptions) -> FreestandingFolder:
    naming = Naming.of(options.name)
    program = generate(lowering.lower(graph), naming, half=options.half)
    c, context = program.writer, _context(program, naming)
    if c.constant_bytes > _MOST_CONSTANT_BYTES or program.arena_bytes > _MOST_ARENA_BYTES:
        raise UnsupportedError(
            f"freestanding C holds at most {_MOST_CONSTANT_BYTES >> 20} MiB of weights and "
            f"{_MOST_ARENA_BYTES >> 20} MiB of activations, and this model has "
            f"{c.constant_bytes >> 20} and {program.arena_bytes >> 20}. Leave out --freestanding"
        )
    figures = context["figures"]
    state = f" and {figures['state']:,} of state" * bool(graph.state)
    remark = (
        f"flash: {figures['weights']:,} bytes of weights and about {figures['code']:,} of code; "
        f"RAM: {figures['arena']:,} bytes of arena{state}; stack: at most {figures['stack']:,}"
    )
    return FreestandingFolder(naming, context, remark=remark, notes=(remark,))


def write(lowered: FreestandingFolder, folder: Path) -> None:
    for ending in (".h", ".c", "_main.c"):
        text = render(f"c/freestanding/model{ending}.j2", array=_array, **lowered.context)
        (folder / f"{lowered.naming.stem}{ending}").write_text(text, encoding="utf-8")


def _context(program: Program, naming: Naming) -> dict[str, Any]:
    c, graph = program.writer, program.graph
    kept = len(graph.state)
    inputs = _ports(program, "input", [x.name for x in graph.inputs], program.inputs)
    outputs = _ports(program, "output", graph.output_names, program.outputs)
    state: list[dict[str, Any]] = [
        {"input": old, "output": new, "first": _first(program, pair.first, old["view"])}
        for pair, old, new in zip(graph.state, inputs[-kept:], outputs[-kept:])
    ]
    own = "\n".join([*program.functions, *program.body])
    used = set(re.findall(r"\w+", own + " ".join(c.descriptors) + str([x["first"] for x in state])))
    used |= {view.base for view in program.inputs + program.outputs}
    c.weights = {name: array for name, array in c.weights.items() if name in used}
    library = c.library.source(own)
    code = _tokens(library) * _KERNEL_BYTES_PER_TOKEN + _tokens(own) * _OWN_BYTES_PER_TOKEN
    return {
        "stem": naming.stem,
        "name": naming.prefix,
        "NAME": naming.upper,
        "inputs": inputs,
        "outputs": outputs,
        "plain_inputs": inputs[: len(inputs) - kept],
        "plain_outputs": outputs[: len(outputs) - kept],
        "state": state,
        "library": library,
        "weights": c.weights,
        "descriptors": c.descriptors,
        "buffers": [buffer for buffer in program.buffers if buffer.name in used],
        "dtypes": list(dict.fromkeys(buffer.dtype for buffer in program.buffers)),
        "ctypes": C_TYPES,
        "functions": program.functions,
        "body": program.body,
        "figures": {
            "weights": c.constant_bytes,
            "code": int(round(code + c.descriptor_bytes + 100, -2)),
            "arena": program.arena_bytes,
            "state": sum(pair["input"]["bytes"] for pair in state),
            "stack": _FRAME_BYTES + _MODULE_FRAME_BYTES * c.call_depth + c.kernel_stack,
        },
    }


def _tokens(code: str) -> int:
    return len(re.findall(r"\w+|[^\w\s]", re.sub(r"(?s)/\*.*?\*/", "", code)))


def _ports(
    program: Program, side: str, names: list[str], views: list[View]
) -> list[dict[str, Any]]:
    """Each port as pieces of C. A prefix keeps the model's names from meaning anything else."""
    ports, taken = [], Namespace()
    for index, (name, view) in enumerate(zip(names, views)):
        word, shape = taken.claim(identifier(name, side)), sizes(view.shape)
        typed = f"{view.dtype.name}[{', '.join(map(str, shape))}]"
        ports.append(
            {
                "view": view,
                "word": word,
                "variable": f"{side.removesuffix('put')}_{word}",
                "text": string(name),
                "summary": comment(f"  {index}  {name[:80]}: {typed}"),
                "ctype": view.ctype,
                "count": count(shape),
                "bytes": count(shape) * view.dtype.itemsize,
                "place": f"{view.base} + {view.offset}" if view.offset else view.base,
                "code": view.dtype.str[1:],
                "shape": "".join(f"{size}," for size in shape),
            }
        )
    return ports


def _first(program: Program, first: Array | None, view: View) -> str | None:
    """The constant that a state starts from, unless that is zeros."""
    if first is None or not any(first.tobytes()):
        return None
    return program.writer.weight(np.broadcast_to(first, sizes(view.shape)), "first_state")


def _array(array: Array) -> str:
    """The items of an initialiser, a few to a line."""
    flat = array.reshape(-1) if array.size else np.zeros(1, array.dtype)
    if flat.dtype.kind in "iu" and flat.dtype.itemsize < 8:
        items = list(map(str, flat.tolist()))
    elif flat.dtype not in HALVES and flat.dtype.kind == "f" and np.isfinite(flat).all():
        suffix = "f" * (flat.dtype.itemsize == 4)
        items = [str(item) + suffix for item in flat]
    else:
        items = [literal(item, flat.dtype) for item in flat]
    width = _ITEMS_PER_LINE.get(flat.dtype.kind, 8)  # bfloat16 is of none of these kinds.
    rows = (", ".join(items[start : start + width]) for start in range(0, len(items), width))
    return textwrap.indent(",\n".join(rows), "    ")
