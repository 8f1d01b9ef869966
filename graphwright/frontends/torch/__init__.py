"""PyTorch sources: ``net.py:Name``, ``.pt2`` archives, TorchScript and live modules.

``export`` traces with ``torch.export`` and ``dispatch`` in torch's dispatcher. ``aten`` converts
the operators of both.
``tracer`` is our own, and needs no torch; ``script`` runs TorchScript on it.
"""
