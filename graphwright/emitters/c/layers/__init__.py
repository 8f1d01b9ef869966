"""Everything between the IR and the hand-written C kernels.

``lowering`` rewrites a graph into the ops of ``ops.py``, and importing this package registers how C
spells them.
"""

# The first spelling that supports a node gets it, so the plain loops come last.
from graphwright.emitters.c.layers import compressed  # isort: skip
from graphwright.emitters.c.layers import codes, images, integers, products, rows  # isort: skip
from graphwright.emitters.c.layers import plain  # isort: skip

__all__ = ["codes", "compressed", "images", "integers", "plain", "products", "rows"]
