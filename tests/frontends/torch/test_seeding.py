"""A seed gives other numbers on our runtime, so no constant may come from one."""

import pytest

import graphwright as gw

NET = """
import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(4, 4)
        %s
    def forward(self, x):
        return self.layer(x) + self.table
"""


def convert(tmp_path, line):
    (tmp_path / "net.py").write_text(NET % line)
    source = f"{tmp_path}/net.py:Net"
    return gw.convert(source, tmp_path / "out.onnx", shapes={"x": (2, 4)}, tracer="own")


@pytest.mark.parametrize(
    "line",
    [
        "self.table = torch.randn(4) * 2",
        "self.register_buffer('table', torch.rand(4), persistent=False)",
    ],
)
def test_a_seeded_table_is_refused(tmp_path, line):
    with pytest.raises(gw.GraphwrightError, match="'table' is drawn from a seed"):
        convert(tmp_path, line)


@pytest.mark.parametrize(
    "line", ["self.table = torch.arange(4.0)", "self.register_buffer('table', torch.rand(4))"]
)
def test_other_tables_convert(tmp_path, line):
    assert convert(tmp_path, line).status == "verified"
