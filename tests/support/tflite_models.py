"""Small TFLite files with subgraphs, state and sparse weights, and a comparison with LiteRT."""

import numpy as np
import pytest

import graphwright as gw
from graphwright import frontends
from graphwright.frontends.common.source import ReadOptions
from graphwright.ir import check
from graphwright.runtime.runner import RunOptions
from tests.support.tflite import Builder, run_litert, schema

flexbuffers = pytest.importorskip("flatbuffers.flexbuffers")


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_stream_matches(path, *calls, engine="numpy", reference=False, **options):
    """Our stream gives what LiteRT does. Returns the graph."""
    graph = gw.load(path, **options)
    check(graph)
    stream = gw.compile(graph, engine=engine).stream()
    names = [x.name for x in graph.inputs]
    expected = run_litert(path, *calls, reference=reference)
    for inputs, wanted in zip(calls, expected):
        for y, other in zip(stream.run(dict(zip(names, inputs))).values(), wanted, strict=True):
            np.testing.assert_allclose(y, other, rtol=1e-4, atol=1e-5, strict=True)
    return graph


def oracle_of(path, **options):
    return frontends.open(path, ReadOptions(**options)).runner(RunOptions())


def dense(file, x, weight, name=None):
    outputs = [file.tensor(name, (1, len(weight)))]
    return file.add("FULLY_CONNECTED", [x, weight, None], "FullyConnectedOptions", outputs=outputs)


def binary(file, kind, a, b, shape=(), dtype="float32", name=None):
    table = kind.title().replace("_", "") + "Options"
    return file.add(kind, [a, b], table, outputs=[file.tensor(name, shape, dtype)])


def handle(file, name):
    outputs = [file.tensor(dtype="RESOURCE")]
    return file.add("VAR_HANDLE", [], "VarHandleOptions", outputs=outputs, shared_name=name)


def read(file, variable, shape):
    return file.add("READ_VARIABLE", [variable], outputs=[file.tensor(shape=shape)])


def assign(file, variable, value):
    file.add("ASSIGN_VARIABLE", [variable, value], outputs=[])


def start_with(file, **values):
    start = file.subgraph()
    for name, value in values.items():
        assign(start, handle(start, name), value)
    file.add("CALL_ONCE", [], "CallOnceOptions", outputs=[], init_subgraph_index=start.index)


def running_sum():
    """``total`` is state, and ``gain`` a variable that is only read."""
    file = Builder()
    x = file.input("x", (1, 3))
    start_with(file, total=normal(1, 1, 3), gain=normal(2, 1, 3))
    total = handle(file, "total")
    scaled = binary(file, "MUL", x, read(file, handle(file, "gain"), (1, 3)), (1, 3), name="scaled")
    new = binary(file, "ADD", scaled, read(file, total, (1, 3)), (1, 3), name="sum")
    assign(file, total, new)
    file.returns([file.add("TANH", [new], outputs=[file.tensor("y", (1, 3))])])
    return file


def branching():
    """Adds ``x`` to a variable only if its sum is positive."""
    file = Builder()
    x = file.input("x", (1, 3))
    start_with(file, total=np.ones((1, 3), np.float32))
    sides = [file.subgraph(), file.subgraph()]
    for side in sides:
        given, total = side.input("given", (1, 3)), side.input("total", (), "RESOURCE")
        y = binary(side, "ADD", given, read(side, total, (1, 3)), (1, 3))
        if side is sides[0]:
            assign(side, total, y)
        side.returns([side.add("TANH", [y], outputs=[side.tensor(shape=(1, 3))])])
    amount = file.add("SUM", [x, np.int32([0, 1])], "ReducerOptions")
    positive = binary(file, "GREATER", amount, np.float32(0), dtype="bool")
    indices = {"then_subgraph_index": sides[0].index, "else_subgraph_index": sides[1].index}
    operands, outputs = [positive, x, handle(file, "total")], [file.tensor("y", (1, 3))]
    file.returns([file.add("IF", operands, "IfOptions", outputs=outputs, **indices)])
    return file


def sparse(file, array, block=None):
    """A matrix as compressed rows, perhaps of blocks that are ``block`` columns wide."""
    blocks = array.reshape(len(array), -1, block or 1)
    present = blocks.any(-1)
    rows = schema.DimensionMetadataT(denseSize=len(array))
    columns = schema.DimensionMetadataT(format=schema.DimensionType.SPARSE_CSR)
    columns.arraySegmentsType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments = schema.Int32VectorT([0, *np.cumsum(present.sum(1)).tolist()])
    columns.arrayIndicesType = schema.SparseIndexVector.Uint8Vector
    columns.arrayIndices = schema.Uint8VectorT(np.nonzero(present)[1].tolist())
    levels = [rows, columns, *([schema.DimensionMetadataT(denseSize=block)] if block else [])]
    index = file.tensor("weight", array.shape, array.dtype)
    tensor = file.graph.tensors[index]
    tensor.buffer = file.buffer(blocks[present].tobytes())
    tensor.sparsity = schema.SparsityParametersT(
        list(range(len(levels))), [1] if block else None, levels
    )
    return file.add("DENSIFY", [index], outputs=[file.tensor(None, array.shape, array.dtype)])


def sparse_layer(block=None, dtype=np.float16):
    file = Builder()
    kept = np.repeat(normal(1, 5, 4) > 0, 2, axis=1)
    weight = sparse(file, (normal(2, 5, 8) * kept).astype(dtype), block)
    if dtype == np.float16:
        weight = file.add("DEQUANTIZE", [weight], outputs=[file.tensor(shape=(5, 8))])
    operands, outputs = [file.input("x", (-1, 8)), weight, None], [file.tensor("y", (-1, 5))]
    file.returns([file.add("FULLY_CONNECTED", operands, "FullyConnectedOptions", outputs=outputs)])
    return file


def lstm_weights(seed, features, units, width, *, coupled=False, peepholes=False, diagonal=False):
    """The 17 operands of one direction. It projects if ``width`` is not ``units``."""
    recurrent = (units,) if diagonal else (units, width)
    shapes = [(units, features)] * 4 + [recurrent] * 4 + [(units,)] * 7 + [(width, units), (width,)]
    absent = [0, 4, 8, 11] * coupled + [8, 9, 10] * (not peepholes) + [15, 16] * (width == units)
    return [None if i in absent else normal([seed, i], *s) / 2 for i, s in enumerate(shapes)]


def lstm(*, width=4, norms=False, time_major=False, cell_clip=0.0, activation="TANH", **form):
    file = Builder()
    x = file.input("x", (5, 2, 3) if time_major else (2, 5, 3))
    states = [file.variable("h", (2, width)), file.variable("c", (2, 4))]
    scales = [normal(gate, 4) if norms else None for gate in range(4)]
    scales[0] = None if form.get("coupled") else scales[0]
    y = file.add(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [x, *lstm_weights(0, 3, 4, width, **form), *states, *scales],
        "UnidirectionalSequenceLSTMOptions",
        fused_activation_function=activation,
        cell_clip=cell_clip,
        proj_clip=0.7,
        time_major=time_major,
        diagonal_recurrent_tensors=form.get("diagonal", False),
    )
    file.returns([y])
    return file


def detector(boxes=24, classes=3, background=1, **settings):
    file = Builder()
    anchors = np.random.default_rng(0).uniform([0, 0, 0.3, 0.3], [1, 1, 0.8, 0.8], (boxes, 4))
    settings = {
        **{"max_detections": 6, "max_classes_per_detection": 1, "num_classes": classes},
        **{"nms_score_threshold": 0.5, "nms_iou_threshold": 0.3},
        **{"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0},
        **settings,
    }
    operands = [
        file.input("encodings", (1, boxes, 4)),
        file.input("scores", (1, boxes, classes + background)),
        anchors.astype(np.float32),
    ]
    outputs = [file.tensor(name) for name in ("boxes", "classes", "best", "count")]
    custom = bytes(flexbuffers.Dumps(settings))
    file.returns(file.add("TFLite_Detection_PostProcess", operands, outputs=outputs, custom=custom))
    return file


def with_buffers_outside(file):
    """The bytes of a file whose buffers follow its flatbuffer, as they do past 2 GB."""
    buffers = [(x, bytes(x.data)) for x in file.model.buffers if x.data is not None]
    start, tail = 1 << 12, b""
    for buffer, content in buffers:
        buffer.data, buffer.offset, buffer.size = None, start + len(tail), len(content)
        tail += content + bytes(-len(content) % 16)
    return file.content().ljust(start, b"\0") + tail
