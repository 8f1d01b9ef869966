"""The C target: a program, its weights and a ``main`` as a folder that stands alone."""

from graphwright.emitters.c.folder.files import emit, prepare

__all__ = ["emit", "prepare"]
