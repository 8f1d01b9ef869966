"""New tensors: from data, filled, counted or drawn at random."""
# ruff: noqa: F403

from graphwright.runtime.torch.creation.filled import *
from graphwright.runtime.torch.creation.given import *
from graphwright.runtime.torch.creation.legacy import *
from graphwright.runtime.torch.creation.randomness import *
