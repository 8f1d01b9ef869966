"""The operators that scikit-learn's models are written with, but for tree ensembles."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx import helper

import graphwright as gw
from graphwright.api.inspecting import inspect
from graphwright.errors import ModelError, UnsupportedError
from tests.support.models import assert_matches, make_model, parse, run_onnxruntime
from tests.support.routes import ROUTES, assert_route_matches, run_route

ML = "ai.onnx.ml"
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(9, 4)).astype(np.float32)


def floats(count, scale=1.0, shift=0.0):
    return (RANDOM.normal(size=count) * scale + shift).tolist()


def model_of(cases, inputs, domain=ML):
    """One model with a node for each (operator, inputs, attributes), and all of their outputs."""
    nodes = []
    for index, (kind, names, attrs) in enumerate(cases):
        outputs = [f"label{index}"] * kind.endswith("Classifier") + [f"y{index}"]
        nodes.append(helper.make_node(kind, names.split(), outputs, domain=domain, **attrs))
    return make_model(nodes, inputs, [name for n in nodes for name in n.output], symbolic=[0])


def linear(count, labels, post_transform="NONE"):
    weights = {"coefficients": floats(4 * count), "intercepts": floats(count)}
    attrs = {"classlabels_ints": labels, "post_transform": post_transform}
    return "LinearClassifier", "x", weights | attrs


def svc(classes, kernel, probabilities=False, spread=1.0, **attrs):
    pairs, sizes = classes * (classes - 1) // 2, [1 + index % 3 for index in range(classes)]
    vectors = np.resize(X, (sum(sizes), 4)) * spread + RANDOM.normal(size=(sum(sizes), 4))
    attrs |= {
        "classlabels_ints": list(range(classes + 3, 3, -1)),
        "coefficients": floats((classes - 1) * sum(sizes)),
        "kernel_params": [0.3, 0.5, 3.0],
        "kernel_type": kernel,
        "rho": floats(pairs),
        "support_vectors": vectors.ravel().tolist(),
        "vectors_per_class": sizes,
    }
    if probabilities:
        attrs |= {"prob_a": floats(pairs, 0.3, -2), "prob_b": floats(pairs, 0.1)}
    return "SVMClassifier", "x" if spread == 1 else "wide", attrs


def svr(**attrs):
    common = {"coefficients": floats(4), "rho": [0.2], "kernel_params": [0.3, 0.5, 2.0]}
    return "SVMRegressor", "x", common | attrs


VECTORS = {"n_supports": 4, "support_vectors": floats(16)}
WITHOUT_VECTORS = {"rho": [0.1], "kernel_params": [0.0, 0.0, 0.0]}
MODELS = [
    *(linear(3, [7, 2, 5], kind) for kind in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")),
    linear(1, [4, 9]),
    linear(1, [4, 9], "LOGISTIC"),
    ("LinearRegressor", "x", {"coefficients": floats(4), "post_transform": "LOGISTIC"}),
    ("LinearRegressor", "x", {"coefficients": floats(8), "intercepts": [1.0, 2.0], "targets": 2}),
    (
        "LinearRegressor",
        "x",
        {"coefficients": floats(4, 0.01), "intercepts": [0.85], "post_transform": "PROBIT"},
    ),
    (
        "LinearRegressor",
        "x",
        {"coefficients": [0.0] * 4 + floats(8), "targets": 3, "post_transform": "SOFTMAX_ZERO"},
    ),
    svc(2, "RBF"),
    svc(2, "POLY", post_transform="LOGISTIC"),
    svc(2, "LINEAR", probabilities=True),
    svc(4, "RBF", probabilities=True),
    svc(4, "LINEAR"),
    svc(3, "SIGMOID", post_transform="SOFTMAX"),
    svc(3, "RBF", spread=1000),
    svc(14, "RBF"),
    *(
        (
            "SVMClassifier",
            "x",
            {"coefficients": weights, "classlabels_ints": labels, **WITHOUT_VECTORS},
        )
        for weights, labels in [
            (floats(12), [3, 1, 2]),
            (floats(8), [3, 1]),
            (floats(8, 0.1, 0.5), [3, 1]),
        ]
    ),
    svr(),
    svr(kernel_type="POLY", **VECTORS),
    svr(kernel_type="RBF", one_class=1, **VECTORS),
]
PREPROCESSING = [
    *(("Scaler", x, {"offset": floats(4), "scale": floats(4)}) for x in ("x", "double", "whole")),
    ("Scaler", "x", {"offset": [1.0], "scale": [3.0]}),
    *(("Normalizer", "gaps", {"norm": norm}) for norm in ("MAX", "L1", "L2")),
    ("Normalizer", "whole", {"norm": "L2"}),
    ("Imputer", "gaps", {"imputed_value_floats": floats(4), "replaced_value_float": np.nan}),
    ("Imputer", "gaps", {"imputed_value_floats": [5.0], "replaced_value_float": 0.0}),
    ("Imputer", "whole", {"imputed_value_int64s": [9, 8, 7, 6], "replaced_value_int64": 1}),
    *(("OneHotEncoder", x, {"cats_int64s": [1, 0, -1, 1]}) for x in ("gaps", "whole")),
    ("FeatureVectorizer", "x gaps x", {"inputdimensions": [2, 6, 4]}),
]


@pytest.mark.parametrize("route", ROUTES)
def test_models_and_preprocessing(route):
    gaps = X.copy()
    gaps[0], gaps[1, 2], gaps[2] = 0, np.nan, -abs(X[2])
    inputs = {"x": X, "wide": X * 1000, "gaps": gaps, "double": X.astype(np.float64)}
    inputs["whole"] = (X * 2).astype(np.int64)
    cases = MODELS + PREPROCESSING
    model = model_of(cases[:: 3 if route == "native" else 1], inputs)  # Compiling C is slow.
    for port in model.graph.input:
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    assert_route_matches(model, route, inputs, {name: x[3:4] for name, x in inputs.items()})


def test_an_svm_on_rows_that_are_not_finite():
    x = X.copy()
    x[0, 0], x[1, 1] = np.nan, np.inf
    assert_route_matches(model_of([svc(3, "RBF", probabilities=True)], {"x": x}), "numpy", {"x": x})


@pytest.mark.parametrize("route", ["numpy", "onnx"])
def test_strings(route):
    inputs = {"text": np.array([["b", "é"], ["?", "a"]], object), "n": np.int64([5, 0, 7]), "x": X}
    table = {"cats_strings": ["a", "b", "é"], "cats_int64s": [7, 5, 3]}
    weights = {"coefficients": floats(4), "intercepts": [0.0]}
    cases = [
        ("CategoryMapper", "text", table | {"default_int64": -4}),
        ("CategoryMapper", "n", table),
        ("OneHotEncoder", "text", {"cats_strings": ["é", "a", "b"]}),
        ("LinearClassifier", "x", weights | {"classlabels_strings": ["no", "yes"]}),
    ]
    assert_route_matches(model_of(cases, inputs), route, inputs)


@pytest.mark.parametrize("route", ["numpy", "onnx"])
def test_tokens_and_distances(route):
    texts = np.array(["The fox, a dög.  x_1", "", "a.b"], object)
    inputs = {"text": texts, "x": X, "other": X[:3] + 1}
    plain = {"mark": 0, "mincharnum": 1, "pad_value": "#"}
    cases = [
        ("Tokenizer", "text", plain | {"tokenexp": "[a-zA-Z0-9_]+"}),
        ("Tokenizer", "text", plain | {"tokenexp": r"\b\w\w+\b"}),
        ("Tokenizer", "text", plain | {"tokenexp": r"\S+", "mincharnum": 4}),
        ("Tokenizer", "text", plain | {"tokenexp": ".", "mark": 1}),
        ("Tokenizer", "text", plain | {"separators": [" ", "[.,]"], "mincharnum": 2, "mark": 1}),
        *(("CDist", "x other", {"metric": metric}) for metric in ("euclidean", "sqeuclidean")),
    ]
    assert_route_matches(model_of(cases, inputs, "com.microsoft"), route, inputs)


def test_a_pattern_whose_first_match_may_not_be_its_longest_is_refused():
    attrs = {"mark": 0, "mincharnum": 1, "pad_value": "#", "tokenexp": "a|ab"}
    model = model_of([("Tokenizer", "x", attrs)], {"x": np.array(["ab"], object)}, "com.microsoft")
    with pytest.raises(UnsupportedError, match="alternatives"):
        gw.load(model)


def classifier(labels):
    """Its label is declared as [1] whatever the batch, as onnxmltools does for LightGBM."""
    kind, suffix = ("string", "strings") if isinstance(labels[0], str) else ("int64", "int64s")
    listed = json.dumps(labels)
    model = parse(
        f"""net (float[n, 2] x) => ({kind}[1] label, seq(map({kind}, float[])) odds) {{
            label, scores = {ML}.LinearClassifier <
                coefficients = [1.0, 2.0, -1.0, 0.5, 0.3, -2.0], intercepts = [0.1, 0.2, 0.3],
                classlabels_{suffix.replace("int64", "int")} = {listed},
                post_transform = "SOFTMAX"> (x)
            odds = {ML}.ZipMap <classlabels_{suffix} = {listed}> (scores)
        }}""",
        domain=ML,
    )
    return model


def test_zip_map_gives_its_matrix_and_keeps_its_labels(tmp_path):
    model, path, inputs = classifier([30, 10, 20]), tmp_path / "out.onnx", {"x": X[:, :2].copy()}
    verdict = str(gw.convert(model, path))
    assert verdict.startswith("verified")
    assert "the columns of 'odds' are the classes 30, 10, 20" in verdict
    label, maps = run_onnxruntime(model, inputs)
    matrix = np.float32([[row[key] for key in (30, 10, 20)] for row in maps])
    assert_matches(run_onnxruntime(path, inputs), [label, matrix])
    properties = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    assert json.loads(properties["graphwright.labels.odds"]) == [30, 10, 20]
    assert "classes 30, 10, 20" in inspect(path).text


def test_a_target_without_strings_says_which_output_to_take(tmp_path):
    model = classifier(["c", "a", "b"])
    with pytest.raises(UnsupportedError, match=r"add: --output odds\n.*'c', 'a', 'b'"):
        gw.convert(model, tmp_path / "out", to="numpy")
    verdict = gw.convert(model, tmp_path / "out", to="numpy", outputs=["odds"])
    assert str(verdict).startswith("verified")
    properties = json.loads((tmp_path / "out" / "metadata.json").read_text())["properties"]
    assert json.loads(properties["graphwright.labels.odds"]) == ["c", "a", "b"]


def test_each_column_is_drawn_from_its_own_categories_or_left_out(tmp_path):
    model = parse(
        f"""net (float[n, 4] x) => (float[n, 1, 2] a, float[n, 1, 2] b, float[n, 2] c)
                <int64[1] first = {{0}}, int64[1] second = {{1}}, int64[2] rest = {{2, 3}}> {{
            p = {ML}.ArrayFeatureExtractor (x, first)
            q = {ML}.ArrayFeatureExtractor (x, second)
            r = {ML}.ArrayFeatureExtractor (x, rest)
            a = {ML}.OneHotEncoder <cats_int64s = [10, 20], zeros = 0> (p)
            b = {ML}.OneHotEncoder <cats_int64s = [31, 41], zeros = 0> (q)
            c = {ML}.Imputer <imputed_value_floats = [0.3, 0.7], replaced_value_float = nan> (r)
        }}""",
        domain=ML,
    )
    assert str(gw.convert(model, tmp_path / "out.onnx")).startswith("verified")
    with pytest.raises(gw.GraphwrightError, match="category that it does not know"):
        run_route(model, "numpy", {"x": X})


def test_a_map_input_is_refused_with_options_that_work(tmp_path):
    model = parse(
        f"""net (map(string, float[]) x) => (float[1, 1] y) {{
            row = {ML}.DictVectorizer <string_vocabulary = ["b", "a"]> (x)
            y = {ML}.LinearRegressor <coefficients = [1.0, 10.0]> (row)
        }}""",
        domain=ML,
    )
    with pytest.raises(UnsupportedError, match="'x' is a map") as caught:
        gw.load(model)
    options = shlex.split(str(caught.value).rpartition(": ")[2])
    assert options == ["--input", "row", "--shape", "row=batch,2:float32"]
    compiled = gw.compile(model, engine="numpy", inputs=["row"], shapes={"row": "batch,2:float32"})
    assert compiled.run({"row": np.float32([[2, 3]])})["y"].tolist() == [[32]]


@pytest.mark.parametrize(
    ("case", "change", "message"),
    [
        (linear(3, [1, 2, 3]), {"coefficients": [1.0] * 11}, "11 items of coefficients"),
        (linear(3, [1, 2]), {}, "3 intercepts for 2 classes"),
        (linear(3, [1, 2, 3], "TANH"), {}, "post_transform is 'TANH'"),
        (svc(3, "RBF"), {"rho": [1.0]}, "each of 3 pairs"),
        (svc(3, "RBF"), {"vectors_per_class": [6, -1, 1]}, "vectors_per_class"),
        (("Scaler", "x", {}), {"offset": [1.0] * 3, "scale": [1.0] * 3}, "offset has 3 items"),
        (("ZipMap", "x", {}), {"classlabels_int64s": [1, 2]}, "2 labels for 4 columns"),
    ],
)
def test_attributes_that_do_not_fit_are_named(case, change, message):
    kind, names, attrs = case
    with pytest.raises(ModelError, match=message):
        gw.load(model_of([(kind, names, attrs | change)], {"x": X}))
