"""Write the fixtures with real Keras: ``python make_fixtures.py keras|tf_keras FOLDER [NAME...]``.

Each model is saved in both formats beside its inputs and outputs. The applications are too large
to keep, and are written only when named.
"""

import importlib
import sys
from pathlib import Path

import numpy as np

keras = importlib.import_module(sys.argv[1])
L = keras.layers
VERSION = 2 if sys.argv[1] == "tf_keras" else 3


def sequential():
    return keras.Sequential(
        [
            keras.Input((10, 8, 3), name="image"),
            L.Conv2D(4, 3, strides=2, padding="same", activation="relu", name="stem"),
            L.BatchNormalization(name="norm"),
            L.SeparableConv2D(3, 3, padding="same"),
            L.AveragePooling2D(3, 2, padding="same"),
            L.Flatten(),
            L.Dropout(0.5),
            L.Dense(3, name="head"),
        ]
    )


def unet():
    image = keras.Input((8, 8, 2), name="image")
    skip = L.Conv2D(3, 3, padding="same", activation="relu")(image)
    x = L.Conv2D(4, 3, padding="same", activation="relu")(L.MaxPooling2D()(skip))
    up = L.Conv2DTranspose(3, 3, strides=2, padding="same")(x)
    x = L.Concatenate()([up, skip, L.UpSampling2D()(x)])
    return keras.Model(image, L.Conv2D(2, 1, activation="sigmoid", name="regions")(x))


def nested():
    """A partly frozen model called twice, which holds a Sequential and has two outputs."""
    tail = keras.Sequential([L.Dense(4), L.BatchNormalization()], name="tail")
    inner = keras.Input((4,))
    x = L.BatchNormalization()(L.Dense(4, trainable=False)(inner))
    x = L.Dense(4, activation="tanh", name="mix")(x)
    tower = keras.Model(inner, [x, tail(x)], name="tower")
    left, right = keras.Input((4,), name="left"), keras.Input((4,), name="right")
    (a, b), (c, d) = tower(left), tower(right)
    return keras.Model([left, right], [L.Subtract(name="gap")([a, d]), b, c])


def shared():
    """One layer in a chain and in a nested model; dicts in and out; arithmetic on tensors."""
    dense = L.Dense(3, activation="tanh", name="twice")
    inner = keras.Input((3,))
    block = keras.Model(inner, L.Dense(3)(dense(inner)), name="block")
    b, a = keras.Input((3,), name="b"), keras.Input((3,), name="a")
    x = dense(L.Dense(3)(dense(b)))
    y = L.Add()([L.Dense(3)(block(x)), a]) + x * 2.0
    return keras.Model({"b": b, "a": a}, {"y": y, "x": x})


def tagger():
    """A mask that passes into and out of a nested model."""
    words = keras.Input((None,), dtype="int32", name="words")
    encoder = keras.Sequential([L.Dense(4), L.Bidirectional(L.LSTM(3, return_sequences=True))])
    x = encoder(L.Embedding(9, 4, mask_zero=True)(words))
    return keras.Model(words, [L.TimeDistributed(L.Dense(2), name="tags")(x), L.GRU(2)(x)])


def transformer():
    tokens = keras.Input((5, 6), name="tokens")
    x = L.LayerNormalization()(L.Add()([tokens, L.MultiHeadAttention(2, 3)(tokens, tokens)]))
    y = L.Dense(6)(L.Dense(8, activation="gelu")(x))
    return keras.Model(tokens, L.LayerNormalization()(L.Add()([x, y])))


class Gain(L.Layer):
    def __init__(self, shift=0.5, **kwargs):
        super().__init__(**kwargs)
        self.shift = shift

    def build(self, shape):
        self.gain = self.add_weight(name="gain", shape=(shape[-1],))

    def call(self, x):
        return x * self.gain + self.shift

    def get_config(self):
        return {**super().get_config(), "shift": self.shift}


def custom():
    # Compiled from text, so that the stored bytecode names no file.
    square = L.Lambda(eval("lambda x: x * x"), name="square")
    return keras.Sequential([keras.Input((3,), name="x"), L.Dense(3, name="first"), Gain(), square])


def application(name):
    make = getattr(keras.applications, name)
    return make(weights=None, input_shape=(64, 64, 3), classes=10, classifier_activation=None)


def redraw(model, rng):
    """Fresh layers have zero biases and unit variances, which would hide faults."""
    for weight in model.weights:
        shape = tuple(weight.shape)
        if len(shape) > 1:
            depthwise = len(shape) == 4 and shape[-1] == 1
            fan_in = np.prod(shape[: -2 if depthwise else -1])
            weight.assign(rng.normal(0, fan_in**-0.5, shape).astype("float32"))
        elif "variance" in weight.name or "gamma" in weight.name:
            weight.assign(rng.uniform(0.7, 1.4, shape).astype("float32"))
        elif shape:
            weight.assign(rng.normal(0, 0.2, shape).astype("float32"))
    for layer in model.layers:
        if isinstance(layer, L.Normalization):
            layer.finalize_state()  # It computes with a copy of its weights.


def draw(tensor, rng):
    shape = [3, *(size or 6 for size in tensor.shape[1:])]
    if "int" not in str(tensor.dtype):
        return rng.normal(size=shape).astype("float32")
    words = rng.integers(1, 9, shape).astype("int32")
    words[0, -2:] = words[1, :2] = words[1, 3] = 0
    return words


def calibrate(model, images):
    """Without true statistics, a deep network's output soon stops depending on its input."""
    for layer in model.layers:
        if isinstance(layer, L.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)


def flatten(tensors):
    if isinstance(tensors, dict):
        return [tensors[key] for key in sorted(tensors)]
    return list(tensors) if isinstance(tensors, list | tuple) else [tensors]


def write(name, model, folder):
    rng = np.random.default_rng(0)
    redraw(model, rng)
    inputs = [draw(tensor, rng) for tensor in model.inputs]
    if name not in SMALL:
        inputs = [x * 64 + 128 for x in inputs]
        calibrate(model, inputs[0])
    fed = dict(zip("ab", inputs)) if name == "shared" else inputs if inputs[1:] else inputs[0]
    arrays = {f"input_{i}": x for i, x in enumerate(inputs)}
    arrays |= {f"output_{i}": np.asarray(y) for i, y in enumerate(flatten(model(fed)))}
    np.savez(folder / f"{name}.k{VERSION}.npz", **arrays)
    # In an .h5 file, Keras 2 loses the calls of a layer that two models share.
    for suffix in ["keras"] if (name, VERSION) == ("shared", 2) else ["keras", "h5"]:
        model.save(str(folder / f"{name}.k{VERSION}.{suffix}"))


SMALL = {f.__name__: f for f in (sequential, unet, nested, shared, tagger, transformer, custom)}

if __name__ == "__main__":
    for name in sys.argv[3:] or SMALL:
        write(name, SMALL[name]() if name in SMALL else application(name), Path(sys.argv[2]))
