"""Layers that turn numbers into the indices of categories, and those into vectors."""

from __future__ import annotations

import numpy as np

from graphwright.errors import ModelError
from graphwright.frontends.common.tf_ops.indexing import one_hot
from graphwright.frontends.common.tf_ops.reductions import reduce_all
from graphwright.frontends.keras.layers.hashing import cross_bucket, hash_bucket
from graphwright.frontends.keras.layers.support import layer
from graphwright.frontends.keras.registry import Call
from graphwright.frontends.keras.specs import policy_of
from graphwright.ir import Role, Value, guards, op
from graphwright.ir.builder import as_value
from graphwright.ir.ops.axes import move_axis
from graphwright.ir.ops.rules import cast
from graphwright.ir.types import FLOAT32, INT32, INT64, Array, DType, dtype_named


def _declared_dtype(call: Call) -> DType:
    """Before these layers had an ``output_mode``, they gave int64 whatever they declared."""
    policy = policy_of(call.config) if "output_mode" in call.config else "int64"
    return call.dtype if policy.startswith("mixed_") else dtype_named(policy)


def hot_vectors(indices: Value, depth: int, dtype: DType, axis: int = -1) -> Value:
    on, off = (as_value(np.array(item, dtype)) for item in (1, 0))
    return one_hot(indices, as_value(depth), on, off, axis)


def _counts(indices: Value, depth: int, weights: Value | None) -> Value:
    """How often each index occurs in a sample. One that is out of range counts for nothing."""
    axis = min(indices.rank - 1, 1)
    is_counted = (indices >= 0) & (indices < depth)
    amounts = cast(is_counted, FLOAT32) if weights is None else op.Where(is_counted, weights, 0)
    places, amounts = (move_axis(x, axis, -1) for x in (op.Clip(indices, 0, depth - 1), amounts))
    blank = op.Expand(np.zeros((), amounts.dtype), [*places.shape[:-1], depth])
    return op.ScatterElements(blank, places, amounts, axis=-1, reduction="add")


def _encoded(call: Call, indices: Value, depth: int, dtype: DType) -> Value:
    """int64 ``indices`` in the layer's ``output_mode``."""
    match mode := call.config.get("output_mode", "int"):
        case "int":
            return cast(indices, dtype)
        case "one_hot":
            is_column = indices.rank > 1 and indices.shape[-1] == 1
            return hot_vectors(op.Squeeze(indices, [-1]) if is_column else indices, depth, dtype)
        case "multi_hot" | "binary":
            return cast(_counts(indices, depth, None) > 0, dtype)
        case "count" | "tf_idf":
            weights = call.kwargs.get("count_weights")
            return cast(_counts(indices, depth, weights and cast(weights, call.dtype)), dtype)
    call.refuse(f"the output_mode {mode!r}")


@layer("CategoryEncoding", reads="num_tokens output_mode", takes="count_weights")
def category_encoding(call: Call) -> Value:
    depth = call.config["num_tokens"]
    return _encoded(call, cast(call.input, INT64), depth, _declared_dtype(call))


def _boundaries(call: Call) -> Array:
    """Keras 2 saves an adapted layer as a summary: sorted values, and the weight of each."""
    if call.config.get("bin_boundaries") is not None:
        return np.array(call.config["bin_boundaries"], FLOAT32)
    if call.version == 3 or not call.arrays or not call.arrays[0].size:
        raise ModelError("the file has no bin boundaries for it. Give the layer bin_boundaries")
    (values, weights), step = call.arrays[0], np.float32(1 / call.config["num_bins"])
    if len(values) * step >= 1:
        totals = weights.cumsum()
        values = np.interp(step + np.arange(0.0, 1.0, step), totals / totals[-1], values)
    return np.array(values[:-1], FLOAT32)


@layer("Discretization", reads="bin_boundaries num_bins epsilon output_mode")
def discretization(call: Call) -> Value:
    """A value on a boundary belongs to the bin above it."""
    bounds = _boundaries(call)
    if (np.diff(bounds) < 0).any():
        call.refuse("a list of boundaries that is not in ascending order")
    stored = call.parameter("boundaries", bounds, Role.BUFFER)
    bins = op.SearchSorted(stored, cast(call.input, call.dtype), right=True)
    is_int32 = call.version == 3 and call.config["output_mode"] == "int"
    return _encoded(call, bins, len(bounds) + 1, INT32 if is_int32 else _declared_dtype(call))


@layer("Hashing", reads="num_bins mask_value output_mode")
def hashing(call: Call) -> Value:
    """Bin 0 is kept for the ``mask_value``."""
    x, bins, masked = call.input, call.config["num_bins"], call.config.get("mask_value")
    if masked is None or bins == 1:
        indices = hash_bucket(cast(x, INT64), bins)
    else:
        indices = op.Where(op.Equal(x, masked), 0, hash_bucket(cast(x, INT64), bins - 1) + 1)
    is_column = call.config.get("output_mode") == "one_hot" and x.shape[-1] == 1
    indices = op.Squeeze(indices, [-1]) if is_column and call.version == 3 else indices
    return _encoded(call, indices, bins, _declared_dtype(call))


@layer("HashedCrossing", reads="num_bins output_mode")
def hashed_crossing(call: Call) -> Value:
    if call.input.rank == 2:
        guards.same(call.input.shape[1], 1, "the number of values in a sample")
    bins = call.config["num_bins"]
    indices = cross_bucket([cast(x, INT64) for x in call.inputs], bins)
    return _encoded(call, indices, bins, _declared_dtype(call))


def _unknown_index(call: Call, x: Value, is_known: Value, first: int) -> Value | int:
    """The index of a token that is not in the vocabulary."""
    count = call.config["num_oov_indices"]
    if count == 0:
        message = f"{call.path} has no index for a token that is not in its vocabulary"
        op.Check(reduce_all(is_known, range(x.rank)), message=message)
    if count <= 1:
        return first
    is_hashed = call.config.get("oov_method") == "farmhash"
    return (hash_bucket(x, count) if is_hashed else x % count) + first


def _idf_weights(call: Call, depth: int, unlisted: int) -> Array:
    """The ``unlisted`` indices before those of the vocabulary get the mean weight."""
    if call.config.get("idf_weights") is None:
        return call.arrays[0]
    given = np.array(call.config["idf_weights"], FLOAT32)
    margins = (unlisted, depth - unlisted - len(given))
    return np.pad(given, margins, constant_values=(given.mean(), 0))


@layer(
    "IntegerLookup",
    reads="max_tokens num_oov_indices mask_token oov_token vocabulary vocabulary_dtype idf_weights "
    "invert output_mode pad_to_max_tokens vocabulary_size has_input_vocabulary oov_method",
)
def integer_lookup(call: Call) -> Value:
    """The indices are those of the mask, of unknown tokens, and then of the vocabulary."""
    config, x = call.config, cast(call.input, INT64)
    if not isinstance(config.get("vocabulary"), list | np.ndarray):
        raise ModelError("the file does not hold its vocabulary. Save the model as a .keras file")
    mode, mask_token, listed = config["output_mode"], config["mask_token"], config["vocabulary"]
    masks = [mask_token] if mask_token is not None and mode == "int" else []
    special = masks + [config["oov_token"]] * config["num_oov_indices"]
    start = len(special)
    tokens = np.array(listed[start:] if list(listed[:start]) == special else listed, INT64)
    if config.get("invert"):
        table = np.array([*special, *tokens, config["oov_token"]], INT64)
        places = op.Where((x >= 0) & (x < len(table)), x, len(table) - 1)
        return op.Gather(call.parameter("vocabulary", table, Role.BUFFER), places)
    keys, values = tokens, np.arange(len(tokens)) + start
    if mask_token is not None:
        keys, values = np.append(keys, mask_token), np.append(values, 0 if masks else -1)
    order = np.argsort(keys)
    ordered = call.parameter("tokens", keys[order], Role.BUFFER)
    places = op.Min(op.SearchSorted(ordered, x), len(keys) - 1)
    is_known = op.Equal(op.Gather(ordered, places), x)
    found = op.Gather(call.parameter("indices", values[order], Role.BUFFER), places)
    indices = op.Where(is_known, found, _unknown_index(call, x, is_known, len(masks)))
    depth = config["max_tokens"] if config.get("pad_to_max_tokens") else start + len(tokens)
    is_float = mode == "tf_idf" or (mode != "int" and call.version == 2)
    y = _encoded(call, indices, depth, call.dtype if is_float else INT64)
    if mode != "tf_idf":
        return y
    weights = _idf_weights(call, depth, start + len(tokens) - len(listed))
    return y * call.parameter("idf_weights", weights, Role.BUFFER)
