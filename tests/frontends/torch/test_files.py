""".pt2 archives and saved state dicts, which are data and must never run as code."""

import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import graphwright as gw
from graphwright.frontends.common.weights import read_weights

MARK = "open('marker', 'w').close()"
PROGRAM = "models/model.json"


class Marker:
    """Unpickling this makes a folder in the working directory."""

    def __reduce__(self):
        return os.mkdir, ("marker",)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 6)
        self.shift = torch.arange(3.0)

    def forward(self, x):
        return {"y": self.linear(x).reshape(x.shape[0] * 2, 3) + self.shift}


def saved(item):
    buffer = io.BytesIO()
    torch.save(item, buffer)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def exported():
    model, buffer = Net().requires_grad_(False), io.BytesIO()
    sizes = ({0: torch.export.Dim("batch")},)
    torch.export.save(torch.export.export(model, (torch.ones(2, 4),), dynamic_shapes=sizes), buffer)
    with zipfile.ZipFile(buffer) as archive:
        return model, {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def members(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield dict(exported[1])
    assert not Path("marker").exists()


def write(members):
    with zipfile.ZipFile("model.pt2", "w") as archive:
        for name, data in members.items():
            archive.writestr(f"model/{name}", data)


def test_a_program_is_converted(cli, exported, members):
    write(members)
    printed = cli("convert model.pt2 -o m.onnx --shape x=rows,4")
    assert "\nverified" in printed
    assert "model.pt2 in PyTorch" in printed
    x = torch.randn(5, 4)
    actual = gw.compile("m.onnx", "numpy").run({"x": x.numpy()})["y"]
    np.testing.assert_allclose(actual, exported[0](x)["y"], atol=1e-6)


class Branching(torch.nn.Module):
    def __init__(self, test):
        super().__init__()
        self.test = test

    def forward(self, Items):
        x = Items["x"]
        return x + 1 if self.test(x.shape[0]) else x - 1


@pytest.mark.parametrize(
    ("test", "dim", "other"),
    [
        (lambda n: n % 2 == 0, torch.export.Dim.AUTO, 5),
        (lambda n: n != 3 and max(n, 5) ** 0.5 < 3, torch.export.Dim.AUTO, 3),
        (lambda n: n < 9, 2 * torch.export.Dim("half", max=4), 10),
    ],
)
def test_a_branch_that_export_froze_is_checked(cli, members, test, dim, other):
    example, sizes = {"x": torch.ones(4)}, {"x": {0: dim}}
    program = torch.export.export(Branching(test), (example,), dynamic_shapes=(sizes,))
    torch.export.save(program, "model.pt2")
    assert "\nverified" in cli("convert model.pt2 -o m.gw")
    model = gw.compile("m.gw", "numpy")
    np.testing.assert_array_equal(model(np.ones(6, np.float32)), np.full(6, 2))
    with pytest.raises(gw.GraphwrightError, match="the exported program needs"):
        model(np.ones(other, np.float32))


def test_a_guard_is_never_run(cli, members):
    program = json.loads(members[PROGRAM]) | {"guards_code": [f"L['x'].size()[0] > {MARK}"]}
    write(members | {PROGRAM: json.dumps(program)})
    assert "cannot check" in cli("run model.pt2", status=2)


def test_what_is_not_needed_is_not_run(cli, members):
    Path("planted.py").write_text(MARK)
    program = json.loads(members[PROGRAM])
    program["guards_code"] = [MARK]
    signature = program["graph_module"]["module_call_graph"][0]["signature"]
    protocol, tree = json.loads(signature["out_spec"])
    factory = {"default_factory_module": "planted", "default_factory_name": "x"}
    tree |= {"type": "collections.defaultdict", "context": factory | {"dict_context": ["y"]}}
    signature["out_spec"] = json.dumps([protocol, tree])
    write(members | {PROGRAM: json.dumps(program), "data/sample_inputs/model.pt": saved(Marker())})
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        assert "\nverified" in cli("convert model.pt2 -o m.onnx")


@pytest.mark.parametrize("kind", ["weights", "constants"])
def test_a_pickled_object_is_refused(cli, members, kind):
    write(members | {f"data/{kind}/model.pt": saved({"shift": Marker()})})
    assert "could run code" in cli("run model.pt2", status=2)
    name = f"data/{kind}/model_{kind}_config.json"
    config = json.loads(members[name])
    entry = next(iter(config["config"].values()))
    entry["use_pickle"] = True
    payload = {f"data/{kind}/{entry['path_name']}": saved(Marker())}
    write(members | payload | {name: json.dumps(config)})
    assert "could run code" in cli("run model.pt2", status=2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"expr_str": "', f'"expr_str": "{MARK} or ', "not plain arithmetic"),
        ("Integer(2)", 'Abs(\\"' + MARK + '\\")', "not plain arithmetic"),
        ("Integer(2)", "Pow(Integer(9), Integer(99999999999))", "not plain arithmetic"),
        ("torch.ops.aten.linear.default", "torch.os.mkdir", "tensor operators"),
        ("torch.ops.aten.linear.default", "torch.ops.aten.from_file.default", "tensor operators"),
        ('"name": "x"', f'"name": "x={MARK}"', "as Python"),
        ('"nodes"', '"knots"', "damaged"),
    ],
)
def test_code_in_the_text_is_refused(cli, members, old, new, message):
    text = members[PROGRAM].decode()
    assert old in text
    write(members | {PROGRAM: text.replace(old, new)})
    assert message in cli("run model.pt2", status=2)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_state_dict_is_read_and_its_code_is_not(tmp_path, monkeypatch, zipped):
    monkeypatch.chdir(tmp_path)
    base = torch.arange(24.0).reshape(4, 6)
    state = {
        "view": base[1:, ::2].t(),
        "parameter": torch.nn.Parameter(base),
        "half": base.bfloat16(),
        "count": torch.tensor(3),
        "empty": base[:0],
        "mask": base > 7,
    }
    torch.save(state, "w.pt", _use_new_zipfile_serialization=zipped)
    arrays = read_weights(Path("w.pt"))
    assert list(arrays) == list(state)
    for key, tensor in state.items():
        assert f"torch.{arrays[key].dtype}" == str(tensor.dtype)
        np.testing.assert_array_equal(arrays[key].astype(float), tensor.detach().double())
    torch.save({"weight": Marker()}, "w.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(gw.GraphwrightError, match="mkdir"):
        read_weights(Path("w.pt"))
    assert not Path("marker").exists()
