"""Stable functions, Einsum, masks and losses on every route, against torch and ONNX Runtime."""

import numpy as np
import pytest
import torch
from onnx.helper import make_node

from graphwright.errors import GraphwrightError
from tests.support.models import assert_matches, make_model, run_onnxruntime
from tests.support.routes import ROUTES, run_route

F = torch.nn.functional
every_route = pytest.mark.parametrize("route", ROUTES)


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def side_by_side(nodes, inputs, **options):
    """One model for many nodes, since compiling C costs more than the rest."""
    return make_model(nodes, inputs, [name for node in nodes for name in node.output], **options)


@every_route
def test_functions_keep_their_precision_at_the_extremes(route):
    x = np.float32([-1e30, -80, -20, -0.6, -0.3, -1e-5, -1e-20, 0, 1e-20, 3e-7, 0.4, 2, 80, 1e30])
    oracles = {"Expm1": torch.expm1, "Log1p": torch.log1p, "Softplus": F.softplus}
    oracles |= {"Mish": F.mish, "Elu": F.elu, "Selu": F.selu, "Celu": F.celu}
    model = side_by_side([make_node(kind, ["x"], [kind]) for kind in oracles], {"x": x}, opset=29)
    (results,) = run_route(model, route, {"x": x})
    for (kind, oracle), got in zip(oracles.items(), results):
        # ONNX Runtime's own activations are only absolutely precise.
        floor = 1e-7 if route == "onnx" and kind not in ("Expm1", "Log1p") else 1e-36
        wanted = oracle(torch.from_numpy(x).double()).float().numpy()
        np.testing.assert_allclose(got, wanted, rtol=2e-6, atol=floor, err_msg=kind)


@every_route
@pytest.mark.parametrize("symbolic", [False, True])
def test_sums_of_exponentials_do_not_overflow(route, symbolic):
    x = normal(4, 9) * 300
    x[1, :3], x[2], x[3, 4] = -np.inf, -np.inf, np.inf
    nodes = [
        make_node("LogCumSumExp", ["x"], ["running"], axis=1),
        make_node("ReduceLogSumExp", ["x", "axes"], ["total"], keepdims=0),
    ]
    model = side_by_side(nodes, {"x": x}, constants={"axes": [1]}, opset=29, symbolic=symbolic)
    wanted = [torch.from_numpy(x).logcumsumexp(1).numpy(), torch.from_numpy(x).logsumexp(1).numpy()]
    assert_matches(run_route(model, route, {"x": x})[0], wanted, 1e-6)


EQUATIONS = {
    "bij,bjk": [(2, 3, 4), (2, 4, 5)],
    "...ij, ...jk -> ...ki": [(2, 1, 3, 4), (5, 4, 2)],
    "iji,jk,kl->li": [(3, 2, 3), (2, 4), (4, 5)],
    "ij,jk->ik": [(2, 1), (4, 3)],
    "i...i->...": [(3, 2, 3)],
    "aB,c": [(2, 3), (4,)],
    "i...,->i": [(2, 3), ()],
    "iii->": [(3, 3, 3)],
}


@every_route
@pytest.mark.parametrize("symbolic", [False, True])
def test_einsum_agrees_with_torch(route, symbolic):
    inputs, nodes, wanted = {}, [], []
    for row, (equation, shapes) in enumerate(EQUATIONS.items()):
        operands = {f"x{row}_{i}": normal(*shape) for i, shape in enumerate(shapes)}
        inputs |= operands
        nodes.append(make_node("Einsum", list(operands), [f"y{row}"], equation=equation))
        wanted.append(torch.einsum(equation, *map(torch.from_numpy, operands.values())).numpy())
    model = side_by_side(nodes, inputs, symbolic=symbolic)
    assert_matches(run_route(model, route, inputs)[0], wanted)


@every_route
def test_einsum_over_nothing_is_zero(route):
    inputs = {"a": normal(2, 0), "b": normal(3, 0)}
    model = make_model([make_node("Einsum", ["a", "b"], ["y"], equation="ij,kj")], inputs)
    assert_matches(run_route(model, route, inputs)[0], [np.zeros((2, 3), np.float32)])


@pytest.mark.parametrize("equation", ["ij,jk", "ijk", "i", "ij->k", "ij->ii", "i.j", "ii"])
def test_a_wrong_equation_is_refused(equation):
    inputs = {"x": normal(2, 3)}
    model = make_model([make_node("Einsum", ["x"], ["y"], equation=equation)], inputs)
    with pytest.raises(GraphwrightError, match="Einsum"):
        run_route(model, "numpy", inputs)


@every_route
@pytest.mark.parametrize("opset", [11, 14])
def test_small_ops_agree_with_onnxruntime(route, opset):
    inputs = {"x": normal(3, 4, 5), "m": normal(3, 4), "t": np.arange(15).reshape(3, 5) % 4}
    constants = {"depth": np.int64(3), "on": np.float32([2, 5]), "k": np.int64(-1)}
    constants["w"] = np.float32([0.3, 1.7, 2, 0.1])
    nodes = [
        make_node("Hardmax", ["x"], ["hard"], axis=1),
        make_node("OneHot", ["t", "depth", "on"], ["hot"], axis=1),
        make_node("EyeLike", ["m"], ["eye"]),
        make_node("EyeLike", ["m"], ["above"], k=1, dtype=6),
        make_node("Shrink", ["x"], ["shrunk"], bias=0.5),
        make_node("ThresholdedRelu", ["x"], ["cut"], alpha=0.3),
        make_node("Selu", ["x"], ["selu"], alpha=2.0, gamma=3.0),
        make_node("LpNormalization", ["x"], ["unit"], axis=1, p=1),
        make_node("MeanVarianceNormalization", ["x"], ["mvn"], axes=[0, 2]),
        make_node("ReduceL1", ["x"], ["l1"]),
        make_node("ReduceL2", ["x"], ["l2"], axes=[0, -1], keepdims=0),
    ]
    if opset == 14:
        loss = "SoftmaxCrossEntropyLoss"
        nodes.append(make_node("Trilu", ["x", "k"], ["lower"], upper=0))
        nodes.append(make_node(loss, ["x", "t", "w"], ["loss", "log"], ignore_index=2))
    model = side_by_side(nodes, inputs, constants=constants, opset=opset, symbolic=opset == 14)
    assert_matches(run_route(model, route, inputs)[0], run_onnxruntime(model, inputs))


@every_route
def test_scatter_mean_floors_integers_without_overflow(route):
    big = 2**63 - 1
    inputs = {"x": np.array([big, -4, 7]), "u": np.array([big, big - 1, 1])}
    node = make_node("ScatterElements", ["x", "i", "u"], ["y"], reduction="mean")
    model = make_model([node], inputs, constants={"i": [0, 0, -2]}, opset=29)
    assert_matches(run_route(model, route, inputs)[0], [np.array([big - 1, -2, 7])])


@every_route
def test_gemm_takes_vectors_and_batches(route):
    inputs = {"v": normal(3), "a": normal(2, 3, 4)}
    b, c = normal(3, 5), normal(5)
    nodes = [make_node("Gemm", [x, "b", "c"], [f"{x}b"], transA=1) for x in inputs]
    model = side_by_side(nodes, inputs, constants={"b": b, "c": c}, opset=29)
    wanted = [inputs["v"] @ b + c, inputs["a"].swapaxes(1, 2) @ b + c]
    assert_matches(run_route(model, route, inputs)[0], wanted)
