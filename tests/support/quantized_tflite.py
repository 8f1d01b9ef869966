"""Small quantised TFLite files with seeded random weights, scales and zero points."""

import numpy as np

from tests.support.tflite import Builder

STRIDES = {"stride_h": 1, "stride_w": 1}
WINDOW = {**STRIDES, "dilation_h_factor": 1, "dilation_w_factor": 1}


class Network:
    """Its activations have ``dtype``. With float32 it is a dynamic-range model."""

    def __init__(self, dtype, seed=0, per_axis=True):
        self.file, self.dtype, self.random = Builder(), np.dtype(dtype), np.random.default_rng(seed)
        self.per_axis, self.grids, self.arrays = per_axis and self.dtype != np.uint8, {}, []

    def grid(self, reach=4):
        """A scale and a zero point that span about ``reach`` on either side."""
        if self.dtype.kind == "f":
            return {}
        limits = np.iinfo(self.dtype)
        scale = np.float32(self.random.uniform(0.7, 1.3) * 2 * reach / (limits.max - limits.min))
        middle = (limits.max + limits.min + 1) // 2
        shift = 0 if self.dtype == np.int16 else int(self.random.integers(-30, 30))
        return {"scale": scale, "zero_point": middle + shift}

    def input(self, *shape, grid=None):
        grid = grid or self.grid()
        x = self.file.input(f"x{len(self.arrays)}", shape, self.dtype, **grid)
        self.grids[x] = grid
        self.arrays.append(self.draw(shape))
        return x

    def draw(self, shape):
        if self.dtype.kind == "f":
            return self.random.normal(0.3, 1, shape).astype(np.float32)
        limits = np.iinfo(self.dtype)
        return self.random.integers(limits.min, limits.max, shape, self.dtype, endpoint=True)

    def add(self, kind, inputs, table=None, *, grid=None, shape=(), **options):
        grid = grid or self.grid()
        y = self.file.tensor(None, shape, self.dtype, **grid)
        self.grids[y] = grid
        return self.file.add(kind, inputs, table, outputs=[y], **options)

    def weights(self, x, shape, axis=0):
        """A weight, and the bias for its product with ``x``."""
        count = shape[axis] if self.per_axis else 1
        fan_in = np.prod(shape) / shape[axis]
        scale = (self.random.uniform(0.5, 1.5, count) / 127 / fan_in**0.5).astype(np.float32)
        codes = self.random.integers(-127, 128, shape)
        if self.dtype == np.uint8:
            weight = self.file.constant((codes + 128).astype("u1"), scale=scale, zero_point=120)
        else:
            weight = self.file.constant(codes.astype("i1"), scale=scale, axis=axis)
        bias = self.random.normal(0, 0.3, shape[axis])
        if self.dtype.kind == "f":
            return weight, self.file.constant(bias.astype(np.float32))
        step = scale * self.grids[x]["scale"]
        dtype = np.int64 if self.dtype == np.int16 else np.int32
        return weight, self.file.constant((bias / step).astype(dtype), scale=step)

    def conv(self, x, inputs, outputs, **options):
        weights = self.weights(x, (outputs, 3, 3, inputs))
        return self.add("CONV_2D", [x, *weights], "Conv2DOptions", **WINDOW | options)

    def depthwise(self, x, channels, **options):
        operands = [x, *self.weights(x, (1, 3, 3, channels), 3)]
        options = WINDOW | {"depth_multiplier": 1} | options
        return self.add("DEPTHWISE_CONV_2D", operands, "DepthwiseConv2DOptions", **options)

    def transposed(self, x, inputs, shape):
        weight, bias = self.weights(x, (shape[-1], 3, 3, inputs))
        operands = [np.array(shape, np.int32), weight, x, bias]
        return self.add("TRANSPOSE_CONV", operands, "TransposeConvOptions", stride_h=2, stride_w=2)

    def dense(self, x, inputs, outputs, **options):
        operands = [x, *self.weights(x, (outputs, inputs))]
        return self.add("FULLY_CONNECTED", operands, "FullyConnectedOptions", **options)

    def pool(self, kind, x):
        window = {"filter_height": 2, "filter_width": 2, "stride_h": 2, "stride_w": 2}
        return self.add(kind, [x], "Pool2DOptions", grid=self.grids[x], **window)

    def lstm(self, x, shape, units, *, coupled=False, peepholes=False, projected=0, **options):
        """``shape`` is that of ``x``, whose batch comes first."""
        file, is_integer, width = self.file, self.dtype.kind == "i", projected or units
        self.per_axis, output = False, self.grid(1)
        inner = self.grid(1) if projected else output
        state = file.variable("h", (shape[0], width), self.dtype, **output)
        cell = {"dtype": "int16", "scale": 2**-11} if is_integer else {}
        cell = file.variable("c", (shape[0], units), **cell)
        hidden = file.tensor("hidden", (0,), self.dtype, **inner)
        self.grids |= {state: output, hidden: inner}
        from_input = [self.weights(x, (units, shape[-1])) for _ in range(4)]
        gates = [
            [weight for weight, _ in from_input],
            [self.weights(state, (units, width))[0] for _ in range(4)],
            [self._peephole(units) if peepholes else None for _ in range(3)],
            [bias for _, bias in from_input],
        ]
        operands = [x, *(w for group in gates for w in [None if coupled else group[0], *group[1:]])]
        operands += self.weights(hidden, (width, units)) if projected else [None, None]
        gains = [None] * 4
        if options.pop("normed", False):
            gains = [file.constant(self.random.uniform(0.5, 2, units).astype("f")) for _ in gains]
        y = self.add(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            [*operands, state, cell, *gains],
            "UnidirectionalSequenceLSTMOptions",
            grid=output,
            fused_activation_function="TANH",
            **options,
        )
        if is_integer:
            file.graph.operators[-1].intermediates = [*(file.tensor() for _ in range(4)), hidden]
        return y

    def _peephole(self, units):
        dtype = np.int16 if self.dtype.kind == "i" else np.int8
        most = np.iinfo(dtype).max
        return self.file.constant(self.random.integers(-most, most, units, dtype), scale=0.5 / most)


def classifier(path, dtype="int8"):
    """Its average pool meets many ties, and its convolutions round otherwise than floats do."""
    net = Network(dtype)
    x = net.conv(net.input(1, 12, 12, 3), 3, 8, fused_activation_function="RELU6")
    x = net.add("ADD", [x, net.depthwise(x, 8)], "AddOptions")
    x = net.transposed(net.pool("AVERAGE_POOL_2D", x), 8, (1, 12, 12, 4))
    x = net.conv(x, 4, 4, stride_h=2, stride_w=2)
    net.file.save(path, [net.dense(x, 144, 10)])
    return net
