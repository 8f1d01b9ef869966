"""``emit`` writes a graph; ``convert`` reads a source, writes it and proves the result."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from graphwright import frontends
from graphwright.api.quantizing import Quantizing, check_target, reading_for
from graphwright.api.sources import Shapes, SourceLike, read_options
from graphwright.api.strings import advising_on_strings
from graphwright.api.targets import choose_target
from graphwright.emitters import Target, WriteOptions
from graphwright.errors import InputError, MismatchError
from graphwright.frontends.common.channels_last import ChannelsLastSource
from graphwright.frontends.common.source import Source
from graphwright.ir import Graph
from graphwright.ir.labels import label_notes
from graphwright.ir.passes.channels_last import with_channels_last
from graphwright.ir.ports import Ports
from graphwright.outputs.attachments import attach
from graphwright.outputs.staging import Destination, Stage, holding_parts, staged
from graphwright.quantization import STATIC, Bar, no_bar
from graphwright.runtime.cross import CrossToolchain
from graphwright.runtime.inputs import Signature
from graphwright.runtime.runner import Inputs
from graphwright.verification.verdict import Status, Verdict, of_parts
from graphwright.verification.written import Written, verify_written


def emit(
    graph: Graph,
    dest: str | os.PathLike[str],
    to: str | None = None,
    *,
    force: bool = False,
    opset: int | None = None,
    flat: bool = False,
    half: bool = False,
    name: str | None = None,
    freestanding: bool = False,
    channels_last: bool = False,
) -> None:
    """Write ``graph`` atomically, without running the result.

    ``to`` defaults from ``dest``: "onnx" for ``.onnx``, "ir" for ``.gw``, "tflite" for
    ``.tflite``, else "pytorch". Files that were edited, or that graphwright did not write, are
    replaced only with ``force``. ``opset``, ``flat``, ``half``, ``name`` and ``freestanding`` are
    for the targets that have them. ``channels_last`` makes image ports NHWC.
    """
    if not isinstance(graph, Graph):
        raise InputError(f"emit takes a graph from graphwright.load, not a {type(graph).__name__}")
    options = WriteOptions(opset, flat, half, name, freestanding)
    path, target = _plan(dest, to, options)
    graph = with_channels_last(graph).graph if channels_last else graph
    with staged(Destination(path, target.suffix is None, force, graph.files)) as stage:
        _write(graph, target, options, stage)
        stage.commit()


def convert(
    source: SourceLike,
    dest: str | os.PathLike[str],
    to: str | None = None,
    *,
    data: Inputs | None = None,
    shapes: Shapes | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    weights: str | os.PathLike[str] | None = None,
    tracer: str | None = None,
    fix: Mapping[str, Any] | None = None,
    state: Mapping[str, str] | None = None,
    task: str | None = None,
    dtype: str | None = None,
    signature: str | None = None,
    verify: bool = True,
    force: bool = False,
    opset: int | None = None,
    flat: bool = False,
    half: bool = False,
    name: str | None = None,
    freestanding: bool = False,
    channels_last: bool = False,
    quantize: str | None = None,
    compiler: str | None = None,
    emulator: str | None = None,
    progress: Callable[[str], object] = lambda step: None,
    bar: Bar = no_bar,
) -> Verdict:
    """``load`` and ``emit``, with a run of both sides on ``data`` or on drawn inputs between.

    A mismatch raises ``MismatchError`` and leaves ``dest`` as it was. ``progress`` is told of
    each step as it starts. An encoder-decoder is written as two models inside ``dest``, and
    ``data`` is then the encoder's. ``quantize`` is a mode of ``graphwright.quantize``, whose long
    stages report to ``bar``. The files are then proved against the quantised graph. C is built for
    the proof by the command ``compiler``, and run under ``emulator``, if they are given.
    """
    options = WriteOptions(opset, flat, half, name, freestanding)
    path, target = _plan(dest, to, options)
    cross = _cross_toolchain(compiler, emulator, target, verify)
    progress("Reading the model")
    reading = read_options(
        shapes,
        inputs,
        outputs,
        weights,
        tracer,
        data,
        fix=fix,
        state=state,
        task=task,
        dtype=dtype,
        signature=signature,
    )
    if quantize is not None:
        check_target(quantize, target, options)
        reading = reading_for(quantize, reading)
    parts = frontends.open_parts(source, reading)
    if quantize == STATIC and len(parts) > 1:
        raise InputError(
            f"{STATIC} calibrates one graph, and this model is {' and '.join(parts)}. "
            "Convert it first and quantise each on its own data, or use int8-weights"
        )
    verdicts: dict[str, Verdict] = {}
    with ExitStack() as stack:
        if "" not in parts:
            stack.enter_context(holding_parts(path))
        stages = []
        for part, opened in parts.items():
            place = path / f"{part}{target.suffix or ''}" if part else path
            destination = Destination(place, target.suffix is None, force, opened.graph.files)
            stages.append(stage := stack.enter_context(staged(destination)))
            own, quantizing = None if verdicts else data, None
            if quantize is not None:
                progress("Quantising")
                quantizing = Quantizing(opened, quantize, own, bar)
                opened, own = quantizing.source, quantizing.sample
            given = _by_name(opened, own)
            if channels_last:
                opened = ChannelsLastSource(opened)
                given = given and opened.transposed(given)
            progress(f"Writing {place}")
            notes = _write(opened.graph, target, options, stage)
            verdict = Verdict(Status.NOT_VERIFIED, "verification was turned off")
            written = Written(str(place), stage.path, target, options, quantize is not None, cross)
            if verify:
                progress("Verifying")
                verdict = verify_written(opened, written, given)
            if quantizing is not None and verdict.status != Status.MISMATCH:
                verdict = quantizing.concluded(verdict, written, may_run=verify)
            if verdict.status == Status.MISMATCH:
                raise MismatchError(f"{verdict}\n{path} was left as it was.")
            verdicts[part] = verdict.of_traced(opened.tracing).noting(*opened.notes, *notes)
        for stage in stages:
            stage.commit()
    verdict = verdicts.get("") or of_parts(verdicts)
    if not opened.attachments:
        return verdict
    folder, owner = (path, ".") if path.is_dir() else (path.parent, path.name)
    return verdict.noting(*attach(opened.attachments, folder, owner, force))


def _by_name(source: Source, data: Inputs | None) -> Inputs | None:
    graph, data = source.graph, source.relevant(data)
    if data is None:
        return None
    return dict(zip((value.name for value in graph.inputs), Signature(graph).by_name(data)))


def _plan(
    dest: str | os.PathLike[str], to: str | None, options: WriteOptions
) -> tuple[Path, Target]:
    if not os.fspath(dest):
        raise InputError("the name of the output is empty. For the current folder, write .")
    path = Path(os.path.expanduser(dest))
    return path, choose_target(path, to, options)


def _cross_toolchain(
    compiler: str | None, emulator: str | None, target: Target, verify: bool
) -> CrossToolchain | None:
    cross = CrossToolchain.given(compiler, emulator)
    if cross is None:
        return None
    if "cross" not in frontends.FORMATS[target.opens_as].takes:
        raise InputError(f"--compiler is for a folder of C, not for the {target.name} target")
    if not verify:
        raise InputError("--compiler is used only to verify, so it cannot go with --no-verify")
    cross.check()
    return cross


def _write(graph: Graph, target: Target, options: WriteOptions, stage: Stage) -> Sequence[str]:
    """Write the files, and return what the target has to say about them."""
    with advising_on_strings(graph):
        lowered, ports = target.emit(graph, stage.path, options), Ports.of(graph)
    inputs, outputs = ([port.record() for port in side] for side in (ports.inputs, ports.outputs))
    stage.finish({"target": target.name, "inputs": inputs, "outputs": outputs, **lowered.manifest})
    return [*lowered.notes, *label_notes(graph)]
