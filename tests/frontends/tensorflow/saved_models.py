"""SavedModels of both generations. Each function writes one, and gives the inputs of some calls."""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
SAVED = {}


def saved(function):
    SAVED[function.__name__] = function
    return function


def _taking(*shape):
    return tf.function(input_signature=[tf.TensorSpec(shape, tf.float32, "x")])


@saved
def layers(d, folder):
    """Two signatures, nested calls, and a variable that is larger than a checksum's small case."""
    module = tf.Module()
    with tf.name_scope("conv"):
        module.kernel = tf.Variable(d.array([3, 3, 2, 4]), name="kernel")
        module.bias = tf.Variable(d.array([4]), name="bias")
    with tf.name_scope("dense"):
        module.table = tf.Variable(np.round(d.array([4, 300])), name="kernel")

    @tf.function
    def features(x):
        with tf.name_scope("conv"):
            y = tf.nn.bias_add(tf.nn.conv2d(x, module.kernel, 2, "SAME"), module.bias)
            return tf.nn.relu(y)

    @_taking(None, 6, 6, 2)
    def serve(x):
        pooled = tf.reduce_mean(features(x), [1, 2], name="pooled")
        return {
            "scores": (pooled @ module.table)[:, :5],
            "rows": tf.gather(module.table, [1])[:, :2],
        }

    signatures = {
        "serving_default": serve,
        "features": _taking(None, 6, 6, 2)(lambda x: features(x)),
    }
    tf.saved_model.save(module, folder, signatures)
    return [{"x": d.array([n, 6, 6, 2])} for n in (1, 2)]


@saved
def streaming(d, folder):
    """Variables that are assigned at the top, in a loop, and in a branch on another of them."""
    module = tf.Module()
    module.tail = tf.Variable(d.array([3]), name="tail")
    module.calls = tf.Variable(0, name="calls")
    module.peak = tf.Variable(tf.zeros([2, 3]), name="peak")

    @_taking(3)
    def serve(x):
        before = module.tail + 0
        for _ in tf.range(2):
            module.tail.assign(0.5 * module.tail + x)
        if module.calls > 0:
            module.peak.scatter_add(tf.IndexedSlices(x[None], [module.calls % 2]))
        module.calls.assign_add(1)
        return {"y": before + module.tail + module.peak}

    tf.saved_model.save(module, folder, serve)
    return [{"x": d.array([3])} for _ in range(4)]


@saved
def unreadable(d, folder):
    """An op that we lack, between two parts that we can read."""

    @_taking(None, 3)
    def serve(x):
        tf.print("x is", x, output_stream="file://printed.txt")
        before = tf.tanh(x, name="before")
        middle = tf.raw_ops.BesselJ0(x=tf.raw_ops.Spence(x=before + 1), name="middle")
        return {"y": tf.sigmoid(middle * module.scale, name="after")}

    module = tf.Module()
    module.scale = tf.Variable(2.0, name="scale")
    tf.saved_model.save(module, folder, serve)
    return []


@saved
def first_generation(d, folder):
    """Reference variables, one in pieces and one that is assigned, and a default."""
    with tf.Graph().as_default(), v1.Session() as session:
        x, gain = (
            v1.placeholder(tf.float32, [None, 4]),
            v1.placeholder_with_default(2.0, [], "gain"),
        )
        pieces = v1.fixed_size_partitioner(2, axis=1)
        first = v1.random_uniform_initializer(seed=d.int(1, 99))
        w = v1.get_variable(
            "w", [4, 140], initializer=first, partitioner=pieces, use_resource=False
        )
        total = v1.get_variable("total", initializer=d.array([4]), use_resource=False)
        with tf.control_dependencies([v1.assign_add(total, tf.reduce_sum(x, 0))]):
            y = gain * tf.matmul(x, w)[:, 68:72] + total
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, folder, {"x": x}, {"y": y})
    return [{"x": d.array([2, 4])} for _ in range(3)]


def keras_model(d, folder):
    import keras

    keras.utils.set_random_seed(d.int(0, 99))
    layers, tokens = keras.layers, keras.Input([None], dtype="int32", name="tokens")
    x = layers.Embedding(9, 4, mask_zero=True)(tokens)
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x))
    keras.Model(tokens, layers.GRU(2)(x)).export(folder, verbose=False)
    return [{"tokens": d.random.integers(0, 9, [n, n + 2], np.int32)} for n in (1, 3)]
