"""TfIdfVectorizer: counting the n-grams of rows of tokens."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graphwright.errors import ShapeError, UnsupportedError
from graphwright.ir import dims
from graphwright.ir.builder import op
from graphwright.ir.graph import Value
from graphwright.ir.ops.rules import cast, check_choice
from graphwright.ir.registry import primitive
from graphwright.ir.types import FLOAT32, INT64, STRING, Array, Ints, Shape

Grams = dict[tuple[Any, ...], int]
"""The number of each n-gram in the pool."""

_MOST_SKIPS = 1000
"""The decomposition has nodes for each distance between tokens."""


def _searches(
    pool: Sequence[Any], starts: Ints, least: int, most: int, skips: int
) -> Iterator[tuple[int, int, Grams]]:
    """Each length of n-gram, with each distance between its tokens, and what to look for."""
    numbers = itertools.count()
    for length, (start, end) in enumerate(zip(starts, (*starts[1:], len(pool))), 1):
        grams = (tuple(pool[first : first + length]) for first in range(start, end, length))
        wanted = dict(zip(grams, numbers))
        if wanted and least <= length <= most:
            for distance in range(1, 2 if length == 1 else skips + 2):
                yield length, distance, wanted


def _shape(x: Value, *, mode: str, ngram_indexes: Ints, weights: Any, **attrs: Any) -> Shape:
    check_choice("mode", mode, ("TF", "IDF", "TFIDF"))
    if not (pool := attrs["pool_strings" if x.dtype == STRING else "pool_int64s"]):
        raise ShapeError("there is no pool of n-grams for tokens of this dtype")
    if not all(0 <= start <= len(pool) for start in attrs["ngram_counts"]):
        raise ShapeError("ngram_counts points outside the pool")
    if min(ngram_indexes, default=-1) < 0 or len(weights) not in (0, len(ngram_indexes)):
        raise ShapeError("each n-gram needs a column and a weight")
    if mode == "IDF" and len(set(ngram_indexes)) < len(ngram_indexes):
        raise UnsupportedError("in the mode IDF, two n-grams cannot share a column")
    if x.rank > 2:
        raise ShapeError("the tokens must have one or two axes")
    return (*x.shape[:-1], max(ngram_indexes) + 1)


def _by_comparison(
    x: Value, *, mode: str, ngram_indexes: Ints, weights: tuple[float, ...], **attrs: Any
) -> Value | None:
    """Compare every window of integer tokens with every n-gram of its length."""
    *batch, count = x.shape or (1,)
    skips = attrs["max_skip_count"]
    skips = min(skips, count) if isinstance(count, int) else skips
    if x.dtype == STRING or skips > _MOST_SKIPS:
        return None
    tokens = op.Reshape(cast(x, INT64), [*batch, count, 1])
    total = op.ConstantOfShape([*batch, len(ngram_indexes)], value=np.float32(0))
    limits = attrs["min_gram_length"], attrs["max_gram_length"], skips
    searches = _searches(attrs["pool_int64s"], attrs["ngram_counts"], *limits)
    for length, distance, wanted in searches:
        windows = dims.maximum(count - (length - 1) * distance, 0)
        found = None
        for place, expected in enumerate(np.array(list(wanted), INT64).T):
            start = place * distance
            same = op.Equal(op.Slice(tokens, [start], [start + windows], [len(batch)]), expected)
            found = same if found is None else found & same
        counts = op.ReduceSum(op.Cast(found, to=FLOAT32), [len(batch)], keepdims=False)
        total = _added(total, list(wanted.values()), counts)
    if mode == "IDF":
        total = op.Min(total, 1.0)
    if weights and mode != "TF":
        total = total * np.array(weights, FLOAT32)
    zeros = op.ConstantOfShape([*batch, max(ngram_indexes) + 1], value=np.float32(0))
    return _added(zeros, ngram_indexes, total)


def _added(total: Value, columns: Sequence[int], counts: Value) -> Value:
    places = op.Expand(np.array(columns, INT64), list(counts.shape))
    return op.ScatterElements(total, places, counts, axis=total.rank - 1, reduction="add")


@primitive("TfIdfVectorizer", shape=_shape, dtype=FLOAT32, decompose=_by_comparison)
def count_ngrams(
    x: Array,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Ints,
    ngram_indexes: Ints,
    pool_int64s: Ints = (),
    pool_strings: tuple[str, ...] = (),
    weights: tuple[float, ...] = (),
) -> Array:
    """``ngram_indexes`` and ``weights`` have an item for each n-gram of the pool."""
    rows = np.atleast_2d(x).tolist()
    total = np.zeros((len(rows), len(ngram_indexes)), FLOAT32)
    pool = pool_strings if x.dtype == STRING else pool_int64s
    limits = min_gram_length, max_gram_length, min(max_skip_count, x.size)
    for length, distance, wanted in _searches(pool, ngram_counts, *limits):
        for tokens, counts in zip(rows, total):
            for gram in zip(*(tokens[place * distance :] for place in range(length))):
                if gram in wanted:
                    counts[wanted[gram]] += 1
    if mode == "IDF":
        total = np.minimum(total, 1)
    if weights and mode != "TF":
        total *= np.array(weights, FLOAT32)
    result = np.zeros((len(rows), max(ngram_indexes) + 1), FLOAT32)
    np.add.at(result.T, list(ngram_indexes), total.T)
    return result if x.ndim == 2 else result[0]
