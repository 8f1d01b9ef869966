"""What quantisation saved, and how far it moved the results."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from graphwright.errors import InputError
from graphwright.ir import Graph, TensorType
from graphwright.ir.passes.fix_noise import is_random
from graphwright.ir.types import Array, is_float
from graphwright.quantization import STATIC, Bar, no_bar
from graphwright.quantization.rows import HELD_OUT_ONE_IN
from graphwright.quantization.step import Quantized
from graphwright.runtime.batching.memory import format_size
from graphwright.runtime.engines import numpy as numpy_engine
from graphwright.runtime.runner import RunOptions
from graphwright.runtime.sampling import draw_inputs
from graphwright.text import count_of, one_line

_MOST_SHOWN = 3


@dataclass(frozen=True)
class QuantizationReport:
    """An error is the norm of a difference, as a share of the norm of the float model's values."""

    mode: str
    size: int
    """The bytes of the model file, or of a folder's weights."""
    float_size: int
    """The bytes of the float model's weights."""
    float_layers: Mapping[str, float] = field(default_factory=dict)
    errors: Mapping[str, float] = field(default_factory=dict)
    """By output. For one that holds no floats, the share of its items that differ."""
    agreement: Mapping[str, float] = field(default_factory=dict)
    """For each output of scores, the share of rows whose largest item stays the same."""
    basis: str = ""
    """The inputs on which the errors were measured, or why they were not."""
    held_out: int = 0
    """How many rows of those inputs are the user's own, and were not calibrated on."""
    worst_layers: Mapping[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        share = self.size / max(self.float_size, 1)
        lines = [
            f"size: {format_size(self.size)}, "
            f"{share:.2f} of the float model's {format_size(self.float_size)} of weights",
            f"error against the float model{', ' if self.errors else ' '}{self.basis}",
        ]
        worst = sorted(self.errors, key=lambda name: -self.errors[name])
        lines += [f"  {self._describe(name)}" for name in worst[:_MOST_SHOWN]]
        if rest := worst[_MOST_SHOWN:]:
            lines.append(f"  {len(rest)} more, each within {self.errors[rest[0]]:.2%}")
        measure = "that each adds alone" if self.mode == STATIC else "of their weights"
        if self.worst_layers:
            lines.append(f"worst layers, by the error {measure}:")
            lines += _listed(self.worst_layers)
        if self.float_layers:
            lines.append("left in float, with the error that each would add:")
            lines += _listed(self.float_layers)
        return "\n  ".join([f"quantised to {self.mode}", *map(one_line, lines)])

    def _describe(self, name: str) -> str:
        if math.isinf(self.errors[name]):
            return f"{name!r} has another shape, or NaN or infinity in other places"
        text = f"{name!r} {self.errors[name]:.2%}"
        if name in self.agreement:
            text += f", with the same largest item in {self.agreement[name]:.1%} of its rows"
        return text


def _listed(errors: Mapping[str, float]) -> list[str]:
    worst = sorted(errors, key=lambda name: -errors[name])
    lines = [f"  {name} {errors[name]:.2%}" for name in worst[:_MOST_SHOWN]]
    return lines + [f"  and {len(worst) - _MOST_SHOWN} more"] * (len(worst) > _MOST_SHOWN)


def unmeasured(quantized: Quantized, size: int) -> QuantizationReport:
    """The part of the report for which nothing has to run."""
    return QuantizationReport(
        quantized.mode,
        size,
        sum(x.data.nbytes for x in quantized.original.constants if x.data is not None),
        quantized.float_layers,
        basis="was not measured",
        worst_layers=_worst(quantized.layer_errors),
    )


def measured(quantized: Quantized, size: int, bar: Bar = no_bar) -> QuantizationReport:
    """Run both graphs on the rows that were held out, or else on the best that there is."""
    report, rows = unmeasured(quantized, size), quantized.rows
    if rows is None:
        try:
            report = _with_errors(report, quantized, [draw_inputs(quantized.original)])
        except InputError:
            return replace(report, basis="was not measured. Give real inputs with --data")
        return replace(report, basis="on drawn inputs, which tell little. Give --data:")
    batches = rows.batches(rows.measured, partial(bar, "Measuring the error"))
    report = replace(_with_errors(report, quantized, batches), held_out=len(rows.held_out))
    count = count_of(len(rows.measured), "row" if rows.is_split else "batch")
    if quantized.mode != STATIC:
        return replace(report, basis=f"on {count} of the data:")
    if report.held_out:
        basis = f"on {count} that calibration did not see (it saw {len(rows.calibration):,}):"
    else:
        hint = f". Holding any out takes {HELD_OUT_ONE_IN * rows.step} rows" * rows.is_split
        basis = f"on the {count} that calibration saw, so it will be larger on others{hint}:"
    return replace(report, basis=basis)


def _worst(errors: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(errors.items(), key=lambda pair: -pair[1])[:_MOST_SHOWN])


def _with_errors(
    report: QuantizationReport, quantized: Quantized, batches: Iterable[Mapping[str, Any]]
) -> QuantizationReport:
    graph = quantized.original
    options = RunOptions(fixed_noise=is_random(graph))
    runners = [numpy_engine.start(side, options) for side in (graph, quantized.graph)]
    gaps = {place: _Gap() for place in _compared_outputs(graph)}
    for batch in batches:
        wanted, got = (runner.run([batch[x.name] for x in graph.inputs]) for runner in runners)
        for place, gap in gaps.items():
            gap.add(got[place], wanted[place])
    named = {graph.output_names[place]: gap for place, gap in gaps.items()}
    return replace(
        report,
        errors={name: gap.error for name, gap in named.items()},
        agreement={name: gap.same_tops / gap.tops for name, gap in named.items() if gap.tops},
    )


def _compared_outputs(graph: Graph) -> Iterator[int]:
    """The tensors, without the state unless there is nothing else."""
    plain = graph.outputs[: len(graph.outputs) - len(graph.state)] or graph.outputs
    return (place for place, y in enumerate(plain) if isinstance(y.type, TensorType))


class _Gap:
    """Sums over the batches of one output."""

    def __init__(self) -> None:
        self._noise = self._signal = 0.0
        self._is_float = True
        self.tops = self.same_tops = 0

    def add(self, got: Array, wanted: Array) -> None:
        if got.shape != wanted.shape:
            self._noise = math.inf
        elif not is_float(wanted.dtype):
            self._is_float = False
            self._noise += int(np.count_nonzero(got != wanted))
            self._signal += wanted.size
        else:
            self._add_floats(got.astype(np.float64), wanted.astype(np.float64))

    def _add_floats(self, got: Array, wanted: Array) -> None:
        finite = np.isfinite(wanted)
        if (np.isfinite(got) != finite).any():
            self._noise = math.inf
            return
        self._noise += float(np.square(got[finite] - wanted[finite]).sum())
        self._signal += float(np.square(wanted[finite]).sum())
        if wanted.ndim in (2, 3) and wanted.shape[-1] > 1:
            same = got.argmax(-1) == wanted.argmax(-1)
            self.tops, self.same_tops = self.tops + same.size, self.same_tops + int(same.sum())

    @property
    def error(self) -> float:
        share = self._noise / self._signal if self._signal else math.inf if self._noise else 0.0
        return math.sqrt(share) if self._is_float else share
