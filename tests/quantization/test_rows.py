"""Streaming the data, and holding some of it out."""

import tracemalloc

import numpy as np
import pytest

import graphwright as gw
from graphwright.quantization.rows import Rows
from tests.support.float_models import classifier, images
from tests.support.models import parse


def numbered(count):
    return {"x": np.broadcast_to(np.arange(count)[:, None, None, None] * 1.0, (count, 3, 8, 8))}


def numbers(rows, which):
    return [int(row[0, 0, 0]) for batch in rows.batches(which) for row in batch["x"]]


@pytest.mark.parametrize("symbolic", [(0,), False], ids=["any batch", "a batch of 1"])
@pytest.mark.parametrize(("count", "held"), [(1, 0), (4, 0), (5, 1), (100, 20), (400, 64)])
def test_each_row_is_either_calibrated_on_or_held_out(symbolic, count, held):
    rows = Rows(gw.load(classifier(symbolic)), numbered(count), calibrates=True)
    seen, unseen = numbers(rows, rows.calibration), numbers(rows, rows.held_out)
    assert len(unseen) == held and sorted(seen + unseen) == list(range(count))
    assert rows.sample()["x"].dtype == np.float32


def test_a_signal_is_not_cut_into_rows():
    model = parse("g (float[n] x) => (float[n] y) { y = Softmax (x) }")
    rows = Rows(gw.load(model), {"x": np.ones(100, np.float32)}, calibrates=True)
    assert [batch["x"].shape for batch in rows.batches(rows.calibration)] == [(100,)]


def test_a_pass_holds_one_batch_at_a_time():
    data = numbered(20_000)
    rows = Rows(gw.load(classifier()), data, calibrates=True)
    tracemalloc.start()
    total = sum(len(batch["x"]) for batch in rows.batches(rows.calibration))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert total == 20_000 - 64 and peak < data["x"].nbytes / 20


@pytest.mark.parametrize("item", [np.nan, np.inf])
@pytest.mark.parametrize("row", range(5))
def test_an_item_that_is_not_finite_is_refused_wherever_it_lies(item, row):
    data = images(5)
    data["x"][row, 1, 2, 3] = item
    with pytest.raises(gw.GraphwrightError, match=f"'x' holds {item} in row {row}"):
        gw.quantize(classifier(), "int8", data)
