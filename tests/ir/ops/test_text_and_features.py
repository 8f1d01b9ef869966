"""Strings, n-grams, images and feature preprocessing."""

import io

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from graphwright.errors import UnsupportedError
from tests.support.models import make_model
from tests.support.routes import ROUTES, assert_route_matches, run_route

TEXTS = np.array(
    [["a b  c ", " a\tb", "", "  "], ["a,,b,", "Straße 7", "٣", "a\n"], ["\v", "AB", "a{,2}", "$"]],
    object,
)


def one_node(kind, x, outputs=("y",), domain="", **attrs):
    node = helper.make_node(kind, ["x"], outputs, domain=domain, **attrs)
    return make_model([node], {"x": x}, outputs, symbolic=True)


@pytest.mark.parametrize("route", ["numpy", "onnx"])
@pytest.mark.parametrize("delimiter", [None, "", ",", " "])
@pytest.mark.parametrize("maxsplit", [None, 0, 1])
def test_string_split(route, delimiter, maxsplit):
    model = one_node("StringSplit", TEXTS, ("y", "n"), delimiter=delimiter, maxsplit=maxsplit)
    assert_route_matches(model, route, {"x": TEXTS})


@pytest.mark.parametrize(
    "pattern", [r"\d", r"\w+ \d", r"a$\n", r"[\s]+", r"\S", r"(?i)ab\z", "a{,2}", "[$]", ".*"]
)
def test_patterns_mean_what_they_do_in_re2(pattern):
    assert_route_matches(one_node("RegexFullMatch", TEXTS, pattern=pattern), "numpy", {"x": TEXTS})


@pytest.mark.parametrize("pattern", ["[[:alpha:]]", r"\pL", "(?i)é"])
def test_patterns_that_python_reads_differently_are_refused(pattern):
    with pytest.raises(UnsupportedError, match="pattern"):
        run_route(one_node("RegexFullMatch", TEXTS, pattern=pattern), "numpy")


@pytest.mark.parametrize("route", ["numpy", "native", "onnx"])
def test_strings_pass_through_other_ops(route):
    nodes = [
        helper.make_node("Reshape", ["x", "all"], ["flat"]),
        helper.make_node("Gather", ["flat", "at"], ["row"]),
        helper.make_node("StringConcat", ["row", "end"], ["longer"]),
        helper.make_node("Equal", ["x", "word"], ["same"]),
        helper.make_node("Where", ["same", "longer", "x"], ["chosen"]),
        helper.make_node("Transpose", ["chosen"], ["y"]),
        helper.make_node("Gather", ["row", "one"], ["item"]),
        helper.make_node("StringConcat", ["item", "word"], ["z"]),
    ]
    constants = {
        "all": [-1],
        "at": [4, 5, -1, 0],
        "one": 1,
        "end": np.array(["!"], object),
        "word": np.array("AB", object),
    }
    model = make_model(nodes, {"x": TEXTS}, ("y", "same", "z"), constants, symbolic=[0])
    assert_route_matches(model, route, {"x": TEXTS})


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("mode", ["IDF", "TFIDF"])
def test_ngrams_with_skips_and_weights(route, mode):
    tokens = np.random.default_rng(0).integers(1, 4, (3, 12), np.int32)
    model = one_node(
        "TfIdfVectorizer",
        tokens,
        mode=mode,
        min_gram_length=1,
        max_gram_length=3,
        max_skip_count=2,
        ngram_counts=[0, 2, 6],
        ngram_indexes=[4, 0, 3, 1, 2],
        pool_int64s=[1, 3, 1, 2, 2, 2, 3, 1, 2],
        weights=[0.5, 2.0, 3.0, 5.0, 7.0],
    )
    assert_route_matches(model, route, {"x": tokens}, {"x": tokens[:1, :2].copy()})


@pytest.mark.parametrize("route", ROUTES)
def test_label_encoder_matches_nan(route):
    x = np.array([[1.5, np.nan], [4, -2]], np.float32)
    attrs = {"keys_floats": [-2.0, np.nan, 1.5], "values_int64s": [5, 6, 7], "default_int64": 9}
    model = one_node("LabelEncoder", x, domain="ai.onnx.ml", **attrs)
    next(entry for entry in model.opset_import if entry.domain).version = 4
    assert_route_matches(model, route, {"x": x})


def test_an_image_is_decoded_and_a_damaged_one_is_empty():
    pixels, file = np.arange(18, dtype=np.uint8).reshape(2, 3, 3), io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    encoded = np.frombuffer(file.getvalue(), np.uint8)
    model = one_node("ImageDecoder", encoded, pixel_format="BGR")
    (whole,), (damaged,) = run_route(model, "numpy", {"x": encoded}, {"x": encoded[:30]})
    np.testing.assert_array_equal(whole, pixels[..., ::-1])
    assert damaged.shape == (0, 0, 3)
