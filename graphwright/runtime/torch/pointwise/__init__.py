"""Functions that work item by item, with torch's broadcasting and type promotion."""
# ruff: noqa: F403

from graphwright.runtime.torch.pointwise import operators as operators
from graphwright.runtime.torch.pointwise.arithmetic import *
from graphwright.runtime.torch.pointwise.broadcasting import *
from graphwright.runtime.torch.pointwise.logic import *
from graphwright.runtime.torch.pointwise.maths import *
