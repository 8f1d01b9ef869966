"""Ops that make or pass on constants."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.onnx.registry import Call, converter
from graphwright.ir.builder import op
from graphwright.ir.graph import Role, Value, constant
from graphwright.ir.types import FLOAT32, INT64, STRING, Array

_LISTED_DTYPES = {"float": FLOAT32, "int": INT64, "string": STRING}


@converter("Constant")
def constant_node(_: Call, **forms: Any) -> Value:
    if len(forms) != 1:
        raise ModelError(f"it needs exactly one value, not {len(forms)}")
    ((form, given),) = forms.items()
    data = np.asarray(given, _LISTED_DTYPES.get(form.removeprefix("value_").removesuffix("s")))
    return constant(data, Role.BUFFER if data.size > 1 else Role.LITERAL)


@converter("Identity")
def identity(_: Call, x: Value) -> Value:
    """Exporters store equal weights once, and copy them with Identity; they are not tied."""
    return x if x.data is None or x.role is None else constant(x.data, x.role)


@converter("ConstantOfShape")
def constant_of_shape(_: Call, shape: Value, *, value: Array | None = None) -> Value:
    if value is not None and (value.size != 1 or value.dtype == STRING):
        raise ModelError("the value must be one number")
    return op.ConstantOfShape(shape, value=np.float32(0) if value is None else value.flat[0])
