"""The C target: a program, its weights and a ``main``, as a folder that stands alone."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from graphwright.emitters import Lowered, WriteOptions, c
from graphwright.emitters.c.folder import weights
from graphwright.emitters.c.folder.first_state import first_state
from graphwright.emitters.c.freestanding import folder as freestanding
from graphwright.emitters.c.naming import Naming
from graphwright.emitters.c.program import Program, generate
from graphwright.emitters.c.scalars import C_TYPES, MAX_RANK, comment, is_native, string
from graphwright.emitters.state import describe_state
from graphwright.emitters.templates import render
from graphwright.errors import UnsupportedError
from graphwright.ir import dims
from graphwright.ir.graph import Graph, Value
from graphwright.ir.passes.keep_axes import keep_axes
from graphwright.ir.passes.legalize import describe

_NPY_DTYPES = {dtype.name: (dtype.str[1:], dtype.itemsize) for dtype in C_TYPES}


@dataclass(frozen=True)
class CFolder(Lowered):
    program: Program
    half: bool
    naming: Naming


def spells(kind: str, options: WriteOptions) -> bool:
    return freestanding.spells(kind) if options.freestanding else c.spells(kind)


def lower(graph: Graph, options: WriteOptions) -> CFolder | freestanding.FreestandingFolder:
    if options.freestanding:
        return freestanding.lower(graph, options)
    return lower_hosted(graph, options)


def lower_hosted(graph: Graph, options: WriteOptions) -> CFolder:
    """The program for ``graph``, or an error that names whatever C cannot do alone."""
    naming, graph = Naming.of(options.name), graph.copy()
    keep_axes(graph)
    program = generate(graph, include=["scalar.c"] if options.half else [])
    if program.hosted:
        raise UnsupportedError(
            f"C cannot express these operators\n{describe(dict.fromkeys(program.hosted, ''))}\n"
            "Cut them off with --input or --output. The native engine runs them on NumPy."
        )
    ports = [("input", value.name, value) for value in program.graph.inputs]
    ports += [("output", *port) for port in zip(graph.output_names, program.graph.outputs)]
    for kind, name, value in ports:
        if not is_native(value):
            raise UnsupportedError(
                f"the {kind} {name!r} is {value.type}, and C exchanges only tensors of bools and "
                f"ordinary numbers, with a known number of axes up to {MAX_RANK}"
            )
    return CFolder(program, options.half, naming)


def write(lowered: CFolder | freestanding.FreestandingFolder, folder: Path) -> None:
    if isinstance(lowered, freestanding.FreestandingFolder):
        freestanding.write(lowered, folder)
        return
    program, half, naming = lowered.program, lowered.half, lowered.naming
    firsts, first_values = first_state(program)
    stored = weights.lay_out(program, first_values, half=half)
    file = folder / f"{naming.stem}.bin"
    fingerprint = weights.write(stored, program.source, file)
    inputs, outputs, names = program.graph.inputs, program.graph.outputs, program.graph.output_names
    context = {
        "name": naming.prefix,
        "NAME": naming.upper,
        "source": program.source,
        "inputs": [_port(index, value.name, value, naming) for index, value in enumerate(inputs)],
        "outputs": [_port(i, *port, naming) for i, port in enumerate(zip(names, outputs))],
        "state": describe_state(program.graph),
        "state_count": len(program.graph.state),
        "firsts": firsts,
        "dtypes": _NPY_DTYPES,
        "max_rank": MAX_RANK,
        "magic": weights.MAGIC,
        "version": weights.VERSION,
        "fingerprint": fingerprint,
        "weights": stored,
        "network_weights": len(program.weights),
        "file_bytes": file.stat().st_size,
        "steps": program.packing_steps(),
        "half": half,
    }
    for name in ("model.h", "model.c", "model_main.c", "CMakeLists.txt"):
        text = render(f"c/folder/{name}.j2", **context)
        (folder / name.replace("model", naming.stem)).write_text(text, encoding="utf-8")


def _port(index: int, name: str, value: Value, naming: Naming) -> dict[str, object]:
    """An input or an output, as pieces of C."""
    sizes = ", ".join(map(_size, value.shape))
    summary = comment(f"  {index}  {name[:80]}: {value.dtype.name}[{sizes}]")
    return {
        "name": string(name),
        "dtype": f"{naming.upper}_{value.dtype.name.upper()}",
        "itemsize": value.dtype.itemsize,
        "rank": value.rank,
        "summary": summary,
    }


def _size(size: dims.Dim) -> str:
    if any(map(dims.is_fresh, dims.symbols(size))):
        return "any"
    return " x ".join(factor.strip() for factor in str(size).split("*"))
