"""The converters. Importing this package fills ``registry.CONVERTERS``."""

from graphwright.frontends.tensorflow.operators import (
    arithmetic,
    arrays,
    detection,
    images,
    layers,
    lists,
    plumbing,
    recurrent,
    resources,
)

__all__ = [
    "arithmetic",
    "arrays",
    "detection",
    "images",
    "layers",
    "lists",
    "plumbing",
    "recurrent",
    "resources",
]
