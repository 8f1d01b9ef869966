"""Writing small Caffe models. The caffemodel is encoded here, from caffe.proto's field numbers."""

import numpy as np


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _blob(array, old):
    data = _field(5, np.asarray(array, "<f4").tobytes())
    if not old:
        return _field(7, _field(1, b"".join(map(_varint, np.shape(array))))) + data
    sizes = (1, 1, 1, 1, *np.shape(array))[-4:]
    return b"".join(_varint(n << 3) + _varint(size) for n, size in enumerate(sizes, 1)) + data


def caffemodel(weights, old=False):
    """The file for the blobs of each layer, with the list ``layers`` if it is ``old``."""
    layer, name, blobs = (2, 4, 6) if old else (100, 1, 7)
    return b"".join(
        _field(
            layer,
            _field(name, key.encode()) + b"".join(_field(blobs, _blob(x, old)) for x in arrays),
        )
        for key, arrays in weights.items()
    )


class Net:
    def __init__(self, **inputs):
        self.random, self.weights = np.random.default_rng(0), {}
        self.inputs = {name: self.draw(*shape) for name, shape in inputs.items()}
        self.text = "".join(
            f'input: "{name}"\ninput_shape {{ dim: {list(shape)} }}\n'
            for name, shape in inputs.items()
        )

    def draw(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def add(self, name, kind, bottoms, settings="", *blobs, tops=None):
        """Append a layer, and give its blobs. One that is given as a shape is drawn."""
        ports = [f'bottom: "{x}"' for x in bottoms.split()]
        ports += [f'top: "{x}"' for x in (tops or name).split()]
        self.text += (
            f'layer {{\n name: "{name}" type: "{kind}" {" ".join(ports)}\n {settings}\n}}\n'
        )
        self.weights[name] = [self.draw(*x) if isinstance(x, tuple) else x for x in blobs]
        return self.weights[name]

    def save(self, folder):
        (folder / "net.prototxt").write_text(self.text)
        (folder / "net.caffemodel").write_bytes(caffemodel(self.weights))
        return folder / "net.caffemodel"


def classifier():
    net = Net(data=(1, 2, 8, 8))
    settings = "convolution_param { num_output: 4 kernel_size: 3 }"
    net.add("conv1", "Convolution", "data", settings, (4, 2, 3, 3), (4,))
    statistics = (4,), np.float32([2, 4, 6, 8]), np.float32([2])
    net.add("conv1/bn", "BatchNorm", "conv1", "", *statistics, tops="conv1")
    settings = "scale_param { bias_term: true }"
    net.add("conv1/scale", "Scale", "conv1", settings, (4,), (4,), tops="conv1")
    net.add("relu1", "ReLU", "conv1", tops="conv1")
    net.add("pool1", "Pooling", "conv1", "pooling_param { pool: AVE kernel_size: 3 stride: 2 }")
    net.add("drop1", "Dropout", "pool1", "dropout_param { dropout_ratio: 0.3 }", tops="pool1")
    net.add("fc", "InnerProduct", "pool1", "inner_product_param { num_output: 3 }", (3, 36), (3,))
    net.add("prob", "Softmax", "fc")
    return net


def detector(settings="code_type: CENTER_SIZE confidence_threshold: 0.5", places=1):
    """The head of an SSD for two images, with 48 priors and 3 classes."""
    net = Net(image=(2, 1, 24, 32), loc=(2, 192 * places), conf=(2, 144))
    net.add("cells", "Pooling", "image", "pooling_param { kernel_size: 8 stride: 8 }")
    boxes = "min_size: 10 max_size: 20 aspect_ratio: 2 variance: [0.1, 0.1, 0.2, 0.2] clip: true"
    net.add("priors", "PriorBox", "cells image", f"prior_box_param {{ {boxes} }}")
    nms = "num_classes: 3 keep_top_k: 12 nms_param { nms_threshold: 0.3 top_k: 14 }"
    settings = f"detection_output_param {{ {nms} {settings} }}"
    net.add("found", "DetectionOutput", "loc conf priors", settings)
    return net
