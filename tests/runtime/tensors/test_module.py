"""nn.Module's bookkeeping. Each scenario runs on real torch and on ours, and must tell the same."""

import copy
from collections import OrderedDict

import numpy as np
import pytest
import torch as real

from graphwright.runtime import torch as ours


def build(torch):
    nn = torch.nn
    model = nn.Module()
    model.scale = nn.Parameter(torch.ones(2))
    model.register_buffer("kept", torch.zeros(2))
    model.register_buffer("cache", torch.zeros(2), persistent=False)
    model.words = nn.Embedding(3, 2)
    model.head = nn.Linear(2, 3, bias=False)
    model.head.weight = model.words.weight
    model.stack = nn.Sequential(OrderedDict(norm=nn.BatchNorm1d(2), act=nn.ReLU()))
    model.table = nn.ModuleDict({"b": model.head, "a": nn.ModuleList(nn.PReLU() for _ in "xy")})
    model.listed = nn.ParameterList([torch.ones(1), nn.Parameter(torch.ones(2))])
    model.keyed = nn.ParameterDict({"z": torch.ones(1), "y": torch.ones(1)})
    return model


def names(torch):
    model = build(torch)
    walks = model.named_parameters(), model.named_buffers(), model.named_modules()
    walks += model.named_children(), model.named_parameters("p", remove_duplicate=False)
    return [[name for name, _ in walk] for walk in walks], list(model.state_dict())


def loading(torch):
    model = build(torch)
    state = {key: torch.full_like(tensor, 3) for key, tensor in model.state_dict().items()}
    del state["kept"], state["stack.norm.num_batches_tracked"]
    keys = model.load_state_dict(state | {"cache": torch.ones(2)}, strict=False)
    with pytest.raises(RuntimeError, match=r'Missing key\(s\) in state_dict: "kept"'):
        model.load_state_dict(state)
    with pytest.raises(RuntimeError, match="size mismatch for scale"):
        model.load_state_dict({"scale": torch.ones(3)}, strict=False)
    return tuple(keys), model.head.weight.tolist(), model.head.weight is model.words.weight


def assigning(torch):
    with torch.device("meta"):
        layer = torch.nn.Linear(2, 1, bias=False)
    weight = np.ones((1, 2))
    layer.load_state_dict({"weight": torch.from_numpy(weight)}, assign=True)
    weight *= 2
    return layer.weight.tolist(), str(layer.weight.dtype), type(layer.weight).__name__


def converting(torch):
    model = build(torch)
    twin = copy.deepcopy(model).double().eval()
    twin.scale.data.fill_(5)
    kinds = [str(tensor.dtype) for tensor in twin.state_dict().values()]
    tied = twin.head.weight is twin.words.weight
    return kinds, tied, model.scale.tolist(), model.stack.training, twin.stack[0].training


def hooking(torch):
    layer, x = torch.nn.ReLU(), torch.tensor([-1.0, 2.0])
    layer.register_forward_pre_hook(lambda _, args: -args[0])
    handle = layer.register_forward_hook(lambda _, args, y: y + args[0])
    layer.register_forward_hook(lambda _, __, ___, y: y * 3, prepend=True, with_kwargs=True)
    hooked = layer(x).tolist()
    handle.remove()
    return hooked, layer(x).tolist()


def editing(torch):
    nn = torch.nn
    stack = nn.Sequential(nn.ReLU(), nn.Tanh()).append(nn.Sigmoid()).insert(0, nn.ELU())
    del stack[1]
    stack[-1] = nn.GELU()
    visited = []
    stack.apply(lambda module: visited.append(type(module).__name__))
    with pytest.raises(TypeError):
        nn.Linear(1, 1).weight = torch.ones(1, 1)
    return visited, [name for name, _ in stack[1:].named_children()], hasattr(stack, "absent")


@pytest.mark.parametrize("scenario", [names, loading, assigning, converting, hooking, editing])
def test_scenario(scenario):
    assert scenario(ours) == scenario(real)


@pytest.mark.parametrize(
    "name", ["xavier_uniform_", "kaiming_normal_", "trunc_normal_", "orthogonal_", "eye_"]
)
def test_initialisers_have_the_spread_of_torchs(name):
    def spread(torch):
        torch.manual_seed(0)
        return getattr(torch.nn.init, name)(torch.empty(60, 200)).numpy().std()

    assert spread(ours) == pytest.approx(spread(real), rel=0.03)


def test_a_python_type_converts_a_module():
    assert ours.nn.Linear(2, 2).to(float).weight.numpy().dtype == np.float64


def test_the_first_argument_of_a_loss_is_not_its_reduction():
    with pytest.raises(TypeError):
        ours.nn.MSELoss("sum")
