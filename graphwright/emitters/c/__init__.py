"""The C emitter: a graph as one translation unit that needs only libm and pthreads."""

from graphwright.emitters.c.program import Program, generate, spells

__all__ = ["Program", "generate", "spells"]
