"""The layers that change images only in training."""

from __future__ import annotations

from graphwright.frontends.keras.layers import resizing
from graphwright.frontends.keras.layers.releases import (
    IMAGE_LAYERS_REWRITTEN,
    PREDICT_OBEYS_TRAINING,
    RANDOM_CROP_CROPS_FIRST,
    RANDOM_CROP_DOES_NOTHING,
)
from graphwright.frontends.keras.registry import Call, converter
from graphwright.ir import Value
from graphwright.ir.ops.rules import cast

_CASTING = (
    *("Mosaic", "RandomElasticTransform", "RandomFlip", "RandomGaussianBlur", "RandomPerspective"),
    *("RandomRotation", "RandomSharpness", "RandomShear", "RandomTranslation", "RandomZoom"),
    *("AugMix", "CutMix", "RandAugment", "RandomErasing", "Solarization"),
)
"""These turn integers into floats even in ``predict``."""
_ONCE_CASTING = ("RandomBrightness", "RandomContrast")
_OTHERS = (
    *("Equalization", "MaxNumBoundingBoxes", "MixUp"),
    *("RandomColorDegeneration", "RandomColorJitter", "RandomGrayscale"),
    *("RandomHeight", "RandomHue", "RandomInvert", "RandomPosterization", "RandomSaturation"),
    "RandomWidth",
)


def _check_call(call: Call) -> None:
    is_obeyed = call.version == 2 or call.release >= PREDICT_OBEYS_TRAINING
    if is_obeyed and any([call.kwargs.get("training"), *call.args[1:]]):
        call.refuse("a call with training=True")
    if any(isinstance(x, dict) for x in [*call.args, *call.kwargs.values()]):
        call.refuse("a dict of images and their labels")


@converter(*_CASTING, *_ONCE_CASTING, *_OTHERS)
def augmentation(call: Call) -> Value:
    """Their settings all say what happens in training, so none is read."""
    _check_call(call)
    is_old = call.release < IMAGE_LAYERS_REWRITTEN
    casts = call.kind in _CASTING or (is_old and call.kind in _ONCE_CASTING)
    return cast(call.input, call.dtype) if casts else call.input


@converter("RandomCrop")
def random_crop(call: Call) -> Value:
    _check_call(call)
    if call.release >= RANDOM_CROP_DOES_NOTHING:
        return call.input
    size = (call.config["height"], call.config["width"])
    if call.release < RANDOM_CROP_CROPS_FIRST and call.input.shape[1:3] != size:
        call.refuse("a change of size, in a file from before Keras 2.7,")
    return resizing.crop_and_resize(call, corner_only=call.release >= IMAGE_LAYERS_REWRITTEN)
