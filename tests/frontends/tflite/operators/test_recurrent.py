import numpy as np
import pytest

import graphwright as gw
from tests.support.tflite import Builder
from tests.support.tflite_models import assert_stream_matches, lstm, lstm_weights, normal


def assert_matches(file, tmp_path, outputs=None, gain=1):
    shapes = [file.graph.tensors[x].shape for x in file.graph.inputs]
    calls = ([gain * normal([call, i], *s) for i, s in enumerate(shapes)] for call in range(3))
    return assert_stream_matches(file.save(tmp_path / "m.tflite", outputs), *calls)


@pytest.mark.parametrize("seed", range(24))
def test_lstm_on_random_options(tmp_path, seed):
    random = np.random.default_rng(seed)
    flags = ("norms", "time_major", "coupled", "peepholes")
    form = {flag: bool(random.random() < 0.35) for flag in flags}
    form |= [{}, {}, {"width": 2}, {"diagonal": True}][seed % 4]
    activation = str(random.choice(["TANH", "TANH", "RELU", "RELU6", "RELU_N1_TO_1"]))
    cell_clip = float(random.choice([0, 0.4, 10]))
    assert_matches(lstm(cell_clip=cell_clip, activation=activation, **form), tmp_path)


@pytest.mark.parametrize("cell_clip", [0.0, 10.0])
def test_a_plain_lstm_is_a_layer_in_pytorch(tmp_path, cell_clip):
    path = lstm(cell_clip=cell_clip).save(tmp_path / "m.tflite")
    assert str(gw.convert(path, tmp_path / "out")).startswith("verified")
    assert "nn.LSTM(3, 4" in (tmp_path / "out" / "model.py").read_text()


def test_a_cell_that_reaches_the_usual_clip(tmp_path):
    """Keras's layers all have a clip of 10. The cell fills for three calls, and then drains."""
    path = lstm(cell_clip=10.0).save(tmp_path / "m.tflite")
    x = np.repeat(20 * normal(5, 2, 1, 3), 5, axis=1)
    graph = assert_stream_matches(path, *[[x]] * 3, [x / 10], [x / 20])
    state = {"lstm_c": np.full((2, 4), 9.5, np.float32)}
    assert gw.compile(graph, engine="numpy").run({"x": x, **state})["next_lstm_c"].max() == 10


@pytest.mark.parametrize("filled", [False, True])
def test_a_free_batch_needs_states_that_each_call_fills(tmp_path, filled):
    file = Builder()
    x, states = file.input("x", (-1, 5, 3)), [file.variable(name, (2, 4)) for name in "hc"]
    if filled:
        sizes, wanted = (file.tensor(None, (n,), "int32") for n in (3, 2))
        first = file.tensor(None, (1,), "int32")
        file.add("SHAPE", [x], "ShapeOptions", outputs=[sizes], out_type="int32")
        file.add("SLICE", [sizes, np.int32([0]), np.int32([1])], outputs=[first])
        file.add("CONCATENATION", [first, np.int32([4])], "ConcatenationOptions", outputs=[wanted])
        for state in states:
            file.add("FILL", [wanted, np.float32(0)], outputs=[state])
    y = file.add(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        [x, *lstm_weights(0, 3, 4, 4), *states],
        "UnidirectionalSequenceLSTMOptions",
        fused_activation_function="TANH",
    )
    calls = ([normal(seed, 2, 5, 3)] for seed in range(3))
    graph = assert_stream_matches(file.save(tmp_path / "m.tflite", [y]), *calls)
    assert (len(graph.state), str(graph.inputs[0].shape[0])) == (
        (0, "batch") if filled else (2, "2")
    )


def test_a_single_step(tmp_path):
    file = Builder()
    operands = [file.input("x", (2, 3)), *lstm_weights(0, 3, 4, 4)]
    operands += [file.variable("h", (2, 4)), file.variable("c", (2, 4))]
    y = file.add("LSTM", operands, "LSTMOptions", fused_activation_function="TANH")
    assert_matches(file, tmp_path, [y])


@pytest.mark.parametrize("aux", ["none", "backward input", "weighted"])
@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize("kind", ["LSTM", "RNN"])
def test_both_directions(tmp_path, kind, merged, aux):
    # LiteRT misplaces the states of a batch-major LSTM whose outputs are merged.
    file, time_major = Builder(), merged or aux == "backward input"
    shape = (5, 2, 3) if time_major else (2, 5, 3)
    operands = [file.input("x", shape)]
    if kind == "LSTM":
        operands += lstm_weights(0, 3, 4, 4) + lstm_weights(1, 3, 4, 4, peepholes=True)
        operands += [file.variable(f"state{i}", (2, 4)) for i in range(4)]
    else:
        for i in range(2):
            operands += [normal(i, 4, 3), normal(i, 4, 4) / 2, normal(i, 4)]
            operands.append(file.variable(f"state{i}", (2, 4)))
    operands.append(None if aux == "none" else file.input("aux", shape))
    count = 8 if kind == "LSTM" else 2
    operands += [normal(9 + i, 4, 3) if aux == "weighted" else None for i in range(count)]
    outputs = [file.tensor() for _ in range(2 - merged)]
    file.add(
        f"BIDIRECTIONAL_SEQUENCE_{kind}",
        operands,
        f"BidirectionalSequence{kind}Options",
        outputs=outputs,
        fused_activation_function="TANH",
        merge_outputs=merged,
        time_major=time_major,
    )
    assert_matches(file, tmp_path, outputs)


@pytest.mark.parametrize("activation", ["TANH", "RELU", "RELU_N1_TO_1"])
@pytest.mark.parametrize("shape", [(2, 3), (2, 5, 3)])
def test_rnn(tmp_path, shape, activation):
    file = Builder()
    weights = [normal(0, 4, 3), normal(1, 4, 4) / 2, normal(2, 4)]
    operands = [file.input("x", shape), *weights, file.variable("h", (2, 4))]
    kind, table = ("RNN", "") if len(shape) == 2 else ("UNIDIRECTIONAL_SEQUENCE_RNN", "Sequence")
    y = file.add(kind, operands, f"{table}RNNOptions", fused_activation_function=activation)
    assert_matches(file, tmp_path, [y])


@pytest.mark.parametrize("rank", [1, 2])
def test_svdf(tmp_path, rank):
    file = Builder()
    weights = [normal(0, 4, 3), normal(1, 4, 2), normal(2, 4 // rank)]
    operands = [file.input("x", (2, 3)), *weights, file.variable("state", (2, 8))]
    y = file.add("SVDF", operands, "SVDFOptions", rank=rank, fused_activation_function="RELU")
    assert_matches(file, tmp_path, [y])
