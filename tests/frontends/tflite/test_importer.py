import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import ModelError, UnsupportedError
from graphwright.ir import Role
from tests.support.tflite import Builder
from tests.support.tflite_models import (
    assert_stream_matches,
    assign,
    binary,
    branching,
    handle,
    normal,
    oracle_of,
    read,
    running_sum,
    start_with,
)

CALLS = [[np.float32([[1, -2, 3]]) * gain] for gain in (0.1, -0.2, 0.3, 0.1)]


def looping(*, with_variable=False):
    """Multiplies by ``x`` for ``n`` turns, and perhaps adds each product to a variable."""
    file = Builder()
    n, x = file.input("n", (), "int32"), file.input("x", (2,))
    condition, body = file.subgraph(), file.subgraph()
    ports = [("i", (), "int32"), ("n", (), "int32"), ("y", (2,)), ("x", (2,))]
    i, limit, *_ = (condition.input(*port) for port in ports)
    condition.returns([binary(condition, "LESS", i, limit, dtype="bool")])
    i, limit, y, factor = (body.input(*port) for port in ports)
    y = binary(body, "MUL", y, factor, (2,))
    body.returns([binary(body, "ADD", i, np.int32(1), dtype="int32"), limit, y, factor])
    if with_variable:
        start_with(file, total=np.zeros(2, np.float32))
        total = handle(body, "total")
        assign(body, total, binary(body, "ADD", read(body, total, (2,)), y, (2,)))
    results = file.add(
        "WHILE",
        [np.int32(0), n, np.ones(2, np.float32), x],
        "WhileOptions",
        outputs=[file.tensor(f"last_{name}", *rest) for name, *rest in ports],
        cond_subgraph_index=condition.index,
        body_subgraph_index=body.index,
    )
    file.returns([read(file, handle(file, "total"), (2,))] if with_variable else results[::2])
    return file


@pytest.mark.parametrize("with_variable", [False, True])
def test_while(tmp_path, with_variable):
    path = looping(with_variable=with_variable).save(tmp_path / "m.tflite")
    calls = ([np.array(n, np.int32), normal(n, 2)] for n in (3, 0, 1, 2))
    graph = assert_stream_matches(path, *calls)
    assert len(graph.state) == with_variable


def listing(update, first=0, limit=4, reads_list=False):
    """A loop over the rows of ``x`` that writes their running sums in a list, as Keras's do."""
    file = Builder()
    x = file.input("x", (4, 2))
    condition, body = file.subgraph(), file.subgraph()
    ports = [("i", (), "int32"), ("sums", (4, 2)), ("total", (2,)), ("x", (4, 2))]
    i, *_ = (condition.input(*port) for port in ports)
    condition.returns([binary(condition, "LESS", i, np.int32(limit), dtype="bool")])
    i, sums, total, rows = (body.input(*port) for port in ports)

    def add(kind, operands, shape, dtype="float32", table=None):
        return body.add(kind, operands, table, outputs=[body.tensor(None, shape, dtype)])

    def place(row, rest):
        parts = [add("RESHAPE", [row, np.int32([1])], (1,), "int32"), np.int32([rest])]
        return add("CONCATENATION", parts, (2,), "int32", "ConcatenationOptions")

    successor = binary(body, "ADD", i, np.int32(1), dtype="int32")
    total = binary(body, "ADD", total, add("GATHER", [rows, i], (2,), table="GatherOptions"), (2,))
    if reads_list:
        oldest = add("GATHER", [sums, np.int32(0)], (2,), table="GatherOptions")
        total = binary(body, "ADD", total, oldest, (2,))
    item = add("RESHAPE", [total, np.int32([1, 2])], (1, 2))
    if update == "CONCATENATION":
        head = add("SLICE", [sums, np.int32([0, 0]), place(i, -1)], (-1, 2))
        tail = add("SLICE", [sums, place(successor, 0), np.int32([-1, -1])], (-1, 2))
        sums = add(update, [head, item, tail], (4, 2), table="ConcatenationOptions")
    else:
        sums = add(update, [sums, item, place(i, 0)], (4, 2))
    body.returns([successor, sums, total, rows])
    results = file.add(
        "WHILE",
        [np.int32(first), np.ones((4, 2), np.float32), np.zeros(2, np.float32), x],
        "WhileOptions",
        outputs=[file.tensor(f"last_{name}", *rest) for name, *rest in ports],
        cond_subgraph_index=condition.index,
        body_subgraph_index=body.index,
    )
    file.returns(results[:3])
    return file


@pytest.mark.parametrize("update", ["CONCATENATION", "DYNAMIC_UPDATE_SLICE"])
def test_a_list_that_a_counted_loop_fills_is_stacked(tmp_path, update):
    graph = assert_stream_matches(listing(update).save(tmp_path / "m.tflite"), [normal(0, 4, 2)])
    assert not {"Concat", "Slice", "Less"} & {node.kind for node in graph.walk()}
    assert Role.PARAMETER not in [x.role for x in graph.constants]


@pytest.mark.parametrize("update", ["CONCATENATION", "DYNAMIC_UPDATE_SLICE"])
@pytest.mark.parametrize("form", [{"first": 1}, {"limit": 3}, {"limit": -1}, {"reads_list": True}])
def test_a_list_that_is_read_or_partly_filled(tmp_path, update, form):
    assert_stream_matches(listing(update, **form).save(tmp_path / "m.tflite"), [normal(0, 4, 2)])


def test_a_variable_that_is_written_is_state_and_another_is_a_weight(tmp_path):
    graph = assert_stream_matches(running_sum().save(tmp_path / "m.tflite"), *CALLS)
    ((output, name, first),) = graph.state
    assert (output, name) == ("next_total", "total")
    np.testing.assert_array_equal(first, normal(1, 1, 3))
    assert [x.role for x in graph.constants] == [Role.PARAMETER]


def test_a_variable_that_one_branch_writes(tmp_path):
    assert_stream_matches(branching().save(tmp_path / "m.tflite"), *CALLS)


def growing(declared):
    file = Builder()
    x = file.input("x", (1, 3))
    start_with(file, rows=np.ones((1, 3), np.float32))
    rows, joined = handle(file, "rows"), [file.tensor("y", (-1, 3))]
    operands = [read(file, rows, declared), x]
    assign(file, rows, file.add("CONCATENATION", operands, "ConcatenationOptions", outputs=joined))
    file.returns(joined)
    return file


def test_a_variable_grows_only_if_it_is_read_with_no_shape(tmp_path):
    assert_stream_matches(growing(()).save(tmp_path / "m.tflite"), *CALLS, reference=True)
    with pytest.raises(ModelError, match=r"'next_rows' is a float32\[2, 3\]"):
        gw.load(growing((-1, 3)).save(tmp_path / "m.tflite"))


def test_litert_is_handed_the_state(tmp_path):
    runner = oracle_of(running_sum().save(tmp_path / "m.tflite"))
    for seed in (3, 4):
        x, total = normal(seed, 2, 1, 3)
        y, new = runner.run([x, total])
        np.testing.assert_allclose(new, total + x * normal(2, 1, 3), rtol=1e-6)
        np.testing.assert_allclose(y, np.tanh(new), rtol=1e-5)


@pytest.mark.parametrize("make", [running_sum, branching])
def test_state_is_verified_over_a_stream(tmp_path, make):
    verdict = gw.convert(make().save(tmp_path / "m.tflite"), tmp_path / "m.onnx")
    assert str(verdict).startswith("verified") and "LiteRT" in str(verdict)


def test_a_cut_keeps_only_the_state_that_it_reads(tmp_path):
    path = running_sum().save(tmp_path / "m.tflite")
    assert gw.load(path, outputs=["scaled"]).output_names == ["scaled"]
    assert gw.load(path, outputs=["sum"]).output_names == ["sum", "next_total"]


def test_a_variable_with_no_first_value(tmp_path):
    file = Builder()
    file.input("x", (1,))
    path = file.save(tmp_path / "m.tflite", [read(file, handle(file, "lost"), (1,))])
    with pytest.raises(UnsupportedError, match="'lost' has no first value"):
        gw.load(path)


def calling(depth, calls):
    """Subgraphs that each call the next one ``calls`` times, and a last one that negates."""
    file = outer = Builder()
    for _ in range(depth):
        x, inner = outer.input("x", (2,)), outer.subgraph()
        for _ in range(calls):
            x = outer.add(
                "STABLEHLO_COMPOSITE",
                [x],
                "StableHLOCompositeOptions",
                outputs=[outer.tensor(shape=(2,))],
                name="test.negate",
                composite_attributes=[0],
                decomposition_subgraph_index=inner.index,
            )
        outer.returns([x])
        outer = inner
    outer.returns([outer.add("NEG", [outer.input("x", (2,))], outputs=[outer.tensor(shape=(2,))])])
    return file


def test_a_composite_is_its_decomposition(tmp_path):
    assert_stream_matches(calling(2, 3).save(tmp_path / "m.tflite"), [normal(0, 2)])


def test_calls_without_end_are_refused(tmp_path):
    with pytest.raises(ModelError, match="more than 200,000 operators"):
        gw.load(calling(12, 4).save(tmp_path / "m.tflite"))
    file = calling(1, 1)
    file.graph.operators[0].builtinOptions2.decompositionSubgraphIndex = 0
    with pytest.raises(ModelError, match="recursive"):
        gw.load(file.save(tmp_path / "m.tflite"))
