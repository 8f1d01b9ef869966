"""Showing text from a model, which may hold anything."""

from __future__ import annotations


def one_line(text: str) -> str:
    """``text`` with its line breaks and other controls spelled out, as in a Python string."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
