"""A folder says what it is. Without its manifest, its code does."""

from pathlib import Path

import pytest

import graphwright as gw
from graphwright import frontends
from graphwright.frontends.common.source import ReadOptions
from graphwright.outputs import manifest
from tests.support.files import edit

REMARKS = '''
# Also readable with safetensors.numpy, or safetensors.torch.
NOTE = """
import onnx
import torch
"""
'''


@pytest.mark.parametrize("text", [None, "", "[1]", '{"sha256": 3}'])
@pytest.mark.parametrize("to", ["pytorch", "numpy", "onnx-python"])
def test_comments_and_strings_do_not_change_what_a_folder_is(net, to, text):
    gw.emit(gw.load("net.onnx"), "out", to)
    assert manifest.read(Path("out"))["target"] == to
    if text is not None:
        Path("out", manifest.NAME).write_text(text)
    with open("out/model.py", "a") as file:
        file.write(REMARKS)
    assert frontends.find_format("out").name == frontends.find_format("out/model.py").name == to
    assert gw.load("out").output_names == ["y"]


def test_nor_does_an_import_that_the_user_adds(net):
    gw.emit(gw.load("net.onnx"), "out", "numpy")
    edit("out/model.py", "import numpy as np", "import numpy as np\nimport safetensors.torch")
    assert frontends.find_format("out").name == "numpy"


@pytest.mark.parametrize("to", ["c", "torchsharp"])
def test_compiled_code_has_the_ports_that_its_comments_cannot_hold(save, to):
    save('net (float[n, 2] "a */ b") => (float[n, 2] "c:d") { "c:d" = Relu ("a */ b") }')
    gw.emit(gw.load("net.onnx"), "out", to)
    ports = frontends.open("out", ReadOptions()).ports
    assert [(name, str(type_)) for name, type_ in ports.inputs] == [("a */ b", "float32[n, 2]")]
    assert ports.output_names == ["c:d"]


def test_a_second_target_in_one_folder_leaves_the_first_as_it_was(net):
    for to in ("numpy", "c"):
        gw.emit(gw.load("net.onnx"), "out", to)
    assert frontends.find_format("out").name == "numpy"
    assert frontends.find_format("out/model.c").name == "c"
