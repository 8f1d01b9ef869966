"""The table, ``--output`` and the source have one name for each block that was mined."""

import numpy as np
import onnx

import graphwright as gw
from graphwright.emitters.pytorch.listing import listing
from graphwright.frontends.common.locating import Locator
from graphwright.inspection.rows import listed, rows_of
from graphwright.inspection.survey import Survey

BLOCK = "a{0} = Conv (x{0}, up{0}) ACTIVATION f{0} = Conv (e{0}, down{0}) x{1} = Add (x{0}, f{0})"
WHOLE = "e{0} = HardSwish (a{0})"
SPELLED_OUT = """
    b{0} = Add (a{0}, three)  c{0} = Clip (b{0}, zero, six)
    d{0} = Mul (a{0}, c{0})  e{0} = Div (d{0}, six)
"""


def test_blocks_that_are_alike_only_once_their_layers_are_raised(save):
    blocks = [BLOCK.replace("ACTIVATION", WHOLE if i % 3 else SPELLED_OUT) for i in range(6)]
    body = " ".join(block.format(i, i + 1) for i, block in enumerate(blocks))
    save(f"""net (float[1, 2, 4, 4] x0) => (x6)
        <float zero = {{0}}, float three = {{3}}, float six = {{6}}> {{ {body} }}""")
    model, random = onnx.load("net.onnx"), np.random.default_rng(0)
    for i in range(6):
        for name, shape in [(f"up{i}", (3 + i, 2, 1, 1)), (f"down{i}", (2, 3 + i, 1, 1))]:
            weight = onnx.numpy_helper.from_array(random.random(shape, np.float32), name)
            model.graph.initializer.append(weight)
    onnx.save(model, "net.onnx")

    graph = gw.load("net.onnx")
    source, survey = listing(graph), Survey("", graph)
    rows = {row.name: row for _, row in listed(rows_of(survey, survey.root), None)}
    assert len(source.modules) >= 6
    for name, nodes in source.modules.items():
        assert set(rows[name].nodes) == set(nodes)
        assert list(Locator(graph).find(name).values()) == [rows[name].result]
