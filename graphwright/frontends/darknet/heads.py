"""Decoding detection heads.

A head gives a row for each cell and anchor, in that order: the box's centre and size as shares of
the image, its objectness, and for each class its probability times the objectness.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphwright.errors import ModelError, UnsupportedError
from graphwright.frontends.darknet.call import Call
from graphwright.ir import Dim, Role, Value, op
from graphwright.ir.builder import as_value
from graphwright.ir.types import FLOAT32, Array

_LARGEST_GRID = 1 << 14
"""A larger one is left to folding, which comes after the limits on size are checked."""


def yolo(call: Call) -> Value:
    section = call.section
    anchors = _anchors(call)
    mask = section.integers("mask", range(len(anchors)))
    if not all(0 <= index < len(anchors) for index in mask):
        raise ModelError(f"mask must hold indices below num, which is {len(anchors)}")
    centre, size, objectness, classes = _fields(call, len(mask))
    if section.flag("new_coords"):  # The layer before has applied the logistic function.
        size = size * size * 4
    else:
        centre, objectness, classes = map(op.Sigmoid, (centre, objectness, classes))
        size = op.Exp(size)
    if (scale := section.number("scale_x_y", 1.0)) != 1:
        centre = centre * scale - (scale - 1) / 2
    size = _scaled(call, size, anchors[mask], call.data.shape[2:])
    return _rows(call, centre, size, objectness, classes)


def region(call: Call) -> Value:
    """YOLOv2's head, whose anchors are measured in cells."""
    section = call.section
    section.refuse("tree", "background", "classfix")
    section.refuse("coords", unless="4")
    if not section.flag("softmax"):
        raise UnsupportedError("softmax=0 is not supported: Darknet's versions differ on it")
    anchors = _anchors(call)
    centre, size, objectness, classes = _fields(call, len(anchors))
    centre, objectness = map(op.Sigmoid, (centre, objectness))
    size = _scaled(call, op.Exp(size), anchors, call.image.shape[2:])
    return _rows(call, centre, size, objectness, op.Softmax(classes, axis=-1))


def _anchors(call: Call) -> Array:
    count, sizes = call.section.integer("num", 1), call.section.numbers("anchors")
    if len(sizes) < 2 * count:
        raise ModelError(f"num={count} needs {2 * count} numbers in anchors, not {len(sizes)}")
    return np.array(sizes[: 2 * count], FLOAT32).reshape(count, 2)


def _fields(call: Call, anchors: int) -> list[Value]:
    """The centre, the size, the objectness and the classes, by sample, row, column and anchor."""
    x, classes = call.image, call.section.integer("classes", 20)
    _, channels, rows, columns = x.shape
    if channels != (needed := anchors * (5 + classes)):
        raise ModelError(
            f"{anchors} anchors and {classes} classes need filters={needed} in the layer before, "
            f"which has {channels}"
        )
    x = op.Reshape(op.Transpose(x, perm=(0, 2, 3, 1)), [-1, rows, columns, anchors, 5 + classes])
    return op.Split(x, [2, 2, 1, classes], axis=4)


def _scaled(call: Call, size: Value, anchors: Array, whole: Sequence[Dim]) -> Value:
    height, width = whole
    size = size * call.stored("anchors", anchors, Role.BUFFER)
    if isinstance(height, int) and height == width:
        return size / width
    if isinstance(height, int) and isinstance(width, int):
        return size / call.stored("extent", np.array([width, height], FLOAT32), Role.BUFFER)
    return size / as_value([width, height], FLOAT32)


def _rows(call: Call, centre: Value, size: Value, objectness: Value, classes: Value) -> Value:
    _, rows, columns, anchors, count = classes.shape
    cells = columns if columns == rows else as_value([columns, rows], FLOAT32)
    centre = (centre + _grid(call, rows, columns)) / cells
    joined = op.Concat(centre, size, objectness, objectness * classes, axis=4)
    return op.Reshape(joined, [-1, rows * columns * anchors, 5 + count])


def _grid(call: Call, rows: Dim, columns: Dim) -> Value:
    """The column and the row of each cell, for all anchors."""
    if isinstance(rows, int) and isinstance(columns, int) and rows * columns <= _LARGEST_GRID:
        places = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1)
        return call.stored("grid", places[:, :, None].astype(FLOAT32), Role.BUFFER)
    x, y = (op.Cast(op.Range(0, count, 1), to=FLOAT32) for count in (columns, rows))
    across, down = np.eye(2, dtype=FLOAT32)
    return op.Reshape(x, [columns, 1, 1]) * across + op.Reshape(y, [rows, 1, 1, 1]) * down
