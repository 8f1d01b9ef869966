"""Decoding image files, through Pillow."""

from __future__ import annotations

import io

import numpy as np

from graphwright.errors import UnsupportedError
from graphwright.ir import dims
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import check_choice
from graphwright.ir.registry import primitive
from graphwright.ir.types import Array, Shape

_CHANNELS = {"RGB": 3, "BGR": 3, "Grayscale": 1}
_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
"""The standard's formats. Some others that Pillow knows would start an outside program."""


def _image_shape(_: Value, *, pixel_format: str) -> Shape:
    check_choice("pixel_format", pixel_format, _CHANNELS)
    return dims.fresh(), dims.fresh(), _CHANNELS[pixel_format]


@primitive("ImageDecoder", shape=_image_shape, dtype=np.dtype(np.uint8))
def decode_image(encoded: Array, *, pixel_format: str = "RGB") -> Array:
    """Height, width and channels. A file that cannot be decoded gives an empty image."""
    try:
        from PIL import Image
    except ImportError:
        raise UnsupportedError(
            "ImageDecoder needs Pillow: pip install 'graphwright[image]'"
        ) from None
    try:
        with Image.open(io.BytesIO(encoded.tobytes()), formats=_FORMATS) as image:
            if image.mode.startswith(("I", "F")):
                raise UnsupportedError("ImageDecoder takes only grey images of 8 bits a pixel")
            converted = image.convert("L" if pixel_format == "Grayscale" else "RGB")
            pixels = np.atleast_3d(np.asarray(converted))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return np.zeros((0, 0, _CHANNELS[pixel_format]), np.uint8)
    return pixels[..., ::-1] if pixel_format == "BGR" else pixels
