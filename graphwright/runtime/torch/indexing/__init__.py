"""Reading and writing the items that subscripts, index tensors and masks pick."""
# ruff: noqa: F403

from graphwright.runtime.torch.indexing.along import *
from graphwright.runtime.torch.indexing.masks import *
from graphwright.runtime.torch.indexing.picking import *
from graphwright.runtime.torch.indexing.subscripts import *
