"""The releases of Keras that changed what a mask does. A file computes as its own release did."""

MERGES_SKIP_MASKED = (3, 4)
"""A merged step counts if any input has it, and products and extremes leave masked inputs out."""

SOFTMAX_ZEROES_MASKED = (3, 10)
"""A wholly masked row of a Softmax layer gives zeros, not equal weights."""

ATTENTION_ZEROES_MASKED = (3, 16)
"""The same for Attention and AdditiveAttention."""

RECURRENT_DROPS_MASK = (3, 16)
"""Recurrent layers, Bidirectional and TimeDistributed obey a mask, but do not pass it on."""
