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

_LONGEST_TABLE = 1 << 12
"""A longer one is left to folding, which comes after the limits on size are checked."""


def yolo(call: Call) -> Value:
    section = call.section
    anchors = _anchors(call)
    mask = section.integers("mask", range(len(anchors)))
    if not all(0 <= index < len(anchors) for index in mask):
        raise ModelError(f"mask must hold indices below num, which is {len(anchors)}")
    x, y, size, objectness, classes = _fields(call, len(mask))
    if section.flag("new_coords"):  # The layer before has applied the logistic function.
        size = size * size * 4
    else:
        x, y, objectness, classes = map(op.Sigmoid, (x, y, objectness, classes))
        size = op.Exp(size)
    if (scale := section.number("scale_x_y", 1.0)) != 1:
        x, y = (offset * scale - (scale - 1) / 2 for offset in (x, y))
    size = _scaled(call, size, anchors[mask], call.data.shape[2:])
    return _rows(call, x, y, size, objectness, classes)


def region(call: Call) -> Value:
    """YOLOv2's head, whose anchors are measured in cells."""
    section = call.section
    section.refuse("tree", "background", "classfix")
    section.refuse("coords", unless="4")
    if not section.flag("softmax"):
        raise UnsupportedError("softmax=0 is not supported: Darknet's versions differ on it")
    anchors = _anchors(call)
    x, y, size, objectness, classes = _fields(call, len(anchors))
    x, y, objectness = map(op.Sigmoid, (x, y, objectness))
    size = _scaled(call, op.Exp(size), anchors, call.image.shape[2:])
    return _rows(call, x, y, size, objectness, op.Softmax(classes, axis=-1))


def _anchors(call: Call) -> Array:
    count, sizes = call.section.integer("num", 1), call.section.numbers("anchors")
    if len(sizes) < 2 * count:
        raise ModelError(f"num={count} needs {2 * count} numbers in anchors, not {len(sizes)}")
    return np.array(sizes[: 2 * count], FLOAT32).reshape(count, 2)


def _fields(call: Call, anchors: int) -> list[Value]:
    """x, y, the size, the objectness and the classes, each by sample, row, column and anchor."""
    x, classes = call.image, call.section.integer("classes", 20)
    batch, channels, rows, columns = x.shape
    if channels != (needed := anchors * (5 + classes)):
        raise ModelError(
            f"{anchors} anchors and {classes} classes need filters={needed} in the layer before, "
            f"which has {channels}"
        )
    x = op.Reshape(op.Transpose(x, perm=(0, 2, 3, 1)), [batch, rows, columns, anchors, 5 + classes])
    return op.Split(x, [1, 1, 2, 1, classes], axis=4)


def _scaled(call: Call, size: Value, anchors: Array, whole: Sequence[Dim]) -> Value:
    height, width = whole
    size = size * call.stored("anchors", anchors, Role.BUFFER)
    if isinstance(height, int) and isinstance(width, int):
        return size / call.stored("extent", np.array([width, height], FLOAT32), Role.BUFFER)
    return size / as_value([width, height], FLOAT32)


def _rows(call: Call, x: Value, y: Value, size: Value, objectness: Value, classes: Value) -> Value:
    batch, rows, columns, anchors, count = classes.shape
    x = (x + _indices(call, "columns", columns, 2)) / columns
    y = (y + _indices(call, "rows", rows, 3)) / rows
    joined = op.Concat(x, y, size, objectness, objectness * classes, axis=4)
    return op.Reshape(joined, [batch, rows * columns * anchors, 5 + count])


def _indices(call: Call, name: str, count: Dim, later_axes: int) -> Value:
    """The numbers below ``count``, along an axis that has ``later_axes`` after it."""
    ones = [1] * later_axes
    if isinstance(count, int) and count <= _LONGEST_TABLE:
        return call.stored(name, np.arange(count, dtype=FLOAT32).reshape(-1, *ones), Role.BUFFER)
    return op.Reshape(op.Cast(op.Range(0, count, 1), to=FLOAT32), [count, *ones])
