"""``torch.special``: mostly other names for functions that ``torch`` has too."""

from __future__ import annotations

import math
from typing import Any

from graphwright.runtime.tensors.pointwise.maths import (
    erf,
    erfc,
    exp2,
    expm1,
    log1p,
    logit,
    round,
    sigmoid,
    sinc,
    xlogy,
)
from graphwright.runtime.tensors.reductions.totals import log_softmax, logsumexp, softmax

__all__ = [
    "erf", "erfc", "exp2", "expit", "expm1", "log1p", "log_softmax", "logit", "logsumexp", "ndtr",
    "round", "sinc", "softmax", "xlogy",
]  # fmt: skip

expit = sigmoid


def ndtr(input: Any) -> Any:
    return (1 + erf(input * math.sqrt(0.5))) * 0.5
