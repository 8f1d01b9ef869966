"""The frontend for real PyTorch, on ``torch.export``. Importing it imports torch."""

from graphwright.frontends.torch import aten
from graphwright.frontends.torch.export.capture import trace
from graphwright.frontends.torch.export.program import from_exported

__all__ = ["from_exported", "trace"]

aten.register_all()
