"""Modules that do something else at some sizes: the graph is right there, or refuses."""

from pathlib import Path

import numpy as np
import pytest
import torch

import graphwright as gw
from graphwright import frontends
from graphwright.frontends.common.source import ReadOptions
from graphwright.runtime.runner import RunOptions
from tests.support.routes import NUMPY_SOURCE, ROUTES, import_file, prepare
from tests.support.torch_models import Subject, random_inputs

FILE = Path(__file__).with_name("subjects.py")
SUBJECTS = import_file(FILE)
tracers = pytest.mark.parametrize("tracer", ["torch", "own"])
readers = pytest.mark.parametrize("tracer", ["torch", "own", "pt2"])


def noise(rows):
    return random_inputs((rows, 3, 4))[0]


def read(name, tracer, folder, rows=3):
    """A module in real torch, and its graph with a free first axis."""
    torch.manual_seed(0)
    module = getattr(SUBJECTS, name)().eval()
    if tracer == "pt2":
        shapes = ({0: torch.export.Dim.AUTO},)
        program = torch.export.export(module, (noise(rows),), dynamic_shapes=shapes)
        torch.export.save(program, folder / "net.pt2")
        return module, gw.load(folder / "net.pt2")
    torch.save(module.state_dict(), folder / "w.pt")
    options = {"shapes": {"x": "rows,3,4"}, "data": {"x": noise(rows).numpy()}, "tracer": tracer}
    return module, gw.load(f"{FILE}:{name}", weights=folder / "w.pt", **options)


def assert_right(run, module, rows):
    with torch.no_grad():
        expected = module(noise(rows)).numpy()
    np.testing.assert_allclose(run(noise(rows).numpy()), expected, 1e-5, 1e-6, strict=True)


def on_route(graph, route, folder):
    run = prepare(graph, route, folder)
    return lambda x: np.asarray(run({"x": x})[0])


@readers
@pytest.mark.parametrize("name", ["Classifier", "Score", "NamedSqueeze", "WriteToAnyCopy"])
def test_a_batch_of_one_is_right(name, tracer, tmp_path):
    module, graph = read(name, tracer, tmp_path)
    for rows in (1, 2, 5):
        assert_right(gw.compile(graph, "numpy"), module, rows)


@pytest.mark.parametrize("name", ["Classifier", "NamedSqueeze"])
@pytest.mark.parametrize("route", [*ROUTES, NUMPY_SOURCE])
def test_targets_drop_a_squeezed_batch(name, route, tmp_path):
    module, graph = read(name, "own", tmp_path)
    run = on_route(graph, route, tmp_path)
    assert_right(run, module, 3)
    assert_right(run, module, 1)


@pytest.mark.parametrize("name", ["Classifier", "NamedSqueeze"])
def test_c_refuses_the_batch_that_would_lose_an_axis(name, tmp_path):
    source, out = f"{FILE}:{name}", tmp_path / "out"
    gw.convert(source, out, "c", shapes={"x": "rows,3,4"}, verify=False)
    run = frontends.open(out, ReadOptions()).runner(RunOptions()).run
    assert_right(lambda x: run([x])[0], read(name, "torch", tmp_path)[0], 3)
    with pytest.raises(gw.GraphwrightError, match="squeeze needs rows != 1"):
        run([noise(1).numpy()])


@pytest.mark.parametrize("target", ["pytorch", "numpy", "onnx-python"])
def test_a_final_squeeze_is_read_back(target, tmp_path):
    module, graph = read("Classifier", "own", tmp_path)
    gw.emit(graph, tmp_path / "out", target)
    for rows in (1, 3):
        assert_right(gw.compile(tmp_path / "out", "numpy"), module, rows)


@tracers
@pytest.mark.parametrize(
    "name",
    [
        "SqueezeThenSoftmax",
        "SqueezeThenRank",
        "SqueezeThenView",
        "SqueezeThenBroadcast",
        "WriteAfterContiguous",
        "WriteAfterReshape",
    ],
)
def test_a_batch_of_one_is_refused_where_the_trace_does_not_hold(name, tracer, tmp_path):
    module, graph = read(name, tracer, tmp_path)
    model = gw.compile(graph, "numpy")
    assert_right(model, module, 2)
    with pytest.raises(gw.GraphwrightError, match="needs rows != 1"):
        model(noise(1).numpy())


@readers
def test_chunk_refuses_the_sizes_that_give_fewer_parts(tracer, tmp_path):
    module, graph = read("Chunks", tracer, tmp_path, rows=8)
    model = gw.compile(graph, "numpy")
    for rows in (8, 9, 11):
        assert_right(model, module, rows)
    for rows in (1, 2, 4):
        with pytest.raises(gw.GraphwrightError):
            model(noise(rows).numpy())


@pytest.mark.parametrize(
    "test",
    [
        lambda n: n > 1,
        lambda n: n >= 2,
        lambda n: n == 0,
        lambda n: 0 < n,  # noqa: SIM300
        lambda n: n,
        lambda n: n * 3 != 3,
        lambda n: max(n, 2) == n,
        lambda n: n in (1, 4),
    ],
)
def test_both_sides_of_a_branch_on_a_size_are_kept(test):
    class Net(torch.nn.Module):
        def forward(self, x):
            return x + 1 if test(x.shape[0]) else x - 1

    model = gw.compile(gw.trace(Net(), noise(3), dynamic={"x": {0: "rows"}}), "numpy")
    for rows in range(6):
        assert_right(model, Net(), rows)


@pytest.mark.parametrize("route", ["numpy", "native", "pytorch", NUMPY_SOURCE])
def test_a_check_keeps_its_whole_message(route, tmp_path):
    module, graph = read("Limited", "own", tmp_path)
    run = on_route(graph, route, tmp_path)
    assert_right(run, module, 4)
    with pytest.raises(Exception, match="rows: at most") as caught:
        run(noise(5).numpy())
    assert SUBJECTS.LONG_MESSAGE.strip() in str(caught.value)


@pytest.mark.parametrize("target", ["pytorch", "numpy", "ir"])
def test_a_check_is_read_back_whole(target, tmp_path):
    dest = tmp_path / ("out.gw" if target == "ir" else "out")
    gw.emit(read("Limited", "own", tmp_path)[1], dest, target)
    messages = [node.attrs["message"] for node in gw.load(dest).nodes if node.kind == "Check"]
    assert messages == [SUBJECTS.LONG_MESSAGE]


def test_checks_are_written_in_csharp(tmp_path):
    gw.emit(read("Limited", "own", tmp_path)[1], tmp_path / "out", "torchsharp")
    code = (tmp_path / "out" / "Model.cs").read_text()
    assert "if (!x.shape[1..].SequenceEqual(new long[] { 3, 4 }))" in code
    assert "> 4)" in code
    assert r'"rows: at most 4 of \"them\" fit, 100% {} \\ \u00e9; and' in code


@tracers
@pytest.mark.parametrize("target", ["pytorch", "numpy"])
def test_emitted_source_refuses_other_sizes_than_the_fixed_ones(target, tracer, tmp_path):
    gw.convert(f"{FILE}:Limited", tmp_path / "out", target, shapes={"x": "2,n,4"}, tracer=tracer)
    model = import_file(tmp_path / "out" / "model.py").load()
    given = (lambda x: x) if target == "pytorch" else (lambda x: x.numpy())
    np.testing.assert_array_equal(model(given(noise(2))), noise(2) + 1)
    with pytest.raises(ValueError, match=r"traced with the shape \[2, n, 4\]"):
        model(given(noise(5)))


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("name", ["Encoder", "UncheckedEncoder"])
def test_an_encoder_treats_padding_as_torch_does_without_gradients(name, tmp_path):
    paddings = [[[1, 1, 1], [1, 0, 0]], [[1, 0, 1], [1, 1, 0]], [[1, 1, 1, 1]], [[1, 1], [0, 0]]]
    if name == "UncheckedEncoder":
        paddings.pop()
    inputs = [random_inputs((*np.shape(ids), 4), ids) for ids in paddings]
    subject = Subject(FILE, name, "bn. bn", *inputs)
    subject.assert_runs_eagerly()
    for tracer in ("source", "export"):
        subject.assert_converts(tracer, ["numpy"], tmp_path)


def test_a_size_that_a_trace_fixed_cannot_be_changed_later(tmp_path):
    gw.emit(gw.trace(SUBJECTS.Limited(), noise(2)), tmp_path / "m.onnx")
    with pytest.raises(gw.GraphwrightError, match="traced with it fixed at 2"):
        gw.load(tmp_path / "m.onnx", shapes={"x": "5,3,4"})
