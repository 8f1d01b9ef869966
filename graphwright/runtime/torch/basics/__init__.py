"""What torch has besides its mathematics: dtypes, devices, modes, conversions and copies."""
# ruff: noqa: F403

from graphwright.runtime.torch.basics.conversions import *
from graphwright.runtime.torch.basics.copies import *
from graphwright.runtime.torch.basics.devices import *
from graphwright.runtime.torch.basics.modes import *
from graphwright.runtime.torch.basics.names import *
from graphwright.runtime.torch.basics.queries import *
