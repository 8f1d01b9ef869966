"""A small graph for each op, with options and shapes drawn at random. This needs TensorFlow.

A case takes a ``Draw``, whose tensors are the graph's inputs, and gives the outputs.
"""

import numpy as np
import tensorflow.compat.v1 as tf

raw = tf.raw_ops
CASES = {}


class Draw:
    def __init__(self, seed):
        self.random, self.feeds = np.random.default_rng(seed), {}
        self.is_free = self.flag()

    def int(self, low, high):
        return int(self.random.integers(low, high + 1))

    def flag(self):
        return bool(self.int(0, 1))

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def shape(self, least=1, most=4, low=1, high=4):
        return [self.int(low, high) for _ in range(self.int(least, most))]

    def input(self, array, fixed=1):
        """In half of the graphs, all but the last ``fixed`` sizes are free."""
        array = np.asarray(array)
        free = max(array.ndim - fixed, 0) * self.is_free
        x = tf.placeholder(
            array.dtype, [None] * free + [*array.shape[free:]], f"x{len(self.feeds)}"
        )
        self.feeds[x] = array
        return x

    def array(self, shape, low=-2.0, high=2.0):
        return self.random.uniform(low, high, shape).astype(np.float32)

    def floats(self, shape=None, low=-2.0, high=2.0, fixed=1):
        return self.input(self.array(self.shape() if shape is None else shape, low, high), fixed)

    def ints(self, shape, low, high, fixed=1):
        dtype = self.pick(np.int32, np.int64) if low < 0 else np.int32
        return self.input(self.random.integers(low, high + 1, shape).astype(dtype), fixed)

    def bools(self, shape):
        return self.input(self.random.random(shape) < 0.5)

    def weights(self, *shape):
        return self.pick(tf.constant, lambda x: self.input(x, len(shape)))(self.array(shape))

    def axis(self, x):
        return self.int(-len(x.shape), len(x.shape) - 1)

    def image(self, rank=2, channels=None, low=4):
        sizes = [self.int(low, 8) for _ in range(rank)]
        return self.floats([self.int(1, 2), *sizes, channels or self.int(1, 3)])

    def size(self, x, axis):
        return self.feeds[x].shape[axis]


def case(function):
    CASES[function.__name__] = function
    return function


def _apply(names, **operands):
    return [getattr(raw, name)(**operands) for name in names.split()]


@case
def unary(d):
    names = """Abs Asinh Atan Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Neg Round Rint Sigmoid Sign Sin
        Sinh Square Tanh ZerosLike OnesLike"""
    x, small, large = d.floats(), d.floats(None, -0.9, 0.9), d.floats(None, 1.1, 3)
    return [
        *_apply(names, x=x),
        *_apply("Acos Asin Atanh Erfinv Log1p Tan", x=small),
        *_apply("Acosh Inv Log Reciprocal Rsqrt Sqrt Lgamma Digamma", x=large),
        *_apply("Elu Relu Relu6 Selu Softplus Softsign", features=x * 4),
        *_apply("Softmax LogSoftmax", logits=x),
        *_apply("IsFinite IsInf IsNan", x=tf.log(tf.round(x))),
        *_apply("StopGradient Snapshot PreventGradient GuaranteeConst", input=x),
        raw.LeakyRelu(features=x, alpha=d.pick(0.2, 0.01, 1.5)),
        raw.L2Loss(t=x),
        raw.Ndtri(x=tf.abs(small) + 0.05),
        tf.check_numerics(tf.ensure_shape(x, d.feeds[x].shape), "x"),
    ]


@case
def binary(d):
    shape = d.shape()
    x, y = d.floats(shape), d.floats([d.pick(1, n) for n in shape[d.int(0, 1) :]])
    names = """Add AddV2 Sub Mul Div RealDiv FloorDiv FloorMod Mod TruncateMod TruncateDiv Maximum
        Minimum SquaredDifference Atan2"""
    a, b = tf.round(x), tf.round(y)
    return [
        *_apply(names, x=x, y=y),
        *_apply("Equal NotEqual Less LessEqual Greater GreaterEqual DivNoNan MulNoNan", x=a, y=b),
        *_apply("Xdivy Xlogy Xlog1py", x=a, y=tf.abs(y)),
        *_apply("LogicalAnd LogicalOr", x=x > 0, y=~(y > 0)),
        tf.pow(tf.abs(x), y),
        tf.add_n([x, a, x]),
        raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=d.floats([], 0, 1)),
        raw.SelectV2(condition=y > 0, t=x, e=y),
        raw.Select(condition=d.bools(d.pick(shape, shape[:1])), x=x, y=a),
    ]


@case
def integers(d):
    x = d.ints(shape := d.shape(), -20, 20)
    y = tf.cast(d.ints(shape, -3, 3), x.dtype) * 2 + 1
    names = "Div FloorDiv FloorMod Mod TruncateDiv TruncateMod BitwiseAnd BitwiseOr BitwiseXor"
    return [
        *_apply(names, x=x, y=y),
        *_apply("Abs Sign Invert Square", x=x),
        raw.RightShift(x=x, y=tf.abs(y)),
        tf.reduce_mean(x, d.axis(x)),
        *(tf.cast(d.floats() * 4, dtype) for dtype in (tf.int32, tf.bool, tf.float64)),
        tf.bitcast(d.floats(), tf.int32),
    ]


@case
def reductions(d):
    x = d.floats()
    axes = sorted({d.axis(x) % len(x.shape) for _ in range(d.int(0, 3))})
    options = {"axis": np.int32(axes) - d.pick(0, len(x.shape)), "keep_dims": d.flag()}
    running = {"axis": d.axis(x), "exclusive": d.flag(), "reverse": d.flag()}
    best = {"dimension": d.axis(x), "output_type": d.pick(tf.int32, tf.int64)}
    return [
        *_apply("Sum Prod Max Min Mean EuclideanNorm", input=x, **options),
        *_apply("All Any", input=x > 0, **options),
        *_apply("Cumsum Cumprod", x=x, **running),
        *_apply("ArgMax ArgMin", input=tf.round(x), **best),
    ]


@case
def products(d):
    n, k, m, left, right = d.int(1, 4), d.int(1, 4), d.int(1, 4), d.flag(), d.flag()
    a, b = [k, n] if left else [n, k], [m, k] if right else [k, m]
    x, y, square = d.floats([2, 3, *a]), d.floats([2, 3, *b]), d.floats([2, n, n], fixed=2)
    return [
        raw.MatMul(a=d.floats(a), b=d.weights(*b), transpose_a=left, transpose_b=right),
        raw.BatchMatMul(x=x, y=y, adj_x=left, adj_y=right),
        raw.BatchMatMulV2(x=x, y=d.weights(*d.pick([], [3], [2, 1]), *b), adj_x=left, adj_y=right),
        raw.BatchMatMulV3(x=x, y=y, Tout=tf.float32, adj_x=left, adj_y=right),
        tf.einsum(d.pick("abcd,abce->adeb", "...cd,...ce->...ed"), x, x),
        raw.MatrixInverse(input=square + 7 * np.eye(n), adjoint=d.flag()),
        tf.linalg.det(square),
    ]


@case
def diagonals(d):
    x = d.floats(d.shape(2, 4))
    part = tf.linalg.diag_part(x)
    return [
        raw.MatrixBandPart(input=x, num_lower=d.int(-1, 1), num_upper=d.int(-1, 1)),
        tf.linalg.diag(part, padding_value=d.pick(0.0, 3.0)),
        tf.linalg.set_diag(x, -part),
        raw.MatrixDiag(diagonal=raw.MatrixDiagPart(input=x)),
        raw.MatrixSetDiag(input=x, diagonal=2 * part),
    ]


@case
def fourier(d):
    x, length = d.floats([d.int(1, 3), d.int(6, 12)]), d.pick(4, 8, 10, 16)
    half, z = tf.signal.rfft(x, [length]), tf.complex(x, x * x)
    whole = tf.signal.ifft(tf.signal.fft(z) * tf.conj(z))
    frames = tf.signal.stft(d.floats([2, 40]), 8, d.int(2, 5))
    return [
        *(tf.abs(half), tf.signal.irfft(half, [length]), tf.real(whole), tf.imag(whole)),
        *(tf.angle(z), tf.abs(frames)),
    ]


@case
def shapes(d):
    x = d.floats()
    rank, wide = len(x.shape), d.pick(tf.int32, tf.int64)
    more = raw.ExpandDims(input=x, axis=(axis := d.int(-rank - 1, rank)))
    return [
        *(raw.Shape(input=x, out_type=wide), raw.Size(input=x, out_type=wide), raw.Rank(input=x)),
        *raw.ShapeN(input=[x, more]),
        raw.Squeeze(input=more, axis=[axis]),
        tf.reshape(x, [-1, tf.shape(x)[0]]),
        tf.transpose(x, d.random.permutation(rank)),
        tf.tile(x, d.shape(rank, rank, 1, 2)),
        tf.fill(tf.shape(x), d.floats([])),
        tf.broadcast_to(more, tf.broadcast_dynamic_shape(tf.shape(more), [2] + [1] * (rank + 1))),
        tf.range(d.int(-2, 2), tf.shape(x)[0] + 2, d.int(1, 2)),
        raw.LinSpace(start=d.floats([]), stop=3.0, num=d.int(1, 5)),
        tf.invert_permutation(d.input(d.random.permutation(5).astype(np.int32))),
    ]


@case
def joining(d):
    x = d.floats(d.shape(1, 3, 2, 2) + [6])
    axis = d.axis(x)
    return [
        tf.concat([x, -x, x], axis),
        raw.Concat(concat_dim=axis % len(x.shape), values=[x, -x]),
        tf.stack([x, -x], d.axis(x)),
        *tf.unstack(x, d.size(x, axis), axis),
        *tf.split(x, 2, d.axis(x)),
        *tf.split(x, d.pick([1, -1, 2], [2, 4], [-1, 0, 3]), -1),
    ]


@case
def slices(d):
    x = d.floats(d.shape(2, 4, 2, 5))

    def item():
        bounds = (d.pick(None, d.int(-6, 6)) for _ in range(2))
        return d.pick(d.int(-2, 1), None, slice(*bounds, d.pick(1, 1, 2, -1, -2)), slice(None))

    def key():
        items = [item() for _ in range(d.int(1, len(x.shape)))]
        at = d.int(0, len(items))
        return tuple(items[:at] + [...] * d.flag() + items[at:])

    begin = d.shape(len(x.shape), len(x.shape), 0, 1)
    return [
        *(x[key()] for _ in range(6)),
        x[d.ints([], 0, 1) :, d.ints([], 0, 1)],
        tf.slice(x, begin, [d.pick(-1, 1) for _ in begin]),
        tf.reverse(x, [d.axis(x)]),
        tf.roll(x, [d.int(-7, 7), 1], [d.axis(x), 0]),
        tf.reverse_sequence(x, d.ints([d.size(x, 1)], 0, 2), seq_axis=0, batch_axis=1),
    ]


@case
def pads(d):
    x = d.floats(d.shape(1, 3, 3, 5))
    amounts = d.random.integers(0, 3, [len(x.shape), 2])
    modes = (tf.pad(x, amounts, mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC"))
    return [*modes, tf.pad(x, amounts, constant_values=d.floats([]))]


@case
def gathers(d):
    x, shared = d.floats(d.shape(2, 4, 3, 4)), d.int(0, 1)
    indices = d.ints([d.size(x, 0)] * shared + d.shape(0, 2), 0, 2)
    axis = d.int(shared, len(x.shape) - 1)
    return [
        raw.GatherV2(params=x, indices=indices, axis=axis, batch_dims=shared),
        raw.Gather(params=x, indices=indices),
        tf.gather_nd(x, d.ints([*d.shape(0, 2), d.int(1, 2)], 0, 2)),
        tf.one_hot(d.ints(d.shape(1, 2), -1, 4), 4, 2.0, -1.0, d.pick(-1, 0, 1)),
        *tf.nn.top_k(x, d.int(1, 3)),
        tf.where(x > 0),
        tf.boolean_mask(x, d.bools([d.size(x, 0)])),
        *tf.unique_with_counts(d.ints([8], 0, 4)),
        raw.Bucketize(input=tf.round(x), boundaries=[-1.0, 0.0, 0.5]),
        tf.searchsorted([[-1.0, 0.0, 1.0]], tf.round(d.floats([1, 5])), d.pick("left", "right")),
    ]


@case
def scatters(d):
    x, rows = d.floats([5, 3]), d.floats([4, 3])
    distinct, repeated = d.input(d.random.permutation(5)[:4, None]), d.ints([4, 1], 0, 4)
    ids, reductions = d.ints([5], -1, 2), ["Sum", "Prod", "Max", "Min"]
    parts = d.ints([5], 0, 1)
    places, pieces = (tf.dynamic_partition(y, parts, 2) for y in (tf.range(5), x))
    names = "TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin"
    segments = " ".join(f"UnsortedSegment{name}" for name in reductions)
    return [
        tf.scatter_nd(repeated, rows, [5, 3]),
        tf.tensor_scatter_nd_update(x, distinct, rows),
        *_apply(names, tensor=x, indices=repeated, updates=rows),
        *_apply(segments, data=x, segment_ids=ids, num_segments=3),
        tf.segment_sum(x, [0, 0, 2, 2, 3]),
        tf.dynamic_stitch(places, [pieces[0], -pieces[1]]),
        raw.SparseToDense(
            sparse_indices=[[0, 1], [2, 0]],
            output_shape=[3, 2],
            sparse_values=d.floats([2]),
            default_value=7.0,
        ),
    ]


def _window(d, rank, explicit=False):
    is_strided = d.flag()
    steps = [1, *([d.int(1, 3)] * rank), 1]
    options = {"strides": steps if is_strided else [1] * (rank + 2)}
    options["padding"] = d.pick("SAME", "VALID", *["EXPLICIT"] * explicit)
    if options["padding"] == "EXPLICIT":
        options["explicit_paddings"] = [0, 0, *d.shape(4, 4, 0, 1), 0, 0]
    dilations = [1, *(1 if is_strided else d.int(1, 2) for _ in range(rank)), 1]
    return options, dilations


@case
def convolutions(d):
    x, volume = d.image(channels=4, low=5), d.image(3, 2)
    (options, dilations), (options3, _) = _window(d, 2, True), _window(d, 3)
    kernel = d.shape(2, 2, 1, 3)
    filters = d.weights(*kernel, d.pick(4, 4, 2), 2)
    y = raw.Conv2D(input=x, filter=filters, dilations=dilations, **options)
    depthwise = d.weights(*kernel, 4, d.int(1, 2))
    return [
        tf.nn.bias_add(y, d.weights(2)),
        tf.nn.bias_add(tf.transpose(y, [0, 3, 1, 2]), d.weights(2), "NCHW"),
        raw.DepthwiseConv2dNative(input=x, filter=depthwise, **options),
        raw.Conv3D(input=volume, filter=d.weights(*d.shape(3, 3, 1, 3), 2, 3), **options3),
        tf.nn.atrous_conv2d(x, d.weights(2, 2, 4, 2), d.int(2, 3), d.pick("SAME", "VALID")),
        tf.nn.conv1d(d.image(1, 3), d.weights(3, 3, 2), d.int(1, 2), d.pick("SAME", "VALID")),
    ]


@case
def transposed_convolutions(d):
    x, volume = d.image(channels=2), d.image(3, 2)
    (options, _), (options3, _) = _window(d, 2, True), _window(d, 3)
    w, w3 = d.weights(*d.shape(2, 2, 2, 4), 2, 3), d.weights(*d.shape(3, 3, 1, 3), 2, 3)
    y, y3 = (
        raw.Conv2D(input=x, filter=w, **options),
        raw.Conv3D(input=volume, filter=w3, **options3),
    )
    sizes = d.pick(tf.shape(x), tf.shape(x)[1:3])
    return [
        raw.Conv2DBackpropInput(input_sizes=sizes, filter=w, out_backprop=y, **options),
        raw.Conv3DBackpropInputV2(
            input_sizes=tf.shape(volume), filter=w3, out_backprop=y3, **options3
        ),
    ]


@case
def pools(d):
    x, volume, ksize = d.image(), d.image(3), [1, *d.shape(2, 2, 2, 3), 1]
    (options, _), (explicit, _), (options3, _) = _window(d, 2), _window(d, 2, True), _window(d, 3)
    return [
        raw.MaxPool(input=x, ksize=ksize, **explicit),
        raw.MaxPoolV2(input=x, ksize=ksize, **options),
        raw.AvgPool(value=x, ksize=ksize, **options),
        *_apply(
            "MaxPool3D AvgPool3D", input=volume, ksize=[1, *d.shape(3, 3, 1, 3), 1], **options3
        ),
        tf.nn.lrn(x, d.pick(5, 1), d.pick(1.0, 2.0), d.pick(1.0, 0.1), d.pick(0.5, 0.75)),
    ]


@case
def batch_norms(d):
    x, is_training = d.image(channels=3), d.flag()
    operands = {name: d.weights(3) for name in ("scale", "offset", "mean")}
    results = _apply(
        "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
        x=x,
        variance=d.array(3, 0.1, 2),
        epsilon=d.pick(1e-4, 1e-6, 0.1),
        exponential_avg_factor=d.pick(1.0, 0.1),
        is_training=is_training,
        **operands,
    )
    return [y for outputs in results for y in outputs[: 3 if is_training else 1]]


@case
def fake_quantisation(d):
    x, low, high = d.floats([4, 3]), d.array(3, -2, 0.2), d.array(3, 0.5, 2)
    options = {"num_bits": d.pick(8, 4), "narrow_range": d.flag()}
    return [
        tf.fake_quant_with_min_max_args(x, -1.1, 1.7, **options),
        tf.fake_quant_with_min_max_vars(x, low[0], high[0], **options),
        tf.fake_quant_with_min_max_vars_per_channel(x, low, high, **options),
    ]


@case
def resizing(d):
    x, flags = d.image(low=1), d.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    size = d.pick(d.shape(2, 2, 1, 12), tf.shape(x)[1:3] * 2)
    names = "ResizeBilinear ResizeNearestNeighbor ResizeBicubic"
    return _apply(names, images=x, size=size, **flags)


@case
def rearranging(d):
    x, margins = d.floats([4, 4, 6, 4]), d.pick([[0, 0], [0, 0]], [[1, 1], [0, 2]])
    ksizes, strides, rates = ([1, *d.shape(2, 2, 1, 2), 1] for _ in range(3))
    return [
        *_apply("DepthToSpace SpaceToDepth", input=x, block_size=2),
        raw.SpaceToBatch(input=x, paddings=margins, block_size=2),
        raw.BatchToSpace(input=x, crops=margins, block_size=2),
        tf.extract_image_patches(x, ksizes, strides, rates, d.pick("SAME", "VALID")),
        tf.image.crop_and_resize(
            x,
            d.floats([3, 4], -0.2, 1.2),
            d.ints([3], 0, 3),
            d.shape(2, 2),
            d.pick("bilinear", "nearest"),
            d.pick(0.0, 5.0),
        ),
    ]


@case
def suppression(d):
    count, iou, least = d.int(1, 12), d.pick(0.5, 0.1), d.pick(-np.inf, 0.4)
    operands = {"boxes": d.floats([count, 4], 0, 1), "scores": d.floats([count], 0, 1)}
    operands |= {"max_output_size": d.int(1, 8), "iou_threshold": iou}
    later = {**operands, "score_threshold": least, "pad_to_max_output_size": d.flag()}
    return [
        *_apply("NonMaxSuppression NonMaxSuppressionV2", **operands),
        raw.NonMaxSuppressionV3(**operands, score_threshold=least),
        *raw.NonMaxSuppressionV4(**later),
        *raw.NonMaxSuppressionV5(**later, soft_nms_sigma=0.0),
        *tf.image.combined_non_max_suppression(
            d.floats([2, count, d.pick(1, 3), 4], -0.2, 1.2, fixed=2),
            d.floats([2, count, 3], 0, 1),
            *(d.int(1, 4), d.int(1, 9), iou, least, d.flag(), d.flag()),
        ),
    ]


@case
def cells(d):
    x, h, c = d.floats([2, 3]), d.floats([2, 4]), d.floats([2, 4])
    lstm = {"w": d.weights(7, 16), "b": d.weights(16), "cell_clip": d.pick(3.0, -1.0, 0.5)}
    lstm |= {name: d.weights(4) for name in ("wci", "wcf", "wco")}
    gru = {"w_ru": d.weights(7, 8), "w_c": d.weights(7, 4), "b_ru": d.weights(8), "b_c": c[0]}
    return [
        *raw.LSTMBlockCell(x=x, cs_prev=c, h_prev=h, use_peephole=d.flag(), **lstm),
        *raw.GRUBlockCell(x=x, h_prev=h, **gru),
    ]


@case
def constants(d):
    """TensorFlow lists the items of these, and leaves out the repeats at the end."""
    dtypes = (tf.float16, tf.float32, tf.float64, tf.int8, tf.uint8, tf.int64, tf.bool)
    items = [d.int(1, 9), d.int(0, 1)]
    values = [tf.constant(np.array(items, x.as_numpy_dtype).tolist(), x, [2, 2]) for x in dtypes]
    x = d.floats([2])
    return [tf.cast(value, tf.float32) * x for value in values]
