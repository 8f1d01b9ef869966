"""Running a graph on TensorFlow, in a worker process.

A graph can read and write files, so the caller must have screened it. TensorFlow's own reader
takes the variables from the checkpoint, and none of the model's ops is run to load them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from graphwright.runtime.extras import NoKernelError, RejectedError, UnavailableError
from graphwright.runtime.frameworks.isolation import Isolated
from graphwright.runtime.runner import RunOptions

NAME = "TensorFlow"

Call = Callable[[Sequence[Any], Sequence[Any]], list[Any]]
"""Takes the inputs and the state, which stays as it is if empty. Gives outputs, then state."""


@dataclass(frozen=True)
class Program:
    graph: bytes
    inputs: Sequence[str]
    outputs: Sequence[str]
    effects: Sequence[str]
    """The nodes that each call runs besides."""
    checkpoint: str
    variables: Mapping[str, tuple[str, str]]
    """For each node, its key in the checkpoint and the slice of that which it holds, if any."""
    state: Sequence[str]


def start(program: Program, options: RunOptions) -> Call:
    if find_spec("tensorflow") is None:
        raise UnavailableError("TensorFlow is not installed (pip install tensorflow)")
    return Isolated(NAME, _load, program, options, size=len(program.graph))


def _load(program: Program, options: RunOptions) -> Call:
    try:
        tf = import_module("tensorflow.compat.v1")
    except Exception as error:
        raise UnavailableError(f"TensorFlow is installed, but does not import: {error}") from None
    threads = options.threads or 0
    config = tf.ConfigProto(device_count={"GPU": 0}, intra_op_parallelism_threads=threads)
    config.graph_options.rewrite_options.disable_meta_optimizer = not options.optimised
    try:
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.GraphDef.FromString(program.graph), name="")
            variables = {name: _Variable(tf, graph, name) for name in program.variables}
        session = tf.Session(graph=graph, config=config)
        if variables:
            reader = tf.train.NewCheckpointReader(program.checkpoint)
            stored = (reader.get_tensor(k)[_slice(part)] for k, part in program.variables.values())
            _assign(session, list(variables.values()), list(stored))
    except Exception as error:
        raise RejectedError(f"TensorFlow cannot load it: {_message(error)}") from None
    state = [variables[name] for name in program.state]
    outputs = [name if ":" in name else f"{name}:0" for name in program.outputs]

    def call(inputs: Sequence[Any], given: Sequence[Any]) -> list[Any]:
        feeds = {f"{name}:0": x for name, x in zip(program.inputs, inputs)}
        try:
            if given:
                _assign(session, state, given)
            results = session.run([outputs, list(program.effects)], feeds)[0]
            results += session.run([variable.read for variable in state]) if state else []
        except (tf.errors.UnimplementedError, tf.errors.NotFoundError) as error:
            raise NoKernelError(f"TensorFlow cannot run it: {_message(error)}") from None
        except tf.errors.OpError as error:
            raise RuntimeError(_message(error)) from None
        return list(map(_as_array, results))

    return call


class _Variable:
    """The nodes that are added to set and to read one variable."""

    def __init__(self, tf: Any, graph: Any, name: str) -> None:
        node = graph.get_operation_by_name(name)
        handle, dtype, ops = node.outputs[0], node.get_attr("dtype"), tf.raw_ops
        self.value = tf.placeholder(dtype)
        if node.type == "VarHandleOp":
            self.write = ops.AssignVariableOp(resource=handle, value=self.value)
            self.read = ops.ReadVariableOp(resource=handle, dtype=dtype)
        else:
            self.write = ops.Assign(ref=handle, value=self.value, validate_shape=False).op
            self.read = tf.identity(handle)


def _assign(session: Any, variables: Sequence[_Variable], values: Sequence[Any]) -> None:
    feeds = {variable.value: np.array(x) for variable, x in zip(variables, values)}
    session.run([variable.write for variable in variables], feeds)


def _slice(part: str) -> tuple[slice, ...]:
    """``8 4 0,2:-`` is the first two rows of a tensor of the shape (8, 4)."""
    extents = [x.partition(",") for x in part.rpartition(" ")[2].split(":")] if part else []
    return tuple(slice(int(a), int(a) + int(n)) if n else slice(None) for a, _, n in extents)


def _as_array(result: Any) -> Any:
    array = np.array(result, object if isinstance(result, bytes) else None)
    if array.dtype != object:
        return array
    texts = [item.decode(errors="replace") for item in array.flat]
    return np.array(texts, object).reshape(array.shape)


def _message(error: Exception) -> str:
    """TensorFlow's own sentence, without the stack of Python frames that made the node."""
    text = str(getattr(error, "message", error)).partition("Original stack trace")[0]
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    own = [
        x for x in lines if not x.startswith(("[[", "File ", "Detected at", "Node:", "Graph ex"))
    ]
    return (own or lines or [""])[-1]
