"""TorchScript files give what torch gives, and become source again."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from torch import nn

import graphwright as gw
from graphwright.errors import InputError, UnsupportedError
from tests.frontends.torch.script import scripted
from tests.frontends.torch.script.scripted import assert_same, edited, noise, save

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")

IMAGES = [{"x": noise(1, 3, 6, 7)}, {"x": noise(3, 3, 9, 5)}]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt"


@pytest.mark.parametrize("kind", ["traced", "scripted", "frozen"])
def test_a_file_gives_torchs_results_at_any_size(path, kind):
    example = [] if kind == "scripted" else [torch.ones(2, 3, 8, 8)]
    save(scripted.Classifier(), path, *example, freeze=kind == "frozen")
    graph = assert_same(path, IMAGES, shapes={"x": "batch,3,height,width"})
    assert sum(x.role.name == "PARAMETER" for x in graph.constants) >= 8


def test_source_has_the_classes_and_keys_of_the_lost_original(path, tmp_path):
    net = scripted.Classifier()
    report = gw.convert(save(net, path, torch.ones(2, 3, 8, 8)), tmp_path / "net")
    assert "in TorchScript" in str(report)
    assert "class Block(nn.Module)" in (tmp_path / "net" / "model.py").read_text()
    weights = load_file(tmp_path / "net" / "model.safetensors")
    assert weights.keys() == net.state_dict().keys()
    np.testing.assert_array_equal(weights["blocks.1.conv.weight"], net.blocks[1].conv.weight.data)


def test_without_shapes_the_traced_example_says_what_is_free(path):
    graph = assert_same(save(scripted.Classifier(), path, torch.ones(2, 3, 8, 8)), IMAGES)
    assert [size for size in graph.inputs[0].shape if isinstance(size, int)] == [3]
    flat = nn.Sequential(nn.Embedding(5, 2), nn.Flatten(), nn.Linear(6, 1))
    (x,) = gw.load(save(flat, path, torch.ones(2, 3, dtype=torch.int64))).inputs
    assert (x.dtype, str(x.shape[0]), x.shape[1]) == (np.int64, "input_dim0", 3)
    with pytest.raises(InputError, match=r"does not say what shapes.*--shape input="):
        gw.load(save(flat, path))


def test_no_torch_is_needed(path):
    save(scripted.Classifier(), path, torch.ones(2, 3, 8, 8))
    code = f"""
import sys; sys.modules["torch"] = None
import graphwright as gw
print(gw.load({str(path)!r}).outputs[0].shape[1])"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "5\n", done.stderr


def test_branches_and_loops_follow_the_inputs(path):
    calls = [
        {"x": noise(rows, 3) * scale, "turns": turns, "gain": 0.25, "negate": rows > 2}
        for rows, scale, turns in [(1, 1, 1), (4, 30, 5), (5, 3, 3)]
    ]
    graph = assert_same(save(scripted.Flow(), path), calls, shapes={"x": "rows,3"})
    assert [str(x.type) for x in graph.inputs[1:]] == ["int64[]", "float64[]", "bool[]"]
    with pytest.raises(gw.GraphwrightError, match="too many rows"):
        gw.compile(graph, engine="numpy").run(calls[0] | {"x": noise(9, 3)})


def test_fixed_arguments_fold_away(path):
    fix = {"turns": 3, "gain": 2, "negate": True}
    graph = assert_same(
        save(scripted.Flow(), path), [{"x": noise(2, 3)}], shapes={"x": "2,3"}, fix=fix
    )
    assert [node.kind for node in graph.nodes].count("Loop") <= 1
    with pytest.raises(InputError, match="'turns' is of type int"):
        gw.load(path, shapes={"x": "2,3"}, fix={"turns": 1.5})


def test_the_rest_of_the_language(path):
    calls = [{"x": noise(2, 3) * scale} for scale in (1, -40, 40)]
    save(scripted.Language(), path)
    stream = gw.compile(gw.load(path, shapes={"x": "rows,3"}), engine="numpy")
    for call in calls:
        (values, count), sizes = torch.jit.load(path)(torch.tensor(call["x"]))
        for got, wanted in zip(stream(call["x"]), (values.detach(), count, sizes), strict=True):
            np.testing.assert_allclose(got, wanted, 1e-5, 1e-5, strict=True)


def test_packed_sequences(path):
    calls = [
        {"x": noise(3, 5, 3), "lengths": np.array([2, 4, 1])},
        {"x": noise(1, 2, 3), "lengths": np.array([2])},
    ]
    assert_same(save(scripted.Packed(), path), calls, shapes={"x": "b,t,3", "lengths": "b:int64"})


@pytest.mark.parametrize(
    "settings",
    [{"batch_first": True}, {"batch_first": True, "norm_first": True, "activation": "gelu"}],
)
def test_transformer_layers_take_torchs_fast_paths(path, settings):
    masks = [[0, 0, 0], [0, 0, 1]], [[0, 1, 0], [0, 0, 0]]
    calls = [{"x": noise(2, 3, 8), "padding": np.array(mask, bool)} for mask in masks]
    shapes = {"x": "b,t,8", "padding": "b,t:bool"}
    assert_same(save(scripted.Encoder(**settings), path), calls, shapes=shapes)


def test_attributes_that_forward_writes_are_state(path, tmp_path):
    calls = [{"x": noise(2, 3, seed=seed)} for seed in range(5)]
    graph = assert_same(save(scripted.Streaming(), path), calls, shapes={"x": "batch,3"})
    names = {"calls", "hidden_is_set", "hidden.0", "hidden.1", "past", "total"}
    assert {pair.input for pair in graph.state} == names
    assert "stream" in str(gw.convert(path, tmp_path / "m.onnx", data=calls[0]))


def test_what_no_port_can_hold_converts_only_if_it_changes_nothing(path):
    assert_same(save(scripted.Remembering(True), path), [{"x": noise(2)}] * 2, shapes={"x": "2"})
    with pytest.raises(UnsupportedError, match="keeps state in kind"):
        gw.load(save(scripted.Remembering(False), path), shapes={"x": "2"})


def test_containers_are_taken_apart_and_defaults_kept(path):
    data = {"images_0": noise(2), "images_1": noise(2, seed=1), "batch_gain": noise(1)}
    save(scripted.Nested(), path)
    y = data["images_0"] - data["images_1"] * data["batch_gain"]
    plain = gw.compile(gw.load(path, data=data, fix={"mode": "masked"}), engine="numpy")
    np.testing.assert_allclose(plain.run(data)["output"], y**2, 1e-6)
    data |= {"mask": np.float32([0, 1]), "power": np.array(3)}
    full = gw.compile(gw.load(path, data=data, fix={"mode": "masked"}), engine="numpy")
    np.testing.assert_allclose(full.run(data)["output"], y**3 * [0, 1], 1e-6)
    with pytest.raises(InputError, match="--fix mode=TEXT"):
        gw.load(path, data=data)


def test_a_branch_that_is_traced_again_starts_from_the_same_values(path):
    def pick(x):
        found: torch.Tensor | None = None
        if x[0] > 0:
            x.add_(1)
            if x[1] > 2:
                found = x * 2
        return x if found is None else found

    calls = [{"x": np.float32(x)} for x in ([1, 0], [1, 3], [-1, 3])]
    assert_same(save(pick, path), calls, shapes={"x": "2"})


def test_a_run_stops_where_an_empty_result_has_other_axes(path):
    def positives(x):
        found = x[x > 0]
        return found.reshape(-1, 1) if found.size(0) > 0 else found

    graph = assert_same(save(positives, path), [{"x": np.float32([1, -1, 2])}], shapes={"x": "3"})
    with pytest.raises(gw.GraphwrightError, match="path for empty tensors"):
        gw.compile(graph, engine="numpy")(np.float32([-1, -1, 0]))


def test_a_long_loop_is_not_unrolled(path):
    def repeat(x):
        for _ in range(5000):
            x = x * 0.999 + 0.001
        return x

    graph = assert_same(save(repeat, path), [{"x": noise(2)}], shapes={"x": "2"})
    assert [node.kind for node in graph.nodes] == ["Loop"]


def test_an_old_file_divides_integers_as_it_did(path):
    def divide(x):
        return x / 2

    calls, shapes = [{"x": np.array([-3, 5])}], {"x": "2:int64"}
    assert assert_same(save(divide, path), calls, shapes=shapes).outputs[0].dtype == np.float32
    edited(path, lambda _: "3\n", "version")
    assert assert_same(path, calls, shapes=shapes).outputs[0].dtype == np.int64


def test_missing_operators_are_listed_together_and_can_be_cut_off(path):
    net = scripted.Classifier()
    save(net, path, torch.ones(2, 3, 8, 8))
    edited(
        path,
        lambda text: text.replace("torch.linear", "ops.mine.dense").replace(
            "torch.view", "torch.vue"
        ),
    )
    with pytest.raises(UnsupportedError, match=r"(?s)aten::vue +1 call.*mine::dense +1 call"):
        gw.load(path)
    x = noise(2, 3, 8, 8)
    part = gw.compile(
        gw.load(path, data={"x": x}, inputs=["stem"], outputs=["blocks.0"]), engine="numpy"
    )
    features = net.stem(torch.tensor(x)).detach()
    np.testing.assert_allclose(part(features.numpy()), net.blocks[0](features).detach(), 1e-4, 1e-5)


def test_a_module_in_memory_or_from_a_function(path, tmp_path):
    module = torch.jit.load(save(scripted.Classifier(), path))
    x = torch.tensor(IMAGES[1]["x"])
    (tmp_path / "net.py").write_text(
        f"import torch\ndef make(): return torch.jit.load({str(path)!r})"
    )
    traced = gw.trace(module, torch.ones(1, 3, 9, 5), dynamic={"x": {0: "batch"}})
    loaded = [gw.load(each, data=IMAGES[1]) for each in (module, f"{tmp_path}/net.py:make")]
    for graph in (traced, *loaded):
        model = gw.compile(graph, engine="numpy")
        np.testing.assert_allclose(model(x.numpy()), module(x).detach(), 1e-4, 1e-5)


def test_a_state_dict_is_told_by_its_content(path):
    torch.save(nn.Linear(2, 2).state_dict(), path)
    with pytest.raises(gw.GraphwrightError, match="Weights need their module's code"):
        gw.load(path)
