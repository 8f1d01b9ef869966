"""Changing a TFLite file so that LiteRT runs a part of it, or takes its state as ports.

LiteRT has no call that sets a variable or starts in the middle of a graph. The operators that are
kept stay as they are.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphwright.runtime.extras import require

_ALIGNMENT = 64


class Resource(NamedTuple):
    """A resource variable, and where there is a tensor of its type."""

    container: str
    name: str
    subgraph: int
    tensor: int


@dataclass(frozen=True)
class Edit:
    """The subgraph to run, and the indices of its operators, inputs and outputs.

    Each of ``state``, a variable tensor or a resource, adds an input and an output after those.
    """

    subgraph: int
    operators: Sequence[int]
    inputs: Sequence[int]
    outputs: Sequence[int]
    state: Sequence[int | Resource] = ()


def edited(content: bytes, edit: Edit) -> bytes:
    schema = require("ai_edge_litert.schema_py_generated", "tflite")
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    main = copy(model.subgraphs[edit.subgraph])
    main.tensors = list(main.tensors)
    main.operators = [copy(main.operators[index]) for index in edit.operators]
    main.inputs, main.outputs = list(edit.inputs), list(edit.outputs)
    editor = _Editor(schema, model, main)
    for index in edit.inputs:  # A weight may become an input.
        main.tensors[index] = copy(main.tensors[index])
        main.tensors[index].buffer = 0
    for operator in main.operators:  # A cut may start at one of several results.
        results = [] if operator.outputs is None else operator.outputs
        operator.outputs = [
            editor.twin(main.tensors[y]) if y in edit.inputs else y for y in results
        ]
    for variable in edit.state:
        given, taken = (variable, variable) if isinstance(variable, int) else editor.ports(variable)
        main.inputs.append(given)
        main.outputs.append(taken)
    # The metadata may order operators by their old places.
    model.subgraphs[0], model.signatureDefs, model.metadata = main, None, None
    return _packed(model, content)


class _Editor:
    def __init__(self, schema: Any, model: Any, main: Any) -> None:
        self._schema, self._model, self._main = schema, model, main

    def twin(self, tensor: Any) -> int:
        """A new tensor of the same type, with no data."""
        self._main.tensors.append(copy(tensor))
        self._main.tensors[-1].buffer = 0
        return len(self._main.tensors) - 1

    def ports(self, resource: Resource) -> tuple[int, int]:
        """Assign the variable from a new tensor after any CALL_ONCE, and read it at the end."""
        schema, operators = self._schema, self._main.operators
        like = self._model.subgraphs[resource.subgraph].tensors[resource.tensor]
        given, taken = self.twin(like), self.twin(like)
        handle = self.twin(schema.TensorT(shape=[], type=schema.TensorType.RESOURCE, name="handle"))
        naming = self._operator("VAR_HANDLE", [], [handle])
        naming.builtinOptionsType = schema.BuiltinOptions.VarHandleOptions
        naming.builtinOptions = schema.VarHandleOptionsT(resource.container, resource.name)
        once = schema.BuiltinOptions.CallOnceOptions
        at = max(
            (i + 1 for i, x in enumerate(operators) if x.builtinOptionsType == once), default=0
        )
        operators[at:at] = [naming, self._operator("ASSIGN_VARIABLE", [handle, given], [])]
        operators.append(self._operator("READ_VARIABLE", [handle], [taken]))
        return given, taken

    def _operator(self, kind: str, inputs: list[int], outputs: list[int]) -> Any:
        schema, codes = self._schema, self._model.operatorCodes
        number = getattr(schema.BuiltinOperator, kind)
        codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=127, builtinCode=number))
        return schema.OperatorT(opcodeIndex=len(codes) - 1, inputs=inputs, outputs=outputs)


def _packed(model: Any, content: bytes) -> bytes:
    """Where buffers lie outside the flatbuffer, the old file follows the new one."""

    def pack() -> bytes:
        builder = require("flatbuffers", "tflite").Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    packed = pack()
    outside = [buffer for buffer in model.buffers if buffer.offset > 1]
    if not outside:
        return packed
    shift = len(packed) + -len(packed) % _ALIGNMENT
    for buffer in outside:
        buffer.offset += shift
    return pack().ljust(shift, b"\0") + content
