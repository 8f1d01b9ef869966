"""Sound TFLite files, and damage to their tables that leaves a well-formed flatbuffer."""

import numpy as np

from tests.mutation.edits import edit_bytes, edit_json
from tests.support import tflite_models
from tests.support.tflite import Builder, schema


def sound_files():
    """None has a WHILE: damage to its condition gives a valid model that never ends."""
    for name in ("running_sum", "branching", "sparse_layer", "lstm", "detector"):
        yield name, getattr(tflite_models, name)().content()
    yield "lstm_gates", tflite_models.lstm(norms=True, peepholes=True, width=2).content()
    yield "image", _image_model("float32").content()
    yield "quantised", _image_model("int8", scale=0.05).content()


def _image_model(dtype, **steps):
    file = Builder()
    x = file.input("image", (-1, 6, 6, 2), dtype, **steps)

    def add(kind, operands, table, shape, **options):
        y = file.tensor(f"net/{kind.lower()}/{kind}", shape, dtype, **steps)
        return file.add(kind, operands, table, outputs=[y], **options)

    weight = (tflite_models.normal(0, 4, 3, 3, 2) * (20 if steps else 1)).astype(dtype)
    bias = file.constant(np.int32([1, 2, 3, 4]), scale=0.0025) if steps else np.ones(4, dtype)
    strides = {"stride_h": 2, "stride_w": 2}
    y = add(
        "CONV_2D",
        [x, file.constant(weight, **steps), bias],
        "Conv2DOptions",
        (-1, 3, 3, 4),
        **strides,
    )
    y = add("PAD", [y, np.int32([[0, 0], [0, 1], [1, 0], [0, 0]])], None, (-1, 4, 4, 4))
    y = add(
        "MAX_POOL_2D",
        [y],
        "Pool2DOptions",
        (-1, 2, 2, 4),
        filter_height=2,
        filter_width=2,
        **strides,
    )
    y = add("RESHAPE", [y, np.int32([-1, 16])], None, (-1, 16))
    file.returns([y])
    file.signature("serving_default", {"image": x}, {"features": y})
    return file


def damage(random, data):
    while random.random() < 0.75:
        tree = _tree(schema.ModelT.InitFromPackedBuf(data, 0))
        what = "; ".join(edit_json(random, tree) for _ in range(random.choice([1, 1, 2])))
        try:
            return Builder.pack(_objects(tree)), what
        except Exception:  # The edit gave a field a value that its type cannot hold.
            continue
    return edit_bytes(random, data)


def _tree(item):
    """The schema's objects as dicts and lists."""
    if type(item).__module__ == schema.__name__:
        fields = {key: _tree(value) for key, value in vars(item).items() if value is not None}
        return {"class": type(item).__name__, **fields}
    if isinstance(item, bytes):
        return item.decode()
    if isinstance(item, np.ndarray | np.generic):
        return item.tolist()
    return list(map(_tree, item)) if isinstance(item, list) else item


def _objects(tree):
    if not isinstance(tree, dict):
        return list(map(_objects, tree)) if isinstance(tree, list) else tree
    fields = {key: _objects(value) for key, value in tree.items() if key != "class"}
    return getattr(schema, tree["class"])(**fields)
