"""What rewritten code calls. On plain Python values, each does what the syntax did."""

# ruff: noqa: F401
from sys import exception

from graphwright.frontends.torch.tracer.branches import (
    BREAK,
    CONTINUE,
    after,
    and_,
    both,
    choose,
    either,
    if_,
    keep_refusal,
    not_,
    or_,
    raised,
    returning,
)
from graphwright.frontends.torch.tracer.calls import aware, item
from graphwright.frontends.torch.tracer.lists import closed
from graphwright.frontends.torch.tracer.loops import collect, for_, while_
