"""Recurrent layers, packed sequences and attention, against real torch."""

import functools
from pathlib import Path

import pytest
import torch

from graphwright.errors import GraphwrightError
from graphwright.frontends.torch import export as torch_frontend
from graphwright.runtime import torch as ours
from tests.support.files import emit
from tests.support.routes import import_file
from tests.support.torch_models import TRACERS, Subject, random_inputs

PATH = Path(__file__).parents[2] / "data" / "sequence_models.py"
INPUTS = {
    "States": ("nt. .n.", [(2, 5, 3), (4, 2, 4)], [(3, 2, 3), (4, 3, 4)]),
    "Cells": ("n.", [(2, 3)], [(5, 3)]),
    "Packing": ("nt. n", [(3, 5, 3), [2, 4, 1]], [(2, 8, 3), [3, 6]]),
    "Attention": ("nt. sn.", [(2, 5, 4), (6, 2, 3)], [(3, 2, 4), (4, 3, 3)]),
    "Translator": (".s. .t.", [(2, 5, 4), (2, 3, 4)], [(2, 3, 4), (2, 6, 4)]),
}


@functools.cache
def subject(name):
    axes, *sets = INPUTS[name]
    return Subject(PATH, name, axes, *(random_inputs(*each) for each in sets))


@pytest.mark.parametrize("name", INPUTS)
def test_runs_eagerly(name):
    subject(name).assert_runs_eagerly()


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("name", INPUTS)
def test_converts(name, tracer, tmp_path):
    subject(name).assert_converts(tracer, ["numpy", "onnx"], tmp_path)


@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("name", ["States", "Packing"])
def test_stacked_layers_keep_their_keys_in_pytorch(name, tracer, tmp_path):
    model, inputs = subject(name).model, subject(name).input_sets[1]
    emit("pytorch", subject(name).trace(tracer), tmp_path)
    emitted = import_file(tmp_path / "model.py").Model().eval()
    emitted.load_state_dict(model.state_dict())
    torch.testing.assert_close(emitted(*inputs), model(*inputs))


@pytest.mark.parametrize("lengths", [[2, 0], [4, 1], [2], [1, 2]])
def test_packing_refuses_lengths_that_do_not_fit(lengths):
    with pytest.raises(GraphwrightError, match="lengths"):
        ours.nn.utils.rnn.pack_padded_sequence(ours.zeros(3, 2, 1), lengths)


def test_unpacking_never_cuts_a_sequence():
    packed = ours.nn.utils.rnn.pack_padded_sequence(ours.zeros(3, 2, 1), [3, 1])
    with pytest.raises(GraphwrightError, match="total_length"):
        ours.nn.utils.rnn.pad_packed_sequence(packed, total_length=2)


def test_a_projection_is_traced_and_torch_is_left_as_it_was():
    layer, x = torch.nn.LSTM(3, 4, proj_size=2).eval(), torch.ones(3, 2, 3)
    shapes = {key: tuple(weight.shape) for key, weight in layer.state_dict().items()}
    own = ours.nn.LSTM(3, 4, proj_size=2).state_dict()
    assert [(key, tuple(weight.shape)) for key, weight in own.items()] == list(shapes.items())
    assert torch_frontend.trace(layer, (x,)).outputs[0].shape == (3, 2, 2)
    packed, _ = layer(torch.nn.utils.rnn.pack_padded_sequence(x, [3, 1]))
    assert packed.data.shape == (4, 2)
