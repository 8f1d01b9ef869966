"""Tree ensembles, read from ai.onnx.ml and written to each target. ONNX Runtime is the oracle."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphwright as gw
from graphwright.emitters.c.folder import weights
from graphwright.ir.ops.trees import Trees
from graphwright.outputs.seals import seal
from tests.support import routes
from tests.support.ensembles import GRID, by_places, classifier, model_of, regressor, rows
from tests.support.files import assert_passes_ruff, emit, run_written
from tests.support.models import assert_matches, run_onnxruntime

TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")
AGGREGATES = ("SUM", "AVERAGE", "MIN", "MAX")
OF_TWO = (lambda *_: [0], lambda *_: [1], lambda *_: [0, 1], lambda _, r: [0] * (r.random() < 0.3))
OF_THREE = (
    lambda *_: range(3),
    lambda t, _: [t % 3],
    lambda t, _: [t % 2],
    lambda _, r: [r.integers(3)],
)


def with_base(*values):
    return {"base_values": list(values)} if values else {}


def every_kernel():
    return model_of(
        regressor(0, trees=11, depth=8, base_values=[0.5]),
        regressor(1, 3, aggregate_function="MIN"),
        regressor(2, 3, OF_THREE[1], aggregate_function="MAX"),
        classifier(3, [4, 9, 2], OF_THREE[1], post_transform="SOFTMAX"),
    )


def test_classifiers_have_onnx_runtimes_special_cases():
    cases = itertools.product(OF_TWO, (-1, 0), ((), (0.1,), (0.1, -0.2)), TRANSFORMS[:3])
    ensembles = [
        classifier(seed, [3, 7], pick, low, post_transform=transform, **with_base(*base))
        for seed, (pick, low, base, transform) in enumerate(cases)
    ]
    ensembles.append(classifier(0, ["no", "yes"], lambda _, r: [int(r.random() < 0.2)]))
    for seed, (pick, base) in enumerate(itertools.product(OF_THREE, ((), (0.1, -0.2, 0.3)))):
        options = with_base(*base) | {"post_transform": TRANSFORMS[seed % 4]}
        ensembles.append(classifier(seed, ["a", "b", "c"], pick, **options))
    routes.assert_route_matches(model_of(*ensembles), "numpy", {"x": rows()})


def test_regressors_aggregate_and_transform():
    cases = enumerate(itertools.product(OF_THREE, AGGREGATES))
    ensembles = [
        regressor(
            n,
            3,
            pick,
            aggregate_function=how,
            post_transform=TRANSFORMS[n % 3],
            base_values=[1.0, 2.0, 3.0],
        )
        for n, (pick, how) in cases
    ]
    ensembles += [regressor(0, post_transform=name) for name in TRANSFORMS]
    routes.assert_route_matches(model_of(*ensembles), "numpy", {"x": rows()})


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_other_inputs(dtype):
    kind, attrs = classifier(0, [0, 1, 2], OF_THREE[0])
    if dtype is np.float64:
        thresholds = np.array(attrs.pop("nodes_values")) + 1e-12
        attrs["nodes_values_as_tensor"] = numpy_helper.from_array(thresholds)
    routes.assert_route_matches(
        model_of((kind, attrs), dtype=dtype), "numpy", {"x": rows(dtype=dtype)}
    )


@pytest.mark.parametrize("route", ["numpy", "native", "onnx", "pytorch", routes.NUMPY_SOURCE])
def test_every_mode_on_each_route(route):
    routes.assert_route_matches(every_kernel(), route, *({"x": rows(n)} for n in (1, 1037)))


@pytest.mark.parametrize("route", ["numpy", "native", "onnx"])
def test_opset_5_with_sets_of_members(route):
    ensembles = [by_places(n, np.float64, aggregate_function=n, post_transform=n) for n in range(4)]
    model = model_of(*ensembles, dtype=np.float64)
    routes.assert_route_matches(model, route, {"x": rows(dtype=np.float64)})


def test_freestanding_c(tmp_path):
    model, inputs = every_kernel(), {"x": rows()}
    graph = gw.load(model, shapes={"x": inputs["x"].shape})
    emit("c", graph, tmp_path, freestanding=True)
    assert_matches(run_written("c", tmp_path, graph, inputs), run_onnxruntime(model, inputs))


def test_onnx_holds_an_ensemble_again_and_half_changes_nothing(tmp_path):
    scale = helper.make_node("Mul", ["x", "scale"], ["scaled"])
    constants = {"scale": np.float32([1.0001, 0.3, 0.7, 1.1])}
    ensemble = regressor(0, depth=7, grid=GRID + 1e-4)
    model, inputs = model_of(ensemble, before=[scale], constants=constants), {"x": rows()}
    gw.emit(gw.load(model), tmp_path / "half.onnx", half=True)
    written = onnx.load(tmp_path / "half.onnx")
    assert [node.op_type for node in written.graph.node] == ["Mul", "TreeEnsembleRegressor"]
    assert_matches(run_onnxruntime(written, inputs), run_onnxruntime(model, inputs), 1e-6)


def test_pytorch_source_is_tidy_and_exports(tmp_path):
    torch = pytest.importorskip("torch")
    model = model_of(regressor(0, 2, depth=2, trees=2))
    emit("pytorch", gw.load(model), tmp_path)
    assert_passes_ruff(tmp_path)
    module, x = routes.import_file(tmp_path / "model.py").load(), torch.from_numpy(rows())
    exported = torch.export.export(module, (x[:3],), dynamic_shapes=[{0: torch.export.Dim("rows")}])
    assert_matches([exported.module()(x).numpy()], run_onnxruntime(model, {"x": rows()}))


def test_no_fused_multiply_add_moves_a_row_across_a_threshold():
    """The exact product is above the rounded one, which the Add brings to the threshold, 0."""
    x = np.full((32, 4), 1 + 2**-12, np.float32)
    before = [
        helper.make_node("Mul", ["x", "a"], ["m"]),
        helper.make_node("Add", ["m", "b"], ["s"]),
    ]
    ensemble = regressor(0, modes=["BRANCH_LEQ"], grid=[0.0])
    model = model_of(ensemble, before=before, constants={"a": x[0], "b": -(x[0] * x[0])})
    routes.assert_route_matches(model, "native", {"x": x})


def test_string_labels_need_no_callback():
    model = model_of(classifier(0, ["a", "b", "c"], OF_THREE[0]))
    compiled = gw.compile(gw.load(model), "native")
    assert not compiled.fallbacks
    assert_matches(compiled(rows()), run_onnxruntime(model, {"x": rows()}))


def test_depth_is_not_limited_by_recursion(tmp_path):
    depth = 1500
    splits, leaves = list(range(depth)), list(range(depth, 2 * depth + 1))
    attrs = {
        "nodes_treeids": [0] * (2 * depth + 1),
        "nodes_nodeids": splits + leaves,
        "nodes_modes": ["BRANCH_LEQ"] * depth + ["LEAF"] * (depth + 1),
        "nodes_featureids": [0] * (2 * depth + 1),
        "nodes_values": [float(n) for n in splits + leaves],
        "nodes_truenodeids": leaves[:-1] + [0] * (depth + 1),
        "nodes_falsenodeids": [*splits[1:], leaves[-1]] + [0] * (depth + 1),
        "target_treeids": [0] * (depth + 1),
        "target_ids": [0] * (depth + 1),
        "target_nodeids": leaves,
        "target_weights": [float(n) for n in range(depth + 1)],
    }
    model = model_of(("TreeEnsembleRegressor", attrs | {"n_targets": 1}))
    gw.emit(gw.load(model), tmp_path / "deep.onnx")
    x = np.repeat(np.float32([[0], [700], [9999]]), 4, axis=1)
    assert gw.compile(tmp_path / "deep.onnx", "numpy")(x).ravel().tolist() == [0, 700, depth]


@pytest.mark.parametrize(
    ("name", "place", "wrong", "cause"),
    [
        ("nodes_truenodeids", 0, 0, "cycle"),
        ("nodes_truenodeids", 1, 0, "cycle"),
        ("nodes_falsenodeids", 0, 99, "node 99 of tree 0, which does not exist"),
        ("nodes_featureids", 0, 4, "number of features"),
        ("nodes_featureids", 0, -1, "feature -1"),
        ("nodes_nodeids", 1, 0, "two nodes with the id 0"),
        ("nodes_modes", 0, "BRANCH_ODD", "BRANCH_ODD"),
        ("nodes_values", slice(0, 1), [], "nodes_values has"),
        ("target_ids", 0, 1, "target 1"),
        ("target_treeids", 0, 9, "tree 9"),
    ],
)
def test_malformed_trees_are_refused(name, place, wrong, cause):
    kind, attrs = regressor(0)
    attrs[name][place] = wrong
    with pytest.raises(gw.GraphwrightError, match=cause):
        gw.load(model_of((kind, attrs)))


@pytest.mark.parametrize(
    ("table", "wrong", "cause"),
    [
        ("children", 10**6, "cycle"),
        ("roots", -1, "a root or a leaf"),
        ("features", 4, "number of features"),
    ],
)
def test_a_saved_graph_is_checked_again(tmp_path, table, wrong, cause):
    graph = gw.load(model_of(regressor(0)))
    slot = 1 + Trees._fields.index(table)
    damaged = graph.nodes[0].inputs[slot].data.copy()
    damaged[-1] = wrong
    graph.nodes[0].inputs[slot].data = damaged
    emit("ir", graph, tmp_path / "model.gw")
    seal(tmp_path / "model.gw", [])
    with pytest.raises(gw.GraphwrightError, match=cause):
        gw.load(tmp_path / "model.gw")


def test_c_refuses_a_cycle_in_a_file_whose_checksums_are_right(tmp_path, monkeypatch):
    write = weights.write

    def write_cycle(stored, *others):
        slots = next(x.array for x in stored if x.array.dtype == np.uint32)
        slots[-1, 3] = 0
        return write(stored, *others)

    monkeypatch.setattr(weights, "write", write_cycle)
    graph = gw.load(model_of(regressor(0)))
    emit("c", graph, tmp_path)
    with pytest.raises(gw.GraphwrightError, match="the trees are damaged"):
        run_written("c", tmp_path, graph, {"x": rows()})


@pytest.mark.parametrize("target", ["tflite", "torchsharp"])
def test_targets_without_trees_say_so(tmp_path, target):
    with pytest.raises(gw.GraphwrightError, match="Forest"):
        gw.emit(gw.load(model_of(regressor(0))), tmp_path / "out", target)
