"""Graphs with control flow, each built in TensorFlow 1's way and in TensorFlow 2's."""

import tensorflow.compat.v1 as tf

FLOWS = {}


def flow(function):
    FLOWS[function.__name__] = function
    return function


@flow
def conditions(d):
    x, p, q = d.floats([2, 3]), d.bools([]), d.floats([]) > 0

    def nested():
        shared = tf.exp(x)
        return shared, tf.cond(q, lambda: shared * x, lambda: tf.ones([2, 3])) + 1

    a, b = tf.cond(p, nested, lambda: (x, tf.zeros_like(x)))
    with tf.control_dependencies([tf.Assert(tf.reduce_all(x < 5), [x])]):
        return [b, tf.cond(p, lambda: a[:1], lambda: a + b)]


@flow
def cases(d):
    x, index = d.floats(), d.ints([], 0, 5) - 1
    chosen = tf.switch_case(index, [lambda: x + 1, lambda: x * 2, lambda: -x])
    return [chosen, tf.case([(index > 2, lambda: x), (index > 0, lambda: x * x)], lambda: chosen)]


@flow
def open_loop(d):
    def body(i, y):
        return i + 1, tf.cond(i % 2 > 0, lambda: y * 1.5, lambda: y + scale)

    x, scale = d.floats([3], 0, 1), d.floats([], 0.5, 1)
    return tf.while_loop(lambda i, y: tf.reduce_sum(y) < 20, body, [0, x])


@flow
def nested_loops(d):
    x, count = d.floats([2, 3]), d.ints([], 0, 3)

    def outer(i, y):
        inner = tf.while_loop(lambda j, z: j < i, lambda j, z: (j + 1, tf.tanh(z) + x), [0, y])
        return i + 1, inner[1] * 0.5

    def looping():
        return tf.while_loop(lambda i, y: i < count, outer, [0, x])[1]

    return [looping(), tf.cond(d.bools([]), looping, lambda: x)]


@flow
def growing(d):
    x, shapes = d.floats([1, 2]), [tf.TensorShape([]), tf.TensorShape([None, 2])]

    def body(i, y):
        return i + 1, tf.concat([y, y[-1:] * 2], 0)

    return tf.while_loop(lambda i, y: i < d.int(0, 3), body, [0, x], shapes)


def _padded(x):
    return tf.pad(x, [[0, 6 - tf.size(x)]])


@flow
def scans(d):
    x, w = d.floats([d.int(1, 4), 2, 3]), d.weights(3, 3)
    return [
        tf.scan(lambda h, row: tf.tanh(h @ w + row), x, reverse=d.flag()),
        tf.map_fn(lambda rows: tf.map_fn(tf.cumsum, rows), x),
        tf.map_fn(lambda row: _padded(row[row > 0]), x),
        tf.foldl(lambda a, b: a * b, x),
    ]


@flow
def arrays(d):
    x, count = d.floats([4, 3]), d.ints([], 1, 4)
    rows = tf.TensorArray(tf.float32, 4, clear_after_read=False).unstack(x)

    def body(i, kept):
        is_kept = tf.equal(i, 0) | (x[i, 0] > 0)
        return i + 1, tf.cond(is_kept, lambda: kept.write(kept.size(), rows.read(i)), lambda: kept)

    empty = tf.TensorArray(tf.float32, 0, dynamic_size=True, clear_after_read=False)
    kept = tf.while_loop(lambda i, _: i < count, body, [0, empty])[1]
    mixed = tf.TensorArray(tf.float32, 4).scatter([2, 0, 3, 1], x)
    return [kept.stack(), kept.size(), rows.gather([3, 0]), mixed.concat()]


@flow
def recurrence(d):
    """As dynamic_rnn writes it: rows stop at their own lengths."""
    x, lengths, w = d.floats([4, 2, 3]), d.ints([2], 1, 4), d.weights(6, 3)
    steps = tf.shape(x)[0]
    rows = tf.TensorArray(tf.float32, steps).unstack(x)

    def body(t, h, ys):
        new = tf.where(t < lengths, tf.tanh(tf.concat([rows.read(t), h], 1) @ w), h)
        return [t + 1, new, ys.write(t, new)]

    first = [0, tf.zeros_like(x[0]), tf.TensorArray(tf.float32, steps)]
    _, h, ys = tf.while_loop(lambda t, *_: t < steps, body, first, maximum_iterations=steps)
    return [h, ys.stack()]


@flow
def stacks(d):
    raw, x, kind = tf.raw_ops, d.floats([3, 2]), {"element_dtype": tf.float32}
    items = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, **kind)
    for i in range(3):
        items = raw.TensorListPushBack(input_handle=items, tensor=x[i])
    items, last = raw.TensorListPopBack(input_handle=items, element_shape=-1, **kind)
    items = raw.TensorListResize(input_handle=items, size=d.int(1, 4))
    return [last, raw.TensorListStack(input_handle=items, element_shape=[2], **kind)]
