"""``quantize`` makes a float graph small. The commands' ``--quantize`` is here too."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphwright import frontends
from graphwright.api.sources import SourceLike, read_options
from graphwright.emitters import Target, WriteOptions
from graphwright.errors import InputError, UnsupportedError
from graphwright.frontends.common.source import ReadOptions, Source
from graphwright.ir import Graph
from graphwright.quantization import STATIC, WEIGHT_BITS, Bar, no_bar, report, step
from graphwright.runtime.runner import Inputs
from graphwright.verification.quantized import QuantizedSource, joined, verify_reading
from graphwright.verification.verdict import Status, Verdict
from graphwright.verification.written import Written

_WEIGHT_SUFFIXES = (".bin", ".dat", ".safetensors")


def quantize(graph: SourceLike, mode: str, data: Inputs | None = None, **reading: Any) -> Graph:
    """A quantised copy of a graph, or of anything that ``load`` reads with ``reading``.

    ``mode`` is "int8", which calibrates on ``data``, or "int8-weights" or "int4-weights".
    """
    opened = frontends.open(graph, reading_for(mode, read_options(data=data, **reading)))
    for note in opened.notes:
        warnings.warn(note, stacklevel=2)
    return quantized_source(opened, mode, data).graph


def quantized_source(whole: Source, mode: str, data: Inputs | None, bar: Bar = no_bar) -> Source:
    """For callers that measure nothing, and so need ``data`` only to calibrate."""
    return Quantizing(whole, mode, data if mode == STATIC else None, bar).source


def reading_for(mode: str, options: ReadOptions) -> ReadOptions:
    """Check the request. A module is traced for any batch, if its example is calibration data."""
    step.check_request(mode, options.example)
    return replace(options, batched=options.batched or mode == STATIC)


def check_target(mode: str, target: Target, options: WriteOptions) -> None:
    if options.half:
        raise InputError("give --quantize or --half, not both: each is a way to store the weights")
    if target.widens_blocks and WEIGHT_BITS.get(mode) == 4:
        raise UnsupportedError(
            f"the {target.name} target cannot store 4-bit weights. Use int8-weights or int8"
        )


class Quantizing:
    """The quantisation of one source. The result is ``source``."""

    def __init__(self, whole: Source, mode: str, data: Inputs | None, bar: Bar = no_bar) -> None:
        self._whole, self._bar = whole, bar
        self._quantized = step.quantize(whole.graph, mode, whole.relevant(data), bar)
        self.source = QuantizedSource(whole, self._quantized.graph)

    @property
    def sample(self) -> Inputs | None:
        """One batch of the data, if there is any."""
        rows = self._quantized.rows
        return None if rows is None else rows.sample()

    def concluded(self, verdict: Verdict, written: Written, *, may_run: bool) -> Verdict:
        """The verdict on the files, with that on reading the source and with the report."""
        size = sum(file.stat().st_size for file in _weight_files(written))
        if not may_run:
            return replace(verdict, quantization=report.unmeasured(self._quantized, size))
        verdict = joined(verify_reading(self._whole, self.sample), verdict, written.label)
        if verdict.status == Status.MISMATCH:
            return verdict
        return replace(verdict, quantization=report.measured(self._quantized, size, self._bar))


def _weight_files(written: Written) -> Iterator[Path]:
    """A file and the external data that is named after it, or a folder's weights without code."""
    path = written.path
    if written.target.suffix is None:
        return (file for file in path.iterdir() if file.suffix in _WEIGHT_SUFFIXES)
    return (other for other in path.parent.iterdir() if other.name.startswith(path.name))
