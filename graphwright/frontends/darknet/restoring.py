"""Restoring what OpenCV loses of a result, from the values that it computed just before.

Its logistic activation and its box centres are accurate to a rounding step of 1 however small they
are, which is too coarse to hold each item to a share of its own size. No item moves by more than
that step here, so OpenCV's result remains the reference.
"""

from __future__ import annotations

import numpy as np

from graphwright.frontends.darknet.cfg import Section
from graphwright.ir.types import FLOAT32, Array

_STEP = np.finfo(FLOAT32).eps


def logistic(y: Array, logits: Array) -> Array:
    return _within_a_step(y, _sigmoid(logits).reshape(y.shape))


def yolo(section: Section, rows: Array, image: Array, raw: Array, *logits: Array) -> Array:
    """``raw`` is the head's input with its channels last, and ``logits`` that before a logistic."""
    grid = np.array(raw.shape[2:0:-1], FLOAT32)
    for before in logits:
        raw = logistic(raw, before.transpose(0, 2, 3, 1))
    fields, precise = raw.reshape(rows.shape), rows.copy()
    if section.flag("new_coords"):
        mask = [int(index) for index in str(section.settings["mask"]).split(",")]
        sizes = np.array(section.numbers("anchors"), FLOAT32)
        anchors = np.resize([sizes[2 * i : 2 * i + 2] for i in mask], (len(rows), 2))
        precise[:, 2:4] = (2 * fields[:, 2:4]) ** 2 * anchors / image.shape[:0:-1]
        precise[:, 4:] = fields[:, 4:]
        precise[:, 5:] *= fields[:, 4:5]
    else:
        fields = _sigmoid(fields[:, :2])
    precise[:, :2] = fields[:, :2] / grid  # Only the first row and column come near zero.
    return _within_a_step(rows, precise)


def region(rows: Array, raw: Array) -> Array:
    """OpenCV cannot be kept from suppressing a region's scores, so they come from its raw head."""
    logits = raw.reshape(rows.shape)[:, 5:]
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.hstack([rows[:, :5], rows[:, 4:5] * powers / powers.sum(-1, keepdims=True)])


def _sigmoid(x: Array) -> Array:
    return np.exp(-np.logaddexp(0, -x.astype(np.float64))).astype(FLOAT32)


def _within_a_step(y: Array, precise: Array) -> Array:
    return np.where(np.abs(precise - y) <= _STEP, precise, y)
