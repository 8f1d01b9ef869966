"""Small Darknet models. A cfg is written with spaces for its line breaks."""

from pathlib import Path

import numpy as np

DETECTOR = """
[net] width=16 height=8 channels=3
[convolutional] batch_normalize=1 filters=8 size=3 stride=2 pad=1 activation=leaky
[route] layers=-1 groups=2 group_id=1
[convolutional] filters=4 groups=4 size=3 pad=1 activation=mish
[shortcut] from=0
[dropout] probability=.25
[maxpool] size=2 stride=2
[convolutional] filters=14 activation=linear
[yolo] mask=1,2 anchors=2,3,4,5,6,7 num=3 classes=2 scale_x_y=1.1
[route] layers=-3
[upsample]
[route] layers=-1,2
[convolutional] filters=7
[yolo] mask=0 anchors=2,3,4,5,6,7 num=3 classes=2 new_coords=1
"""
CLASSIFIER = """
[net] width=4 height=4 channels=4
[reorg] stride=2
[convolutional] filters=3 activation=relu
[maxpool] size=3
[connected] output=5 activation=swish
[softmax]
[cost]
"""


def drawn(*shapes):
    random = np.random.default_rng(0)
    return [random.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]


def detector_weights():
    arrays = drawn(8, (3, 8), (8, 27), 4, (4, 9), 14, (14, 4), 7, (7, 8))
    arrays[1] = np.abs(arrays[1]) + 0.1
    return arrays


def classifier_weights():
    return drawn(3, (3, 16), 5, (5, 12))


def cfg_bytes(cfg):
    return "\n".join(cfg.split()).encode() + b"\n"


def weights_bytes(arrays, header=(0, 2, 0, 0, 0)):
    return np.int32(header).tobytes() + b"".join(np.float32(x).tobytes() for x in arrays)


def write(cfg, arrays=(), **header):
    """Write net.cfg and net.weights in the working directory."""
    Path("net.cfg").write_bytes(cfg_bytes(cfg))
    Path("net.weights").write_bytes(weights_bytes(arrays, **header))
