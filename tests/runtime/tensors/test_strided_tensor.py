"""Indexing, conversions and copies, with real torch as the oracle."""

import copy
import pickle

import numpy as np
import pytest
import torch

import graphwright.runtime.torch as ours
from graphwright.errors import GraphwrightError, UnsupportedError
from tests.runtime.tensors.strided_runs import MODES, assert_same, on_ours, on_torch

X = np.random.default_rng(0).permutation(60).astype(np.float32).reshape(3, 4, 5)
INPUTS = X, np.array([2, 0, 2]), X.astype(np.int64)[:, :2, :3] % 3, np.array(2)

PROGRAMS = """
y = x[i]
y = x[:, i]
y = x[i, :, i]
y = x[:, i, i]
y = x[0, :, i]
y = x[:, i[:, None], [0, -1]]
y = x[..., None, k]
y = x[x > 30]
y = x[:, x[0] > 30]
y = x[x[:, :, 0] > 30, 1:3]
y = x[[True, False, True], :, [1, 2]]
y = x[True]
y = x[:, False]
y = x[[]]
y = x[:, [n, 0]]
y = x[range(2), i[:2].int()]
y = x[n]; y += 1
y = x[:, n:]; y *= 2
y = x[:, :-n.item()]; y.zero_()
y = x[:, :, ::n]; y.fill_(n)
y = x[x.size(0) - 1, :, : x.size(0)]; y -= 1
y = x.narrow(1, n - 3, n - 1); y += 1
y = x.view(n, -1); y[0] = 1
y = x[:, :1].expand(-1, n, n - 3)
y = x.split([n.item(), 5 - n.item()], 2)[1]; y += 1
y = x.unfold(2, n, n); y += 1
y = x.chunk(2)[1]; y += 1
y = x.transpose(0, 1).reshape(-1); y += 1
y = x[:, :, ::5].reshape(-1); y += 1
y = x[:, 1:3].flatten(1); y += 1
y = x[:, 1:3].flatten(0, 1); y += 1
y = x.mT.contiguous(); y += 1
y = x.contiguous().float().detach().data; y += 1
y = x.mT.clone().mT.reshape(-1)
y = x.mT.double().as_strided((2, 3), (7, 2))
y = (x.mT + 1).mT.view(-1)
y = x.view(torch.int32); y[0] += 1
y = x[1]; y.transpose_(0, 1).unsqueeze_(0)[0, 1] = 7
y = x.to(torch.int64).type_as(x > 0)
y = x.to("cpu", torch.float16).to(x)
y = x[0]; x[i[:2]] = x[:2] * 2
y = x[0]; x[i[:2], :, [1, 3]] = x[0, :, 0] * 2
y = x[0]; x[:, [0, 1], [1, 3]] = x[None, :, :2, 0] * 2
y = x[0]; x[:, x[0] > 30] = 1.5
y = x[0]; x[x > 30] = -x[x > 30]
y = x[0]; x[0] = x[1][None].long()
y = x[0]; x[:, 0] = x.size(0)
y = x.index_put((i, i), x[0, 0], accumulate=True)
y = x.index_select(1, i)
y = x.index_select(-1, n)
y = x.gather(1, k)
y = x.take(k - 2)
y = torch.take_along_dim(x, k[:1, :1], 2)
y = x.scatter(2, k, 1.5)
y = x.scatter(1, k[:, :1], -x)
y = x.scatter_add(2, k, x)
y = x[:, 1:].scatter_add_(0, k, -x)
y = x.scatter_reduce(2, k, -x, "amax", include_self=False)
y = x.scatter_reduce(2, k, x, "prod", include_self=False)
y = x.scatter_reduce(2, k, x, "mean", include_self=False)
y = x.long().scatter_reduce(2, k, -x.long(), "mean")
y = x.index_add(0, i, x, alpha=2)
y = x.index_add_(1, i[:2], -x[:, :2])
y = x.index_copy(2, i[:2], -x[..., :2])
y = x.index_fill(1, i, -1)
y = x.masked_select(x[0] > 30)
y = x.masked_scatter(x[0] > 30, -x)
y = (x > 30).nonzero()
y = torch.nonzero(x > 30, as_tuple=True)[2]
y = n.nonzero()
""".strip().splitlines()

REFUSED = """
x[3]
x[0, 0, 0, 0]
x[::-1]
x[1.0]
x[x]
x[i + 1]
x[i, [0, 1]]
x[x[0] > 0]
x[0] = [1]
x[0] = x
x[i] = x[:2]
x.gather(1, k - 1)
x.index_select(0, i - 1)
x.scatter(0, k, k)
x.mT.view(-1)
x.view(-1, -1)
x.expand(3, 4, 6)
x.item()
bool(x)
len(n)
range(x[0, 0, 0])
x.size(3)
""".strip().splitlines()


def function_of(source):
    def run(module, x, i, k, n):
        scope = {"torch": module, "x": x, "i": i, "k": k, "n": n}
        exec(source, scope)
        return x, scope["y"]

    return run


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("source", PROGRAMS)
def test_program_matches_torch(source, mode):
    run = function_of(source)
    assert_same(on_ours(mode, run, *INPUTS), on_torch(run, *INPUTS))


@pytest.mark.parametrize("source", REFUSED)
def test_errors_are_of_torchs_class(source):
    with pytest.raises((RuntimeError, IndexError, ValueError, TypeError)) as expected:
        on_torch(function_of(source), *INPUTS)
    with pytest.raises(expected.type) as found:
        on_ours("eager", function_of(source), *INPUTS)
    assert isinstance(found.value, GraphwrightError)


@pytest.mark.parametrize("use", [bool, int, float, range, np.asarray, pickle.dumps])
def test_a_traced_item_is_never_frozen(use):
    with pytest.raises(UnsupportedError, match=r"test_strided_tensor\.py"):
        on_ours("traced", lambda _, n: use(n), np.array(2))


def test_views_share_one_storage():
    a = ours.from_numpy(np.arange(12).reshape(3, 4))
    corner = a[1:3, 1:3]
    assert (a.stride(), a.t().stride()) == ((4, 1), (1, 4))
    assert (corner.storage_offset(), corner.stride()) == (5, (4, 1))
    assert corner.storage().tolist() == list(range(12))
    assert corner.storage().data_ptr() == a.data_ptr()


def test_numpy_and_dlpack_copy_nothing():
    real = torch.from_numpy(X.copy())
    mine = ours.from_dlpack(real.mT[1:])
    back = torch.from_dlpack(mine[0])
    back[0, 0] = -1
    assert real[1, 0, 0] == mine.numpy()[0, 0, 0] == np.asarray(mine)[0, 0, 0] == -1
    assert mine.stride() == real.mT.stride()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_their_aliases(duplicate):
    base = ours.from_numpy(X.copy())
    whole, row = duplicate([base, base[1]])
    row.zero_()
    assert not whole.numpy()[1].any()
    assert_same([base.numpy(), whole.numpy()[0]], [X, X[0]])


def test_memory_formats_and_dtype_views_match_torch():
    def layouts(module):
        x = module.from_numpy(X.copy())
        last = x[None].contiguous(memory_format=module.channels_last)
        made = [last, last.double(), x[1:].view(module.uint8), x.view(6, 10)[1:].view(module.int64)]
        return [(each.stride(), each.storage_offset(), each.tolist()) for each in made]

    assert layouts(ours) == layouts(torch)


@pytest.mark.parametrize("name", ["half", "bfloat16", "float", "double"])
def test_limits_match_torch(name):
    mine, real = (module.finfo(getattr(module, name)) for module in (ours, torch))
    for limit in ("bits", "eps", "min", "max", "tiny", "resolution"):
        assert getattr(mine, limit) == getattr(real, limit)


def test_modes_and_devices():
    with ours.no_grad(), ours.device("meta"):
        assert ours.get_default_device().type == "meta"
    assert ours.get_default_device() == ours.device("cpu")
    assert ours.no_grad(abs)(-1) == ours.inference_mode()(abs)(-1) == 1
    with pytest.raises(UnsupportedError, match="cuda"):
        ours.from_numpy(X).to("cuda")
