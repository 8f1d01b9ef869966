"""For each TFLite operator, a function that adds one use of it with random options and shapes."""

import struct

import numpy as np

from tests.support.tflite import Builder

CASES = {}
ACTIVATIONS = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")


def case(kinds):
    def register(function):
        CASES.update(dict.fromkeys(kinds.split(), function))
        return function

    return register


def i32(items):
    return np.array(items, np.int32)


class Draw:
    """A file that grows by random operators, with its inputs' data and the tensors to return."""

    def __init__(self):
        self.file, self.arrays, self.outputs = Builder(), [], []

    def use(self, kind, seed):
        self.kind, self.random = kind, np.random.default_rng([seed, *kind.encode()])
        self.has_free_sizes = seed % 2 == 1
        results = CASES[kind](self)
        self.outputs += results if isinstance(results, list) else [results]

    def between(self, low, high, count=None):
        return self.random.integers(low, high + 1, count).tolist()

    def pick(self, *choices):
        return choices[self.between(0, len(choices) - 1)]

    def flag(self):
        return self.pick(False, True)

    def shape(self, low=1, high=4):
        return self.between(1, 5, self.between(low, high))

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def array(self, shape, dtype="float32"):
        if dtype == "float32":
            return np.array(self.random.standard_normal(shape) * 2, dtype)
        low, high = (0, 2) if dtype == "bool" else (0, 20) if dtype[0] == "u" else (-9, 10)
        return np.array(self.random.integers(low, high, shape), dtype)

    def feed(self, array, free=True):
        """An input that holds ``array``. On odd seeds some of its sizes are free."""
        array, may_vary = np.asarray(array), free and self.has_free_sizes
        shape = [-1 if may_vary and self.flag() else size for size in array.shape]
        if array.ndim > 1 and len(array) != 2:
            shape[0] = len(array)  # All free first axes are taken for one batch.
        self.arrays.append(array)
        return self.file.input(f"x{len(self.arrays)}", shape, array.dtype)

    def input(self, shape, dtype="float32", free=True):
        return self.feed(self.array(shape, dtype), free)

    def operand(self, array):
        """A constant, or now and then an input."""
        return self.feed(array, free=False) if self.between(0, 2) == 0 else np.asarray(array)

    def image(self, channels, least=1, rank=2):
        shape = [self.between(1, 2), *self.between(least, least + 5, rank), channels]
        return shape, self.input(shape)

    def add(self, inputs, table=None, dtype="float32", kind=None, **options):
        """``dtype`` is a list for several results."""
        dtypes = dtype if isinstance(dtype, list) else [dtype]
        outputs = [self.file.tensor(dtype=each) for each in dtypes]
        return self.file.add(kind or self.kind, inputs, table, outputs=outputs, **options)

    def never_empty(self, y, dtype="float32"):
        """The shape of ``y``, and its items with one more: LiteRT hands out no empty tensor."""
        y = self.add([y, i32(0)], dtype=dtype, kind="EXPAND_DIMS")
        flat = self.add([y, i32([-1])], dtype=dtype, kind="RESHAPE")
        longer = self.add([flat, np.ones(1, dtype)], "ConcatenationOptions", dtype, "CONCATENATION")
        return [self.add([y], "ShapeOptions", "int32", "SHAPE", out_type="int32"), longer]

    def broadcasting(self, count):
        """Shapes that broadcast together."""
        full = self.shape(0)
        return [
            [self.pick(size, size, 1) for size in full[self.between(0, len(full)) * self.flag() :]]
            for _ in range(count)
        ]

    def window(self, axes="hw", dilated=True):
        options = {f"stride_{axis}": self.between(1, 3) for axis in axes}
        if dilated:
            options |= {f"dilation_{axis}_factor": self.between(1, 2) for axis in axes}
        return options | {"padding": self.pick("SAME", "VALID")}

    def activation(self):
        return {"fused_activation_function": self.pick(*ACTIVATIONS)}


@case("CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 SIN SQUARE")
@case("TANH")
def unary(d):
    return d.add([d.input(d.shape(0))])


@case("ABS NEG SIGN ZEROS_LIKE")
def signed(d):
    dtype = d.pick("float32", "int32")
    return d.add([d.input(d.shape(0), dtype)], dtype=dtype)


@case("LOG SQRT RSQRT")
def of_positives(d):
    return d.add([d.feed(np.abs(d.array(d.shape())) + np.float32(0.1))])


@case("ROUND")
def halves(d):
    return d.add([d.feed(d.array(d.shape(), "int32").astype("float32") / 2)])


@case("LOG_SOFTMAX L2_NORMALIZATION")
def along_last_axis(d):
    table = "L2NormOptions" if d.kind == "L2_NORMALIZATION" else None
    return d.add([d.feed(d.array(d.shape()) * np.float32(d.pick(1, 1, 1e-8)))], table)


@case("SOFTMAX")
def softmax(d):
    return d.add([d.input(d.shape())], "SoftmaxOptions", beta=d.pick(1.0, 0.3, 2.0))


@case("LEAKY_RELU")
def leaky_relu(d):
    return d.add([d.input(d.shape())], "LeakyReluOptions", alpha=d.pick(0.0, 0.2, 1.5, -0.5))


@case("GELU")
def gelu(d):
    return d.add([d.input(d.shape())], "GeluOptions", approximate=d.flag())


@case("PRELU")
def prelu(d):
    shape = d.shape(4, 4)
    return d.add([d.input(shape), d.array([d.pick(size, 1) for size in shape[1:]])])


@case("FAKE_QUANT")
def fake_quant(d):
    low = d.pick(-3.1, 0.0, 0.4, -7.0)
    options = {"min": low, "max": low + d.pick(1.3, 6.0), "num_bits": d.between(2, 8)}
    return d.add([d.input(d.shape())], "FakeQuantOptions", **options)


def _pair(d, dtype):
    a, b = (d.array(shape, dtype) for shape in d.broadcasting(2))
    if "DIV" in d.kind or "MOD" in d.kind:
        b = np.where(b == 0, 3, b).astype(dtype)
    return [d.feed(a), d.feed(b) if d.flag() else b]


@case("ADD SUB MUL DIV")
def fused_arithmetic(d):
    dtype = d.pick("float32", "float32", "int32")
    return d.add(_pair(d, dtype), f"{d.kind.title()}Options", dtype, **d.activation())


@case("MAXIMUM MINIMUM FLOOR_DIV FLOOR_MOD SQUARED_DIFFERENCE")
def arithmetic(d):
    dtype = d.pick("float32", "int32")
    return d.add(_pair(d, dtype), dtype=dtype)


@case("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL")
def comparison(d):
    return d.add(_pair(d, d.pick("float32", "int32", "int64")), dtype="bool")


@case("LOGICAL_AND LOGICAL_OR")
def logic(d):
    return d.add(_pair(d, "bool"), dtype="bool")


@case("LOGICAL_NOT")
def logical_not(d):
    return d.add([d.input(d.shape(), "bool")], dtype="bool")


@case("BITWISE_XOR")
def bitwise_xor(d):
    dtype = d.pick("int8", "uint8", "int16", "int32")
    return d.add(_pair(d, dtype), dtype=dtype)


@case("RIGHT_SHIFT")
def right_shift(d):
    dtype = d.pick("int8", "uint8", "int16", "int32")
    a, b = (d.array(shape, dtype) for shape in d.broadcasting(2))
    return d.add([d.feed(np.array(a * 11, dtype)), d.feed(b)], dtype=dtype)


@case("POW")
def power(d):
    dtype = d.pick("float32", "int32")
    a, b = (d.array(shape, dtype) for shape in d.broadcasting(2))
    a, b = (np.abs(a) + np.float32(0.5), b / 2) if dtype == "float32" else (a, np.abs(b) // 2)
    return d.add([d.feed(np.array(a, dtype)), d.operand(np.array(b, dtype))], dtype=dtype)


@case("ATAN2 ADD_N STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM")
def of_one_shape(d):
    shape, count = d.shape(), d.between(2, 4) if d.kind == "ADD_N" else 2
    return d.add([d.feed(np.round(d.array(shape))) for _ in range(count)])


@case("STABLEHLO_AND")
def stablehlo_and(d):
    shape, dtype = d.shape(), d.pick("bool", "int32")
    return d.add([d.input(shape, dtype), d.input(shape, dtype)], dtype=dtype)


@case("SELECT")
def select(d):
    shape = d.shape()
    shapes = zip([d.pick(shape, shape[:1], []), shape, shape], ("bool", "float32", "float32"))
    return d.add([d.input(*each, free=max(shape) > 1) for each in shapes])


@case("SELECT_V2")
def select_v2(d):
    dtype = d.pick("float32", "int32", "bool")
    operands = zip(d.broadcasting(3), ("bool", dtype, dtype))
    inputs = [d.input(shape, each, max(shape, default=1) > 1) for shape, each in operands]
    return d.add(inputs, dtype=dtype)


@case("CAST")
def cast(d):
    dtypes = ("float32", "int32", "int64", "bool", "int16")
    return d.add([d.input(d.shape(), d.pick(*dtypes))], dtype=d.pick(*dtypes))


@case("BITCAST")
def bitcast(d):
    source, target = d.pick("float32", "int8", "int16"), d.pick("uint8", "int16", "int32")
    pieces = np.dtype(target).itemsize // np.dtype(source).itemsize
    return d.add([d.input(d.shape() + [pieces] * (pieces > 1), source, False)], dtype=target)


@case("BUCKETIZE")
def bucketize(d):
    bounds = sorted(map(float, d.between(-4, 4, d.between(1, 5))))
    x = d.input(d.shape(), d.pick("float32", "int32"))
    return d.add([x], "BucketizeOptions", "int32", boundaries=bounds)


@case("FULLY_CONNECTED")
def fully_connected(d):
    shape, outputs, keeps = d.shape(2), d.between(1, 5), d.flag()
    width = shape[-1] if keeps or d.flag() else shape[-1] * shape[-2]
    operands = [d.input(shape), d.operand(d.array([outputs, width]))]
    operands += d.pick([], [None], [d.array([outputs])], [d.array([outputs])])
    return d.add(operands, "FullyConnectedOptions", keep_num_dims=keeps, **d.activation())


@case("BATCH_MATMUL")
def batch_matmul(d):
    (m, k, n), adj_x, adj_y = d.between(1, 4, 3), d.flag(), d.flag()
    first, second = (shape[-2:] for shape in d.broadcasting(2))
    a = d.input(first + ([k, m] if adj_x else [m, k]))
    b = d.operand(d.array(second + ([n, k] if adj_y else [k, n])))
    return d.add([a, b], "BatchMatMulOptions", adj_x=adj_x, adj_y=adj_y)


@case("CONV_2D")
def conv_2d(d):
    groups, inputs = d.pick(1, 1, 2), d.between(1, 3)
    outputs, shape = groups * d.between(1, 3), [d.between(1, 2), *d.between(5, 9, 2)]
    x = d.input([*shape, groups * inputs], free=groups == 1)
    filters = d.operand(d.array([outputs, *d.between(1, 3, 2), inputs]))
    return d.add([x, filters, d.array([outputs])], "Conv2DOptions", **d.window(), **d.activation())


@case("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(d):
    channels, multiplier = d.between(1, 3, 2)
    filters = d.operand(d.array([1, *d.between(1, 3, 2), channels * multiplier]))
    operands = [d.image(channels, 5)[1], filters, d.array([channels * multiplier])]
    options = d.window() | d.activation() | {"depth_multiplier": multiplier}
    return d.add(operands, "DepthwiseConv2DOptions", **options)


@case("CONV_3D")
def conv_3d(d):
    inputs, outputs = d.between(1, 3, 2)
    operands = [d.image(inputs, 5, 3)[1], d.array([*d.between(1, 3, 3), inputs, outputs])]
    operands += [d.array([outputs])] * d.flag()
    return d.add(operands, "Conv3DOptions", **d.window("dhw"), **d.activation())


@case("TRANSPOSE_CONV CONV_3D_TRANSPOSE")
def transpose_conv(d):
    axes = "hw" if d.kind == "TRANSPOSE_CONV" else "dhw"
    (inputs, outputs), kernel = d.between(1, 3, 2), d.between(1, 4, len(axes))
    (batch, *sizes, _), x = d.image(inputs, 1, len(axes))
    options, grown = d.window(axes, dilated=axes == "dhw"), []
    for axis, size, width in zip(axes, sizes, kernel):
        stride = options[f"stride_{axis}"]
        span = (width - 1) * options.get(f"dilation_{axis}_factor", 1) + 1
        least = (size - 1) * stride + (1 if options["padding"] == "SAME" else span)
        grown.append(least + d.between(0, stride - 1))
    filters = [outputs, *kernel, inputs] if axes == "hw" else [*kernel, outputs, inputs]
    operands = [d.operand(i32([batch, *grown, outputs])), d.array(filters), x]
    operands += [d.array([outputs])] * d.flag()
    table = "TransposeConvOptions" if axes == "hw" else "Conv3DOptions"
    return d.add(operands, table, version=4 if axes == "hw" else 1, **options, **d.activation())


@case("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D")
def pool(d):
    options = {"filter_height": d.between(1, 4), "filter_width": d.between(1, 4)}
    options |= d.window(dilated=False) | d.activation()
    return d.add([d.image(3, 4)[1]], "Pool2DOptions", **options)


@case("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(d):
    options = {"radius": d.between(0, 3), "bias": d.pick(1.0, 2.0), "alpha": d.pick(0.1, 1.0)}
    x = d.image(d.between(1, 8))[1]
    return d.add([x], "LocalResponseNormalizationOptions", beta=d.pick(0.5, 0.75), **options)


@case("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR")
def resize(d):
    shape = [1, *d.between(1, 14, 2), 2]
    x, corners = d.input(shape), d.flag()
    table = d.kind.title().replace("_", "") + "Options"
    centres = d.flag() and not (corners and d.kind == "RESIZE_BILINEAR")
    size = d.operand(i32(d.between(1, 46, 2)))
    if d.flag():  # As Keras writes UpSampling2D.
        sizes = d.add([x], "ShapeOptions", "int32", "SHAPE", out_type="int32")
        sizes = d.add([sizes, i32([1]), i32([2])], dtype="int32", kind="SLICE")
        size = d.add([sizes, i32([d.pick(1, 2, 3, 41), 2])], "MulOptions", "int32", "MUL")
    return d.add([x, size], table, align_corners=corners, half_pixel_centers=centres)


@case("DEPTH_TO_SPACE SPACE_TO_DEPTH")
def depth_and_space(d):
    block, (batch, height, width, depth) = d.between(1, 3), d.between(1, 3, 4)
    shape = [batch, height * block, width * block, depth * block * block]
    return d.add([d.input(shape)], d.kind.title().replace("_", "") + "Options", block_size=block)


@case("SPACE_TO_BATCH_ND")
def space_to_batch(d):
    block = d.between(1, 3, d.between(1, 2))
    shape, x = d.image(2, rank=len(block))
    before = d.between(0, 2, len(block))
    pads = [[a, -(size + a) % step] for a, size, step in zip(before, shape[1:], block)]
    return d.add([x, i32(block), d.operand(i32(pads))])


@case("BATCH_TO_SPACE_ND")
def batch_to_space(d):
    block = d.between(1, 3, d.between(1, 2))
    x = d.input([int(np.prod(block)) * d.between(1, 2), *d.between(3, 5, len(block)), 2])
    return d.add([x, i32(block), d.operand(i32(d.between(0, 1, (len(block), 2))))])


@case("SUM MEAN REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL")
def reduction(d):
    dtype = "bool" if d.kind in ("REDUCE_ANY", "REDUCE_ALL") else d.pick("float32", "int32")
    shape = d.shape(1, 2 if d.kind == "REDUCE_PROD" else 4)
    axes = [d.axis(len(shape)) for _ in range(d.between(0, 3))]
    operands = [d.input(shape, dtype), i32(axes[0] if axes and d.flag() else axes)]
    return d.add(operands, "ReducerOptions", dtype, keep_dims=d.flag())


@case("ARG_MAX ARG_MIN")
def arg_extreme(d):
    shape, dtype = d.shape(), d.pick("int32", "int64")
    operands = [d.input(shape, d.pick("float32", "int32", "bool")), i32([d.axis(len(shape))])]
    table = d.kind.title().replace("_", "") + "Options"
    return d.add(operands, table, dtype, output_type=dtype)


@case("CUMSUM")
def cumsum(d):
    shape, dtype = d.shape(), d.pick("float32", "int32")
    operands = [d.input(shape, dtype), i32(d.axis(len(shape)))]
    return d.add(operands, "CumsumOptions", dtype, exclusive=d.flag(), reverse=d.flag())


@case("REDUCE_WINDOW")
def reduce_window(d):
    rank = d.between(1, 3)
    window = [np.array(d.between(1, 2, rank), np.int64) for _ in range(3)]
    operands = [d.input(d.between(3, 6, rank)), d.array([]), *window]
    return d.add(operands, "ReduceWindowOptions", reduce_function=d.between(1, 4))


@case("RFFT2D REAL IMAG COMPLEX_ABS")
def spectrum(d):
    shape, lengths = d.between(2, 9, d.between(2, 3)), [d.pick(1, 2, 4, 8), d.pick(2, 4, 8)]
    y = d.add([d.input(shape), i32(lengths)], dtype="complex64", kind="RFFT2D")
    if d.flag():
        y = d.add([y, i32([-1, lengths[1] // 2 + 1])], dtype="complex64", kind="RESHAPE")
    if d.flag():
        y = d.add([y, i32(-2)], dtype="complex64", kind="EXPAND_DIMS")
        y = d.add([y, y], "MulOptions", "complex64", "MUL")
    return d.add([y], kind="CAST" if d.kind == "RFFT2D" else d.kind)


@case("SHAPE")
def shape_of(d):
    dtype = d.pick("int32", "int64")
    return d.add([d.input(d.shape())], "ShapeOptions", dtype, out_type=dtype)


@case("RANK")
def rank_of(d):
    return d.add([d.input(d.shape(0))], dtype="int32")


@case("RESHAPE")
def reshape(d):
    shape = d.shape()
    wanted = [*d.random.permutation(shape).tolist(), *[1] * d.flag()]
    wanted[0] = d.pick(wanted[0], -1)
    if d.flag():
        return d.add([d.input(shape)], "ReshapeOptions", new_shape=wanted)
    return d.add([d.input(shape), d.operand(i32(wanted))])


@case("SQUEEZE")
def squeeze(d):
    shape = [d.pick(1, 3) for _ in range(d.between(1, 4))]
    axes = [axis - len(shape) * d.flag() for axis, n in enumerate(shape) if n == 1 and d.flag()]
    return d.add([d.input(shape, free=bool(axes))], "SqueezeOptions", squeeze_dims=axes)


@case("EXPAND_DIMS")
def expand_dims(d):
    shape = d.shape(0)
    return d.add([d.input(shape), i32(d.axis(len(shape) + 1))])


@case("TRANSPOSE")
def transpose(d):
    shape = d.shape(1, 5)
    return d.add([d.input(shape), i32(d.random.permutation(len(shape)) - len(shape) * d.flag())])


@case("TILE")
def tile(d):
    shape = d.shape()
    return d.add([d.input(shape), d.operand(i32(d.between(1, 3, len(shape))))])


@case("FILL")
def fill(d):
    dtype = d.pick("float32", "int32", "bool")
    return d.add([d.operand(i32(d.shape())), d.input([], dtype)], dtype=dtype)


@case("BROADCAST_TO")
def broadcast_to(d):
    shape, other = d.broadcasting(2)
    sizes = i32([2, *np.broadcast_shapes(shape, other)])
    return d.add([d.input(shape), d.operand(sizes)], version=2)


@case("BROADCAST_ARGS")
def broadcast_args(d):
    first, second = d.broadcasting(2)
    return d.add([d.feed(i32([*first, 1]), free=False), i32([*second, 3])], dtype="int32")


@case("RANGE")
def arange(d):
    dtype, start, step = d.pick("int32", "float32"), d.between(-5, 5), d.pick(1, 2, -1, -3)
    limit = start + d.between(1, 9) * np.sign(step)
    bounds = [np.array(x, dtype) for x in (start, limit, step)]
    return d.add([d.operand(bounds[0]), d.feed(bounds[1]), bounds[2]], dtype=dtype)


@case("CONCATENATION")
def concatenation(d):
    shape, dtype, parts = d.shape(), d.pick("float32", "int32", "bool"), []
    axis = d.axis(len(shape))
    for _ in range(d.between(1, 3)):
        shape[axis] = d.between(1, 3)
        parts.append(d.input(shape, dtype))
    return d.add(parts, "ConcatenationOptions", dtype, axis=axis)


@case("PACK")
def pack(d):
    shape, count = d.shape(0, 3), d.between(1, 3)
    parts = [d.input(shape) for _ in range(count)]
    return d.add(parts, "PackOptions", values_count=count, axis=d.axis(len(shape) + 1))


@case("UNPACK")
def unpack(d):
    shape = d.shape()
    axis = d.axis(len(shape))
    dtypes = ["float32"] * shape[axis]
    return d.add([d.input(shape)], "UnpackOptions", dtypes, num=shape[axis], axis=axis)


@case("SPLIT")
def split(d):
    shape, count = d.shape(), d.between(1, 3)
    axis = d.axis(len(shape))
    shape[axis] *= count
    return d.add([i32(axis), d.input(shape)], "SplitOptions", ["float32"] * count, num_splits=count)


@case("SPLIT_V")
def split_v(d):
    shape, sizes = d.shape(), d.between(1, 3, d.between(1, 3))
    axis = d.axis(len(shape))
    shape[axis], sizes[0] = sum(sizes), d.pick(sizes[0], -1)
    operands = [d.input(shape), d.operand(i32(sizes)), i32(axis)]
    return d.add(operands, "SplitVOptions", ["float32"] * len(sizes), num_splits=len(sizes))


@case("SLICE")
def slice_by_size(d):
    shape = d.shape()
    begin = [d.between(0, size - 1) for size in shape]
    sizes = [d.pick(-1, d.between(1, size - first)) for size, first in zip(shape, begin)]
    return d.add([d.input(shape), d.operand(i32(begin)), d.operand(i32(sizes))])


@case("STRIDED_SLICE")
def strided_slice(d):
    shape = d.between(2, 6, d.between(1, 3))
    masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
    roles = [d.pick("span", "span", "shrink_axis") for _ in range(d.between(1, len(shape)))]
    for extra in ["ellipsis"] * (len(roles) < len(shape)) + ["new_axis"]:
        if d.between(0, 2) == 0:
            roles.insert(d.between(0, len(roles)), extra)
    rows = []
    for place, role in enumerate(roles):
        if role == "span":
            rows.append((d.between(-7, 4), d.between(-4, 7), d.pick(1, 1, 2, -1, -2)))
            masks["begin"] |= d.flag() << place
            masks["end"] |= d.flag() << place
        else:
            start = d.between(-2, 1)
            rows.append((start, start + 1, 1))
            masks[role] |= 1 << place
    begin, end, strides = map(i32, zip(*rows))
    options = {f"{name}_mask": mask for name, mask in masks.items()}
    if all(role == "span" for role in roles) and len(roles) == len(shape) and d.flag():
        begin, end = i32([d.pick(0, -2) for _ in shape]), i32(d.between(1, 2, len(shape)))
        strides, options = np.abs(strides), {"offset": True}
    # LiteRT crashes on offsets that are not constants.
    end = end if "offset" in options else d.operand(end)
    operands = [d.input(shape), d.operand(begin), end, strides]
    return d.never_empty(d.add(operands, "StridedSliceOptions", **options))


@case("PAD PADV2")
def pad(d):
    shape, dtype = d.shape(), d.pick("float32", "int32")
    operands = [d.input(shape, dtype), d.operand(i32(d.between(0, 2, (len(shape), 2))))]
    operands += [d.operand(d.array(d.pick([], [1]), dtype))] if d.kind == "PADV2" else []
    return d.add(operands, dtype=dtype)


@case("MIRROR_PAD")
def mirror_pad(d):
    shape, mode = d.shape(), d.pick("REFLECT", "SYMMETRIC")
    pads = [d.between(0, d.pick(size, 1) - (mode == "REFLECT"), 2) for size in shape]
    return d.add([d.input(shape), d.operand(i32(pads))], "MirrorPadOptions", mode=mode)


@case("DILATE")
def dilate(d):
    shape = d.shape(1, 3)
    return d.add([d.input(shape), i32(d.between(1, 3, len(shape))), d.array([])])


@case("STABLEHLO_PAD")
def stablehlo_pad(d):
    rank = d.between(1, 3)
    options = {f"edge_padding_{side}": d.between(-1, 2, rank) for side in ("low", "high")}
    options["interior_padding"] = d.between(0, 2, rank)
    return d.add([d.input(d.between(3, 5, rank)), d.array([])], "StablehloPadOptions", **options)


@case("REVERSE_V2")
def reverse(d):
    shape = d.shape()
    first = d.between(0, len(shape) - 1)
    return d.add([d.input(shape), i32(range(first, d.between(first + 1, len(shape))))])


@case("REVERSE_SEQUENCE")
def reverse_sequence(d):
    shape = d.shape(2)
    seq, batch = d.random.permutation(len(shape))[:2].tolist()
    operands = [d.input(shape), d.feed(i32(d.between(1, shape[seq], shape[batch])))]
    return d.add(operands, "ReverseSequenceOptions", seq_dim=seq, batch_dim=batch)


@case("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(d):
    shape = d.shape()
    update = d.input([d.between(1, size) for size in shape])
    return d.add([d.input(shape), update, d.operand(i32(d.between(-1, 4, len(shape))))])


@case("GATHER")
def gather(d):
    shape = d.shape()
    axis = d.between(0, len(shape) - 1)
    shared = d.between(0, axis)
    places = d.between(0, shape[axis] - 1, shape[:shared] + d.shape(0, 2))
    operands = [d.input(shape), d.operand(np.array(places, d.pick("int32", "int64", "int16")))]
    return d.add(operands, "GatherOptions", axis=axis - len(shape) * d.flag(), batch_dims=shared)


def _coordinates(d, shape, rows):
    return i32(np.stack([d.between(0, size - 1, rows) for size in shape], -1))


@case("GATHER_ND")
def gather_nd(d):
    shape = d.shape()
    places = _coordinates(d, shape[: d.between(1, len(shape))], d.shape(0, 2))
    return d.add([d.input(shape), d.operand(places)])


@case("SCATTER_ND")
def scatter_nd(d):
    shape, rows = d.shape(), d.shape(1, 2)
    depth = d.between(1, len(shape))
    places = d.operand(_coordinates(d, shape[:depth], rows))
    return d.add([places, d.input(rows + shape[depth:]), d.operand(i32(shape))])


@case("SPARSE_TO_DENSE")
def sparse_to_dense(d):
    shape = d.shape(1, 3)
    places = np.unique(_coordinates(d, shape, [4]), axis=0)
    places = places[:, 0] if len(shape) == 1 and d.flag() else places
    values = d.input(d.pick([], [len(places)]))
    return d.add([d.operand(places), i32(shape), values, d.array([])], "SparseToDenseOptions")


@case("EMBEDDING_LOOKUP")
def embedding_lookup(d):
    shape = d.shape(2, 3)
    return d.add([d.feed(i32(d.between(0, shape[0] - 1, 4))), d.array(shape)])


@case("EMBEDDING_LOOKUP_SPARSE")
def embedding_lookup_sparse(d):
    dense, table = d.shape(2, 3), d.shape(2, 3)
    places = np.unique(_coordinates(d, dense, [6]), axis=0)
    ids, weights = i32(d.between(0, table[0] - 1, len(places))), np.exp(d.array([len(places)]))
    operands = [d.feed(ids), d.operand(places), d.operand(i32(dense))]
    operands += [d.feed(weights), d.array(table)]
    return d.add(operands, "EmbeddingLookupSparseOptions", combiner=d.between(0, 2))


@case("STABLEHLO_GATHER")
def stablehlo_gather(d):
    shape, starts = d.shape(1, 3), d.shape(1, 2)
    sizes = [d.between(1, size) for size in shape]
    mapped = d.random.permutation(len(shape))[: d.between(1, len(shape))].tolist()
    collapsed = [axis for axis, size in enumerate(sizes) if size == 1 and d.flag()]
    kept = len(shape) - len(collapsed)
    options = {
        "offset_dims": sorted(d.random.permutation(len(starts) + kept)[:kept].tolist()),
        "collapsed_slice_dims": collapsed,
        "start_index_map": mapped,
        "index_vector_dim": d.between(0, len(starts)),
        "slice_sizes": sizes,
    }
    y = d.file.tensor(shape=[1] * (len(starts) + kept))
    starts.insert(options["index_vector_dim"], len(mapped))
    operands = [d.input(shape), d.feed(i32(d.between(0, 5, starts)), free=False)]
    return d.file.add(d.kind, operands, "StablehloGatherOptions", outputs=[y], **options)


@case("HASHTABLE_LOOKUP")
def hashtable_lookup(d):
    keys = np.unique(d.array([8], "int32"))
    operands = [d.input([9], "int32"), keys, d.array([len(keys), *d.shape(0, 1)])]
    return d.add(operands, dtype=["float32", "uint8"])


@case("ONE_HOT")
def one_hot(d):
    shape, dtype = d.shape(1, 3), d.pick("float32", "int32")
    ids, depth = d.feed(d.array(shape, "int32") // 2), d.operand(i32(d.between(1, 5)))
    operands = [ids, depth, d.array([], dtype), d.array([], dtype)]
    return d.add(operands, "OneHotOptions", dtype, axis=d.between(-1, len(shape)))


@case("WHERE")
def where(d):
    y = d.add([d.input(d.shape(), d.pick("bool", "int32"))], dtype="int64")
    return d.never_empty(y, "int64")


@case("TOPK_V2")
def top_k(d):
    shape, dtype = d.shape(), d.pick("float32", "int32")
    operands = [d.input(shape, dtype), d.operand(i32(d.between(1, shape[-1])))]
    return d.add(operands, dtype=[dtype, "int32"])


@case("UNIQUE")
def unique(d):
    dtype = d.pick("int32", "int64")
    return d.add([d.input([12], "int32")], "UniqueOptions", ["int32", dtype], idx_out_type=dtype)


@case("SEGMENT_SUM")
def segment_sum(d):
    shape = d.shape(1, 3)
    ids = np.cumsum([0, *d.between(0, 1, shape[0] - 1)])
    return d.add([d.input(shape), d.operand(i32(ids))])


@case("UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN")
def unsorted_segments(d):
    shape, count, dtype = d.shape(1, 3), d.between(1, 4), d.pick("float32", "int32")
    ids = i32(d.between(-1, count - 1, shape[: d.between(1, len(shape))]))
    return d.add([d.input(shape, dtype), d.operand(ids), d.operand(i32(count))], dtype=dtype)


@case("MATRIX_DIAG")
def matrix_diag(d):
    return d.add([d.input(d.shape(1, 3))])


@case("MATRIX_SET_DIAG")
def matrix_set_diag(d):
    shape = d.shape(2)
    return d.add([d.input(shape), d.input([*shape[:-2], min(shape[-2:])])])


@case("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
def non_max_suppression(d):
    """Whole coordinates make some boxes overlap by exactly the threshold."""
    corners = np.array(d.between(0, 2, (9, 2)), np.float32)
    boxes = np.concatenate([corners, corners + np.array(d.between(1, 2, (9, 2)), np.float32)], 1)
    limits = [np.float32(d.pick(0, 0.25, 0.5, 0.6)), np.float32(d.pick(-9, 0))]
    operands = [d.feed(boxes), d.input([9]), i32(d.between(1, 9)), *map(d.operand, limits)]
    if d.kind.endswith("4"):
        return d.add(operands, dtype=["int32", "int32"])
    return d.add([*operands, np.float32(0)], dtype=["int32", "float32", "int32"])


@case("Convolution2DTransposeBias")
def transposed_convolution_with_bias(d):
    (inputs, outputs), sizes, strides = (d.between(1, 3, 2) for _ in range(3))
    kernel, same = [stride + d.between(0, 2) for stride in strides], d.flag()
    grown = [n * s if same else (n - 1) * s + k for n, s, k in zip(sizes, strides, kernel)]
    operands = [d.input([1, *sizes, inputs], free=False), d.array([outputs, *kernel, inputs])]
    return d.file.add(
        d.kind,
        [*operands, d.array([outputs])],
        outputs=[d.file.tensor(shape=[1, *grown, outputs])],
        custom=struct.pack("<3i", 1 if same else 2, *strides[::-1]),
    )


@case("MaxPoolingWithArgmax2D MaxUnpooling2D")
def pooling_and_unpooling(d):
    """The indices are private to the pair: LiteRT's are not even floats."""
    size, (rows, columns, depth) = d.between(2, 3), d.between(1, 3, 3)
    large, small = [1, rows * size, columns * size, depth], [1, rows, columns, depth]
    options = struct.pack("<10i", 2, size, size, size, size, *[0] * 5)
    pooled = [d.file.tensor(shape=small) for _ in range(2)]
    x = d.input(large, free=False)
    d.file.add("MaxPoolingWithArgmax2D", [x], outputs=pooled, custom=options)
    return d.file.add(
        "MaxUnpooling2D", pooled, outputs=[d.file.tensor(shape=large)], custom=options
    )
