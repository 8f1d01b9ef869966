"""Random ONNX graphs, grown a step at a time. A step stays if ONNX Runtime runs it at every size.

A step is a template in ONNX's text syntax. ``$x`` and ``$z`` are earlier values, ``$y`` is the
result and ``$a`` to ``$d`` are temporaries. ``$first`` and ``$last`` are the sizes of axes 1 and -1
of ``$x``. ``ints(...)``, ``int(...)``, ``float(...)`` and ``weight(SHAPE)`` stand for constants.
"""

import re
from random import Random
from string import Template

import numpy as np
import onnx

from tests.differential.templates import choose, is_exact, is_tame, quarters
from tests.support.models import parse, run_onnxruntime

SIZES = ({"n": 2, "h": 5, "w": 6}, {"n": 1, "h": 1, "w": 1}, {"n": 3, "h": 18, "w": 9})
SHAPES = (("n", 4, "h", "w"), ("n", 6, "h", "w"), ("n", "h", 8), ("n", 4, "w"), ("h", 17))

EXACT = """
$y = {Neg|Abs|Relu} ($x)
$y = {Add|Sub|Mul|Min|Max} ($x, {$z|$z|weight($last)|float(-1.5)})
$y = Clip ($x, float(-1), float({0|1.25}))
$y = Transpose <perm = $permutation> ($x)
$y = Flatten <axis = $axis> ($x)
$y = Reshape ($x, ints({0, -1|-1, $last|0, 0, -1|0, 2, -1}))
$y = Unsqueeze ($x, ints($axis))
$y = Concat <axis = $axis> ($x, $z)
$a, $y = Split <axis = $axis, num_outputs = 2> ($x)
$y = Slice ($x, ints({0|-1|-3}), ints({2|99}), ints($axis), ints({1|2}))
$y = Slice ($x, ints({-1|2}), ints(-99), ints($axis), ints({-1|-2}))
$y = Gather <axis = $axis> ($x, {int(-1)|ints(0, -1, 0)})
$y = Pad <mode = "{constant|edge|wrap}"> ($x, ints({0|1}, 1), float({0|2}), ints($axis))
$y = Trilu <upper = {0|1}> ($x, int({-1|0|1}))
$y = CumSum <exclusive = {0|1}, reverse = {0|1}> ($x, int($axis))
$y = Reduce{Sum|Max|Min|L1} <keepdims = {0|1}> ($x, ints($axis))
$y = MaxPool <kernel_shape = [3, 2], pads = [1, 1, 1, 0], strides = [{1|2}, 2]> ($x)
$y = Resize <nearest_mode = "{floor|ceil}"> ($x, , floats(1, 1, 2, {1|2}))
$a = Shape ($z) $y = Expand ($x, $a)
$a = Shape ($x) $b = Gather ($a, int($axis)) $c = CastLike ($b, $x) $y = Sub ($x, $c)
"""
DECISIONS = """
$y = {Floor|Ceil|Round|Sign} ($x)
$a = {Less|Equal|GreaterOrEqual} ($x, float({0|0.5})) $y = Where ($a, $x, {$z|float(-2)})
$a = Arg{Max|Min} <axis = $axis, select_last_index = {0|1}> ($x) $y = CastLike ($a, $x)
$a = Cast <to = 7> ($x) $b = {Mod|Div} ($a, int({2|-3})) $y = CastLike ($b, $x)
$y, $a = TopK <axis = $axis, largest = {0|1}> ($x, ints(1))
$a = ReduceSum <keepdims = 0> ($x) $b = Less ($a, float(0)) $y = If ($b) <\
    then_branch = t () => (float $c) { $c = Neg ($x) },\
    else_branch = e () => (float $d) { $d = Add ($x, float(1)) }>
"""
ROUNDED = """
$y = {Sigmoid|Tanh|Erf|Softplus|Softsign|Elu|Selu|HardSwish|LeakyRelu|Mish|Gelu} ($x)
$a = Abs ($z) $b = Add ($a, float(1)) $c = {Sqrt|Exp|Identity} ($b) $y = Div ($x, $c)
$y = {Softmax|LogSoftmax} <axis = $axis> ($x)
$y = Reduce{Mean|L2|LogSumExp} <keepdims = {0|1}> ($x, ints($axis))
$y = LayerNormalization <epsilon = 0.1> ($x, weight($last), weight($last))
$a = Abs (weight($first)) $y = BatchNormalization <epsilon = 0.1> ($x, $a, weight($first), $a, $a)
$a = MatMul ($x, weight($last, {3|8|17})) $y = {Relu|Identity} ($a)
$y = Gemm <transB = 1, alpha = {1.0|0.3}> ($x, weight(5, $last), weight(5))
$y = Conv <pads = [1, 1, 1, 1], strides = [{1|2}, 1]> ($x, weight(4, $first, 3, 3), weight(4))
$y = Conv <group = $first, pads = [2, 0, 2, 1], dilations = [2, 1]> ($x, weight($first, 1, 3, 2))
$y = Conv <auto_pad = "SAME_{UPPER|LOWER}", strides = [{1|2}]> ($x, weight(6, $first, {2|3}))
$y = ConvTranspose <strides = [2, {1|2}]> ($x, weight($first, 2, 2, {2|3}))
$y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = {0|1}> ($x)
$y = Global{Average|Max}Pool ($x)
$y = Resize <mode = "linear"> ($x, , floats(1, 1, 2, {1|2}))
$a = Tanh ($x) $b = Einsum <equation = "bik,bjk->bij"> ($a, $a) $c = Softmax ($b)\
    $y = MatMul ($c, $x)
$a = Tanh ($x) $b, $y = GRU <hidden_size = 2> ($a, weight(1, 6, $last), weight(1, 6, 2))
"""


def random_graph(seed):
    """A model, and its inputs at each of ``SIZES``."""
    random = Random(seed)
    shape = random.choice(SHAPES)
    feeds = [{"x": quarters([sizes.get(n, n) for n in shape], random)} for sizes in SIZES]
    values, steps, constants = {"x": [feed["x"] for feed in feeds]}, [], {}
    exact, length = {"x"}, random.randint(4, 10)

    def model_of(steps, outputs):
        ports = ", ".join(f"float {name}" for name in outputs)
        inputs = f"float[{', '.join(map(str, shape))}] x"
        model = parse(f"g ({inputs}) => ({ports}) {{ {' '.join(steps)} }}")
        branches = [a.g for node in model.graph.node for a in node.attribute if a.HasField("g")]
        for port in (port for graph in (model.graph, *branches) for port in graph.output):
            port.type.tensor_type.ClearField("shape")
        used = [name for name in constants if name in re.findall(r"\w+", " ".join(steps))]
        model.graph.initializer.extend(onnx.numpy_helper.from_array(constants[k], k) for k in used)
        return model

    while len(steps) < length:
        x = random.choice([*values][-2:])
        z, y = random.choice([*values]), f"y{len(steps)}"
        table = random.choice([EXACT, ROUNDED, DECISIONS if x in exact else EXACT])
        template = choose(random.choice(table.strip().splitlines()), random)
        names = {name: f"{name}{len(steps)}" for name in "abcd"} | {"x": x, "y": y, "z": z}
        try:
            step = Template(template).substitute(names | _facts(values[x], random))
            step = _name_constants(step, constants, random)
            model = onnx.shape_inference.infer_shapes(model_of([*steps, step], [y]), True, True)
            results = [run_onnxruntime(model, feed)[0] for feed in feeds]
        except Exception:  # The step does not fit this value.
            continue
        if all(is_tame(result) and result.ndim for result in results):
            steps.append(step)
            values[y] = results
            if table is not ROUNDED and {x, z} <= exact and all(map(is_exact, results)):
                exact.add(y)
    words = re.findall(r"\w+", " ".join(steps))
    outputs = [y for y in [*values][1:] if words.count(y) == 1 or random.random() < 0.2]
    return onnx.shape_inference.infer_shapes(model_of(steps, outputs)), feeds


def _facts(arrays, random):
    """What a template may ask about ``$x``. A size that varies is left out."""
    rank = arrays[0].ndim
    facts = {"axis": random.randrange(-rank, rank), "permutation": random.sample(range(rank), rank)}
    for name, axis in (("first", 1), ("last", -1)):
        if axis < rank and len({x.shape[axis] for x in arrays}) == 1:
            facts[name] = arrays[0].shape[axis]
    return facts


def _name_constants(step, constants, random):
    def name(match):
        kind, numbers = match[1], np.array(match[2].split(","), float)
        if kind == "weight":
            array = quarters(numbers.astype(int), random) / (2 if numbers.size > 1 else 1)
        else:
            array = numbers.astype(np.int64 if kind.startswith("int") else np.float32)
        key = f"k{len(constants)}"
        constants[key] = array.reshape(()) if kind in ("int", "float") else array
        return key

    return re.sub(r"\b(ints?|floats?|weight)\(([^)]*)\)", name, step)
