"""``nn.Transformer`` and its parts as they run without gradients, where export does not follow."""

from __future__ import annotations

from typing import Any
from unittest import mock

import torch
from torch import nn

from graphwright.frontends.torch.aten.registry import around_export
from graphwright.runtime.tensors.nn.transformer import encode_padded

_usual_forward = nn.TransformerEncoder.forward


def _forward(
    self: Any, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: Any = None
) -> Any:
    skips_padding = (
        torch.backends.mha.get_fastpath_enabled()
        and getattr(self, "use_nested_tensor", False)
        and src.dim() == 3
    )
    if not skips_padding or mask is not None or src_key_padding_mask is None:
        return _usual_forward(self, src, mask, src_key_padding_mask, is_causal)
    return encode_padded(self, src, src_key_padding_mask)


def _is_called_causal(mask: Any, is_causal: bool | None = None, size: Any = None) -> bool:
    """torch reads a mask's items only to choose a faster kernel. The mask itself gives the same."""
    return is_causal is True


around_export(lambda _: mock.patch.object(nn.TransformerEncoder, "forward", _forward))
around_export(
    lambda _: mock.patch.object(nn.modules.transformer, "_detect_is_causal_mask", _is_called_causal)
)
