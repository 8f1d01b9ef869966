"""A short, seeded run of ``benchmarks.spoiling``."""

import numpy as np
import onnx

import graphwright as gw
from benchmarks import spoiling
from tests.verification.models import model, normal

NET = """
net (int64[batch, n] ids, int64 rate) => (float[] y)
<int64 pad = {0}, int64 low = {8000}, int64[1] last = {2}, float hidden = {-10000}> {
    embedded = Gather (table, ids)
    normed = LayerNormalization <epsilon = 0.001> (embedded, gain, shift)
    channels = Transpose <perm = [0, 2, 1]> (normed)
    is_low = Equal (rate, low)
    mixed = If (is_low) <
        then_branch = a () => (float[] p) { p = Conv <pads = [1, 1]> (channels, slow) },
        else_branch = b () => (float[] q) { q = Conv <pads = [2, 2]> (channels, fast) }>
    active = LeakyRelu <alpha = 0.1> (mixed)
    rows = Transpose <perm = [0, 2, 1]> (active)
    scores = MatMul (rows, head)
    is_pad = Equal (ids, pad)
    column = Unsqueeze (is_pad, last)
    y = Where (column, hidden, scores)
}
"""
SHAPES = {
    "table": (500, 8),
    "gain": (8,),
    "shift": (8,),
    "slow": (6, 8, 3),
    "fast": (6, 8, 5),
    "head": (6, 3),
}


def test_no_fault_that_matters_is_verified(tmp_path):
    path = tmp_path / "net.onnx"
    onnx.save(model(NET, **{name: normal(*shape) for name, shape in SHAPES.items()}), path)
    ids = np.arange(1, 500)[None]
    sets = [{"ids": ids, "rate": np.array(rate)} for rate in (8000, 16000)]
    results = list(spoiling.trials(path, sets, ways=30, seed=0))
    assert sum(result.moved >= spoiling.MATTERS for result in results) >= 15
    assert [result for result in results if result.is_missed] == []
    assert spoiling.status_of(gw.convert, path, tmp_path / "out.onnx") == "verified"
