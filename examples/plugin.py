"""A plug-in: graphwright convert examples/vocoder.onnxtxt -o vocoder --plugin examples/plugin.py"""

import graphwright as gw


@gw.custom_op("audio::Snake")
def snake(op, x, alpha, *, epsilon=1e-9):
    """A periodic activation, with a learnt frequency for each channel."""
    alpha = op.Unsqueeze(alpha, [1])
    return x + op.Sin(alpha * x) ** 2 / (alpha + epsilon)
