"""``emit`` writes a graph; ``convert`` reads a source, writes it and proves the result."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from graphwright.api.sources import Shapes, SourceLike, files_of, open_source
from graphwright.api.targets import Target, choose_target
from graphwright.errors import InputError, MismatchError
from graphwright.ir import Graph
from graphwright.outputs.staging import Destination, staged
from graphwright.runtime.frameworks import Inputs
from graphwright.runtime.inputs import Signature
from graphwright.verification import Status, Verdict, Written, verify_written


def emit(
    graph: Graph,
    dest: str | os.PathLike[str],
    to: str | None = None,
    *,
    force: bool = False,
    opset: int | None = None,
    flat: bool = False,
    half: bool = False,
) -> None:
    """Write ``graph`` atomically, without running the result.

    ``to`` defaults from ``dest``: "onnx" for ``.onnx``, "ir" for ``.gw``, else "pytorch". Files
    that were edited, or that graphwright did not write, are replaced only with ``force``.
    ``opset``, ``flat`` and ``half`` are for the targets that have them.
    """
    if not isinstance(graph, Graph):
        raise InputError(f"emit takes a graph from graphwright.load, not a {type(graph).__name__}")
    path, target, write = _plan(dest, to, opset=opset, flat=flat, half=half)
    with staged(Destination(path, target.suffix is None, force, files_of(graph))) as stage:
        write(graph, stage.path)
        stage.finish()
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
    verify: bool = True,
    force: bool = False,
    opset: int | None = None,
    flat: bool = False,
    half: bool = False,
    progress: Callable[[str], object] = lambda step: None,
) -> Verdict:
    """``load`` and ``emit``, with a run of both sides on ``data`` or on drawn inputs between.

    A mismatch raises ``MismatchError`` and leaves ``dest`` as it was. ``progress`` is told of
    each step as it starts.
    """
    path, target, write = _plan(dest, to, opset=opset, flat=flat, half=half)
    progress("Reading the model")
    opened = open_source(
        source,
        shapes=shapes,
        inputs=inputs,
        outputs=outputs,
        weights=weights,
        tracer=tracer,
        data=data,
    )
    graph, data = opened.graph, opened.relevant(data)
    if data is not None:
        data = dict(zip((value.name for value in graph.inputs), Signature(graph).by_name(data)))
    with staged(Destination(path, target.suffix is None, force, files_of(graph))) as stage:
        progress(f"Writing {path}")
        write(graph, stage.path)
        stage.finish()
        verdict = Verdict(Status.NOT_VERIFIED, "verification was turned off")
        if verify:
            progress("Verifying")
            written = Written(str(path), stage.path, target, write, half)
            verdict = verify_written(opened, written, data)
        if verdict.status == Status.MISMATCH:
            raise MismatchError(f"{verdict}\n{path} was left as it was.")
        stage.commit()
    return replace(verdict, details=(*verdict.details, *opened.notes))


def _plan(
    dest: str | os.PathLike[str], to: str | None, **options: Any
) -> tuple[Path, Target, Callable[[Graph, Path], None]]:
    if not os.fspath(dest):
        raise InputError("the name of the output is empty. For the current folder, write .")
    path = Path(os.path.expanduser(dest))
    given = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    target = choose_target(path, to, given)
    return path, target, partial(target.write, **given)
