"""The special functions, which all take the arguments of the torch API."""

from graphwright.frontends.torch.aten.registry import lowers
from graphwright.runtime.tensors import special
from graphwright.runtime.tensors.pointwise import special_functions

for _name in special_functions.__all__:
    lowers(_name)(getattr(special_functions, _name))
for _name in set(special.__all__) - {"expit", "log_softmax", "softmax"}:
    lowers(f"special_{_name}")(getattr(special, _name))
