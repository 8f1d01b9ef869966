"""``verify`` compares any two models."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from graphwright.api.sources import Shapes, SourceLike, read_options
from graphwright.errors import InputError, MismatchError
from graphwright.runtime.cross import CrossToolchain
from graphwright.runtime.runner import Inputs
from graphwright.verification.comparison import Limits
from graphwright.verification.opening import open_sides
from graphwright.verification.pairs import verify_pair
from graphwright.verification.verdict import Status, Verdict


def verify(
    a: SourceLike,
    b: SourceLike,
    *,
    data: Inputs | None = None,
    rtol: float | None = None,
    atol: float | None = None,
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
    compiler: str | None = None,
    emulator: str | None = None,
    progress: Callable[[str], object] = lambda step: None,
) -> Verdict:
    """Run two sources or emitted folders on ``data``, or on drawn inputs, and compare them.

    It returns only if they agree. A mismatch raises ``MismatchError``, and a comparison that
    proves nothing another ``GraphwrightError``. ``rtol`` and ``atol`` replace the usual tolerance
    with that of ``numpy.allclose(b, a)``. A folder of C is built by the command ``compiler``,
    and run under the command ``emulator``, if they are given.
    """
    limits = Limits.given(rtol, atol)
    options = read_options(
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
    options = replace(options, cross=CrossToolchain.given(compiler, emulator))
    progress("Reading the models")
    reference, candidate, notes = open_sides(a, b, options)
    progress("Verifying")
    verdict = verify_pair(reference, candidate, data, limits)
    verdict = verdict.of_traced(reference.source.tracing).of_traced(candidate.source.tracing)
    verdict = verdict.noting(*notes)
    if verdict.status == Status.MISMATCH:
        raise MismatchError(str(verdict))
    if verdict.status == Status.NOT_VERIFIED:
        raise InputError(str(verdict))
    return verdict
