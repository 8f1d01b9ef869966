"""Checkpoints as training scripts save them."""

import argparse
import collections
import pathlib

import numpy as np
import pytest
import torch

import graphwright as gw
from graphwright.frontends.common.weights import read_weights


def net():
    return torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))


@pytest.fixture(params=[True, False], ids=["zip", "stream"])
def save(request, tmp_path):
    def save(item):
        torch.save(item, tmp_path / "last.ckpt", _use_new_zipfile_serialization=request.param)
        return tmp_path / "last.ckpt"

    return save


def check(path, model):
    state = model.state_dict()
    arrays = read_weights(path, state.keys())
    assert list(arrays) == list(state)
    for key, tensor in state.items():
        np.testing.assert_array_equal(arrays[key], tensor)


def test_all_that_lies_beside_the_weights_is_skipped(save):
    model = net()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(4, 3)).sum().backward()
    optimizer.step()
    others = {
        "optimizer": optimizer.state_dict(),
        "epoch": 3,
        "args": argparse.Namespace(rate=0.1, folder=pathlib.Path("runs"), dtype=torch.half),
        "best": np.float64(0.5),
        "loss": torch.tensor(0.1),
        "history": collections.defaultdict(list, loss=collections.deque([np.arange(3)])),
        "seen": {1, 2},
        "milestones": collections.Counter([30, 60]),
        "random": (torch.get_rng_state(), np.random.RandomState(0), torch.device("cpu")),
    }
    check(save({**others, "run": {"net": model.state_dict()}}), model)
    check(save([model.state_dict(), others]), model)
    check(save({**model.state_dict(), "epoch": 3, "args": others["args"]}), model)


@pytest.mark.parametrize("prefix", ["module.", "model._orig_mod."])
def test_a_wrappers_prefix_is_dropped(save, prefix):
    model = net()
    check(save({"state_dict": model.state_dict(prefix=prefix)}), model)


def test_the_models_names_choose_among_state_dicts(save):
    model = net()
    check(save({"model": torch.nn.Linear(1, 1).state_dict(), "G": model.state_dict()}), model)
    check(save({"ema": net().state_dict(), "model": model.state_dict()}), model)
    with pytest.raises(gw.GraphwrightError, match=r"\['net'\], \['ema'\]"):
        check(save({"net": model.state_dict(), "ema": net().state_dict()}), model)


@pytest.mark.filterwarnings("ignore:Couldn't retrieve source")
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: {"epoch": 1, "model": model}])
def test_the_line_for_a_whole_module_works(save, wrap, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = net()
    with pytest.raises(gw.GraphwrightError, match="whole pickled module") as refusal:
        check(save(wrap(model)), model)
    exec(str(refusal.value).splitlines()[-1].strip())
    check(tmp_path / "weights.pt", model)


def test_a_weight_that_is_no_plain_tensor_is_named(save):
    state = net().state_dict()
    state["0.weight"] = state["0.weight"].to_sparse()
    with pytest.raises(gw.GraphwrightError, match=r"'0\.weight'.* not a plain tensor"):
        read_weights(save(state), state.keys())


def test_a_truncated_checkpoint_is_refused(save):
    path = save(net().state_dict())
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(gw.GraphwrightError, match="truncated"):
        read_weights(path)
