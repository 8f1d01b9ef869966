"""Control flow that depends on the data: traced right, or refused with its line."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

from graphwright.errors import GraphwrightError
from graphwright.frontends.torch.tracer import load_module, trace_module
from graphwright.ir import Role, TensorType, check, dims
from graphwright.runtime import torch as ours
from graphwright.runtime.model import CompiledModel
from tests.support.models import assert_matches
from tests.support.routes import ROUND_TRIP, import_file, prepare

FLOWS = Path(__file__).with_name("flows.py")
LOADED = load_module(FLOWS)
NAMES = [name for name, x in vars(LOADED).items() if callable(x)]
INPUTS = {"x": TensorType(np.dtype("float32"), (dims.symbol("rows"), 3))}


def as_list(result):
    return [y.numpy() for y in (result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("name", NAMES)
def test_flow_matches_torch(name, tmp_path):
    import torch

    module = ours.nn.Module()
    module.forward = getattr(LOADED, name)
    graph = trace_module(module, INPUTS)
    check(graph)
    runs = [prepare(graph, route, tmp_path) for route in ("numpy", "onnx", ROUND_TRIP)]
    real, random = getattr(import_file(FLOWS), name), np.random.default_rng(0)
    for rows in (1, 2, 4, 5):
        for centre in (-2, 0, 0.3, 2):
            x = random.normal(centre, 1, (rows, 3)).astype(np.float32)
            expected = as_list(real(torch.from_numpy(x)))
            assert_matches(as_list(module(ours.from_numpy(x))), expected)
            for run in runs:
                assert_matches(run({"x": x}), expected)


def traced(folder, body, before=""):
    header = f"import torch\nfrom torch import nn\n{before}\nclass Net(nn.Module):\n"
    forward = "def forward(self, x):\n" + textwrap.indent(body, "    ")
    (folder / "net.py").write_text(header + textwrap.indent(forward, "    "))
    return trace_module(load_module(folder / "net.py").Net().eval(), INPUTS)


@pytest.mark.parametrize(
    ("body", "message", "line"),
    [
        ("if x.sum() > 0:\n  y = x\nreturn y", "not assigned", "return y"),
        ("if x.sum() > 0:\n  x = x[0]\nreturn x", "1-D float32 tensor or a 2-D", "return x"),
        ("for r in x:\n  if r.sum() > 0:\n    return r", "cannot return", "for r in x:"),
        ("y = x if x.sum() > 0 else -x\ny += 1\nreturn x * 2", "in-place", "return x * 2"),
        ("h, hs = x[0] * 1, []\nfor r in x:\n  h += r\n  hs.append(h)", "in-place", "for r in x:"),
        ("if x.sum() > 0:\n  x.t_()\nreturn x", "shape of a tensor", "if x.sum() > 0:"),
        ("rs = [r for r in x]\nrs.reverse()", "length of this list", "rs.reverse()"),
        ("try:\n  n = [1, 2][len(x)]\nexcept Exception:\n  n = 0", "freeze", "n = [1, 2][len(x)]"),
        ("s = set()\nif x.sum() > 0:\n  s.add(1)", "changes set", "if x.sum() > 0:"),
        ("it = iter([1, 2])\nif x.sum() > 0:\n  next(it)", "iterator", "next(it)"),
        ("return x.split(1)", "number of parts", "return x.split(1)"),
        ("return x + missing", "NameError", "return x + missing"),
        ("return torch.no_such(x)", "torch.no_such", "return torch.no_such(x)"),
    ],
)
def test_refusal_names_the_line(body, message, line, tmp_path):
    with pytest.raises(GraphwrightError, match=message) as caught:
        traced(tmp_path, body)
    assert "net.py:" in str(caught.value)
    assert str(caught.value).endswith(line)


def test_assert_and_raise_are_checked_by_each_run(tmp_path):
    body = (
        "assert len(x) < 3, 'too long'\nif (x < 0).any():\n  raise ValueError('negative')\nreturn x"
    )
    run = CompiledModel(traced(tmp_path, body), engine="numpy").run
    ones = np.ones((3, 3), np.float32)
    assert_matches(list(run({"x": ones[:2]}).values()), [ones[:2]])
    for x, message in ((ones, "too long"), (-ones[:2], "negative")):
        with pytest.raises(GraphwrightError, match=message):
            run({"x": x})


def test_a_power_that_python_would_make_a_float_stops_the_run(tmp_path):
    graph = traced(tmp_path, "for i in range(len(x)):\n  x = x + 2**-i\nreturn x")
    with pytest.raises(GraphwrightError, match="negative power"):
        CompiledModel(graph, engine="numpy")(np.ones((2, 3), np.float32))


def test_new_data_for_a_weight_is_refused_and_the_module_left_alone():
    layer = ours.nn.Linear(3, 3)
    layer.register_forward_pre_hook(lambda m, _: setattr(m.bias, "data", m.bias * 2))
    before = layer.bias.tolist()
    with pytest.raises(GraphwrightError, match="own state"):
        trace_module(layer, INPUTS)
    assert layer.bias.tolist() == before


def test_siblings_scopes_tied_weights_and_nested_outputs(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "limits.py").write_text("LIMIT = 0\n")
    (tmp_path / "parts" / "gated.py").write_text(
        "from torch import nn\nfrom .limits import LIMIT\nclass Gated(nn.Linear):\n"
        "  def forward(self, x):\n    if x.sum() > LIMIT:\n      return super().forward(x)\n"
        "    return x\n"
    )
    body = "y = self.b(self.a(x))\nreturn {'y': y, 'more': [y + self.shift, None]}"
    before = "from parts.gated import Gated"
    constructor = (
        "\ndef build():\n  net = Net()\n  net.a, net.b = Gated(3, 3, False), Gated(3, 3, False)\n"
        "  net.b.weight = net.a.weight\n  net.register_buffer('shift', torch.ones(3))\n  return net"
    )
    with pytest.raises(GraphwrightError, match=r"net\.py:\d+: y = self\.b"):
        traced(tmp_path, body, before + constructor)
    graph = trace_module(load_module(tmp_path / "net.py").build().eval(), INPUTS)
    assert graph.output_names == ["y", "more_0"]
    weights = {x.name: x.role for x in graph.constants if x.role is not Role.LITERAL}
    assert weights == {"a.weight": Role.PARAMETER, "shift": Role.BUFFER}
    scopes = [node.origin.scope[0] for node in graph.nodes if node.kind == "If"]
    assert [(scope.name, scope.class_name) for scope in scopes] == [("a", "Gated"), ("b", "Gated")]
