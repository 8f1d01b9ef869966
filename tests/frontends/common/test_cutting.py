"""--input, --output and --shape on every kind of source, against real PyTorch."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest

import graphwright as gw
from graphwright.ir.names import value_names
from tests.support.models import parse

torch = pytest.importorskip("torch")

NET = """
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.act = nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.act(self.norm(self.conv(x)))
        y += x
        return self.act(y)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, stride=2, padding=1)
        self.layers = nn.Sequential(Block(), Block())
        self.fc = nn.Linear(4, 5)

    def forward(self, x):
        y = self.layers(self.stem(x)).mean((2, 3), keepdim=True)
        return self.fc(y.view(x.shape[0], 4))

class Turn(nn.Module):
    def forward(self, x):
        return x.transpose(0, 1)

class Halves(nn.Module):
    def forward(self, x):
        return x[:, :2] * 2, None, {"rest": x[:, 2:] + 1}

class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.turn, self.same, self.halves = Turn(), nn.Identity(), Halves()

    def forward(self, x):
        a, _, b = self.halves(self.same(self.turn(x).transpose(0, 1)))
        return {"same": a + b["rest"]}

class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.skip, self.last = nn.Linear(4, 4), nn.Identity(), nn.Linear(4, 2)

    def forward(self, x):
        x = self.first(x)
        return self.last(self.skip(torch.linalg.eigh(x.diag_embed())[1].abs().sum(1)))

class Untraceable(Odd):
    def forward(self, x):
        return torch.tensor(sorted(self.first(x).numpy().ravel()))
"""
SHAPE = "--shape batch,3,height,width"
SOURCES = {
    "onnx": "net.onnx",
    "written onnx": "written.onnx",
    "gw": "net.gw",
    "folder": "net",
    "pt2": "net.pt2",
    "torch": f"net.py:Net --weights net.pt {SHAPE}",
    "own": f"net.py:Net --weights net.pt --tracer own {SHAPE}",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuts")
    (folder / "net.py").write_text(NET)
    classes = SimpleNamespace(**runpy.run_path(str(folder / "net.py")))
    torch.manual_seed(0)
    model, x = classes.Net().eval(), torch.randn(2, 3, 9, 12)
    torch.save(model.state_dict(), folder / "net.pt")
    axes = {0: "batch", 2: "height", 3: "width"}
    with pytest.warns(DeprecationWarning):
        torch.onnx.export(
            model, x, folder / "net.onnx", input_names=["x"], dynamic_axes={"x": axes}, dynamo=False
        )
    dynamic = {"x": dict.fromkeys(axes, torch.export.Dim.AUTO)}
    torch.export.save(torch.export.export(model, (x,), dynamic_shapes=dynamic), folder / "net.pt2")
    gw.emit(gw.load(folder / "net.onnx"), folder / "net.gw")
    gw.emit(gw.trace(model, x, dynamic={"x": axes}), folder / "net")
    gw.emit(gw.load(folder / "net"), folder / "written.onnx")
    with torch.no_grad():
        stem = model.stem(x)
        middle = model.layers[0](stem)
        values = {"x": x, "stem": stem, "middle": middle, "y": model(x)}
    np.savez(folder / "x.npz", x=x.numpy())
    np.save(folder / "middle.npy", middle.numpy())
    return SimpleNamespace(folder=folder, classes=classes, **values)


@pytest.fixture(autouse=True)
def in_folder(made, monkeypatch):
    monkeypatch.chdir(made.folder)


@pytest.fixture
def run(cli, tmp_path):
    def run(line):
        cli(f"run {line} --engine numpy -o {tmp_path}/out.npz")
        return dict(np.load(tmp_path / "out.npz"))

    return run


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", SOURCES)
def test_a_module_gives_its_features(kind, made, run):
    found = run(f"{SOURCES[kind]} --data x.npz --output layers.0 --output stem")
    assert list(found) == ["layers.0", "stem"]
    assert_close(found["layers.0"], made.middle)
    assert_close(found["stem"], made.stem)


@pytest.mark.parametrize("kind", SOURCES)
def test_a_tail_reads_its_sizes_from_its_own_input(kind, made, run):
    (found,) = run(f"{SOURCES[kind]} --input layers.0 --data layers.0=middle.npy").values()
    assert_close(found, made.y)


@pytest.mark.parametrize("kind", SOURCES)
def test_a_cut_is_verified_in_the_sources_own_framework(kind, cli, tmp_path):
    cut = "--input stem --output layers --shape stem=n,4,?,7"
    printed = cli(f"convert {SOURCES[kind]} {cut} -o {tmp_path}/part.onnx")
    assert ("self-check passed" if kind == "gw" else "verified: largest") in printed
    (x,) = gw.load(tmp_path / "part.onnx").inputs
    assert (x.name, str(x.type)) == ("stem", "float32[n, 4, stem_dim2, 7]")


@pytest.mark.parametrize("kind", ["onnx", "gw", "folder"])
def test_every_name_of_a_value_is_a_place_to_cut(kind):
    for value, name in value_names(gw.load(SOURCES[kind])).items():
        graph = gw.load(SOURCES[kind], outputs=[name])
        assert graph.output_names == [name]
        assert graph.outputs[0].type == value.type


def test_a_saved_graph_keeps_the_names_of_its_onnx_file(made, run):
    (found,) = run("net.gw --data x.npz --output /stem/Conv_output_0").values()
    assert_close(found, made.stem)


@pytest.mark.parametrize("kind", ["onnx", "gw", "pt2", "own"])
def test_a_module_that_is_called_twice(kind, made, run, cli):
    source = f"{SOURCES[kind]} --data x.npz"
    assert_close(run(f"{source} --output layers.0.act@2")["layers.0.act@2"], made.middle)
    assert "this is its first call" in cli(f"run {source} --output layers.0.act --engine numpy")
    assert "is called 2 times" in cli(f"ops {source} --output layers.0.act@3", status=2)


@pytest.mark.parametrize("tracer", ["torch", "own"])
def test_results_that_simplifying_would_lose(tracer, run):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    np.savez("small.npz", x=x)
    source = f"net.py:Awkward --tracer {tracer} --data small.npz"
    found = run(f"{source} --output turn --output halves --output same")
    assert list(found) == ["turn", "halves:0", "halves:1", "same"]
    expected = [x.T, x[:, :2] * 2, x[:, 2:] + 1, x[:, :2] * 2 + x[:, 2:] + 1]
    for pair in zip(found.values(), expected):
        assert_close(*pair)


@pytest.mark.parametrize(
    "line",
    [
        "net.py:Odd --shape n,4 --output first",
        "net.py:Odd --shape n,4 --output first --tracer own",
        "net.py:Odd --shape n,4 --input skip",
        "net.py:Untraceable --shape n,4 --output first",
        "net.py:Untraceable --shape n,4 --output first --tracer own",
    ],
)
def test_what_is_cut_off_need_not_be_supported(line, cli, tmp_path):
    assert "verified: largest" in cli(f"convert {line} -o {tmp_path}/part.onnx")


def test_an_unsupported_op_in_a_program_stops_only_the_cuts_that_keep_it(made, cli, tmp_path):
    torch.export.save(torch.export.export(made.classes.Odd(), (torch.ones(2, 4),)), "odd.pt2")
    assert "verified: largest" in cli(f"convert odd.pt2 --output first -o {tmp_path}/part.onnx")
    assert "eigh" in cli("ops odd.pt2 --input first", status=2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("net.onnx --output layer.0", "Did you mean 'layers.0'"),
        ("net.gw --output conv", "Did you mean 'layers.0.conv' or 'layers.1.conv'"),
        ("net --input layers.1 --output stem", "do not depend on 'layers.1'"),
        ("net.gw --output stem:1", "are :0 to :0"),
        ("net.gw --input stem --shape 1x5x8x8", "Only its named sizes"),
    ],
)
def test_a_cut_that_cannot_be_made_says_why(line, message, cli):
    assert message in cli(f"ops {line}", status=2)


def test_an_input_that_is_still_needed_stays_and_is_named(cli):
    printed = cli("run net.gw --input layers.0.conv --engine numpy")
    assert "the outputs also need 'x'" in printed


def test_a_container_whose_items_form_a_chain_has_one_result():
    model = parse(
        """
        net (float[2] x) => (float[2] y) {
            first = Neg (x)
            link = Relu (first)
            last = Neg (link)
            y = Add (x, last)
        }
        """
    )
    for node, name in zip(model.graph.node, ["/ff.0/Neg", "Relu", "/ff.2/Neg", "Add"]):
        node.name = name
    outputs = gw.compile(gw.load(model, outputs=["ff"]), "numpy").run({"x": np.float32([-1, 2])})
    assert {name: list(y) for name, y in outputs.items()} == {"ff": [-1, 0]}


def test_a_fused_node_stays_in_the_module_that_its_result_names():
    model = parse(
        """
        net (float[2] x) => (float[2] y) {
            ["/block/Neg"] first = Neg (x)
            ["Gelu_token_1"] "/block/act/Mul_output_0" = com.microsoft.Gelu (first)
            ["/block/Abs"] last = Abs ("/block/act/Mul_output_0")
            y = Add (x, last)
        }
        """,
        domain="com.microsoft",
    )
    assert gw.load(model, outputs=["block"]).output_names == ["block"]


@pytest.mark.parametrize("source", ["pair.onnx", "pair.gw"])
def test_all_results_of_a_module_can_be_fed_back_though_one_is_not_needed(source, cli, save):
    save(
        """
        net (float[2] x) => (float[2] y, float[2] z) {
            ["/block/Neg"] a = Neg (x)
            ["/block/Abs"] b = Abs (x)
            y = Relu (a)
            z = Exp (b)
        }
        """,
        "pair.onnx",
    )
    cli("convert pair.onnx -o pair.gw --no-verify")
    np.save("x.npy", np.float32([-1, 2]))
    cli(f"run {source} --engine numpy --data x.npy --output block -o middle.npz")
    cli(f"run {source} --engine numpy --data middle.npz --input block --output y -o y.npz")
    assert list(np.load("y.npz")["y"]) == [1, 0]
