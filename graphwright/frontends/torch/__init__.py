"""PyTorch sources: ``net.py:Name``, ``.pt2`` archives, TorchScript and live modules.

``export`` traces with ``torch.export``, whose operators ``aten`` converts.
``tracer`` is our own, and needs no torch; ``script`` runs TorchScript on it.
"""
