"""Running a part of a file in LiteRT."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from graphwright.frontends.tflite.calls import walk
from graphwright.frontends.tflite.model import Model, Operator, Tensor
from graphwright.frontends.tflite.operators.detection_postprocess import DETECTION, used_rows
from graphwright.frontends.tflite.part import Part
from graphwright.frontends.tflite.variables import ACCESSES
from graphwright.runtime.extras import UnavailableError
from graphwright.runtime.frameworks import litert
from graphwright.runtime.frameworks.litert_edits import Edit, Resource
from graphwright.runtime.runner import Runner, RunOptions


def start(path: Path, model: Model, part: Part, options: RunOptions) -> Runner:
    """A runner with the part's ports, and after them an input and an output for each of its state.

    LiteRT itself keeps the variables that are not listed there. A quantised model gets the
    reference kernels.
    """
    operators = list(walk(model, part.operators))
    detections = [x for x in part.operators if x.kind == DETECTION and len(x.outputs) == 4]
    outputs = [*part.outputs.values(), *(x.outputs[3] for x in detections)]
    is_quantised = any(x and x.quantization for operator in operators for x in operator.inputs)
    # The reference kernel for a SUM of signed codes gives nonsense (LiteRT 2.3).
    has_sum = any(x.kind == "SUM" and y.quantization for x in operators for y in x.outputs)
    runner = litert.start(
        path,
        list(part.inputs),
        options,
        reference=is_quantised and not (options.benchmark or has_sum),
        # XNNPACK keeps copies of variables, which the added operators would not reach.
        delegated=options.benchmark or not (has_sum or any(x.kind in ACCESSES for x in operators)),
        edit=_edit(part, outputs),
    )
    if not detections:
        return runner

    def run(inputs: Sequence[Any]) -> list[Any]:
        results = runner.run(inputs)
        for operator in detections:
            _clear_unused_rows(operator, outputs, results)
        return results[: len(part.outputs)] + results[len(outputs) :]

    return runner.wrapped(run)


def _edit(part: Part, outputs: list[Tensor]) -> Edit | None:
    """None if the file can run as it is."""
    subgraph, inputs = part.subgraph, list(part.inputs.values())
    whole = subgraph.inputs, subgraph.outputs, subgraph.operators
    if not subgraph.index and not part.state and (inputs, outputs, part.operators) == whole:
        return None
    state: list[int | Resource] = []
    for variable in part.state:
        tensor = variable.tensor
        assert tensor is not None
        if variable.key is not None:
            state.append(Resource(*variable.key, variable.subgraph.index, tensor.index))
        elif variable.subgraph is subgraph:
            state.append(tensor.index)
        else:
            raise UnavailableError(f"{litert.NAME} cannot be given the state of a subgraph's layer")
    kept = [operator.index for operator in part.operators]
    return Edit(subgraph.index, kept, [x.index for x in inputs], [y.index for y in outputs], state)


def _clear_unused_rows(operator: Operator, outputs: Sequence[Tensor], results: list[Any]) -> None:
    """LiteRT leaves whatever was in memory in the rows for which there is no detection."""
    used = used_rows(operator, int(results[outputs.index(operator.outputs[3])].item()))
    for tensor, result in zip(outputs, results):
        if tensor in operator.outputs[:3]:
            result[:, ~used] = 0
