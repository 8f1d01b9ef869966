"""The converters, which are declared by importing their modules."""

from graphwright.frontends.caffe.layers import (
    arithmetic,
    detection,
    layout,
    linear,
    normalization,
    recurrent,
    resampling,
)
from graphwright.frontends.caffe.registry import CONVERTERS

__all__ = [
    "CONVERTERS",
    "arithmetic",
    "detection",
    "layout",
    "linear",
    "normalization",
    "recurrent",
    "resampling",
]
