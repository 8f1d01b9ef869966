"""The sound files that get damaged, each as the bytes of a model and of the files beside it."""

import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import onnx

import graphwright as gw
from tests.mutation import caffe, darknet, tensorflow, tflite

_TESTS = Path(__file__).parents[1]
_HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1, "ai.onnx.ml" : 3]>'
_TEXTS = {
    "loop": """
net (float[n, 4] x) => (float[n, 4] y, float[3, n, 4] rows) <int64 trips = {3}, bool go = {1}> {
    y, rows = Loop (trips, go, x) <body = turn (int64 i, bool c, float[n, 4] s)
            => (bool d, float[n, 4] t, float[n, 4] row) {
        d = Identity (c)
        step = Cast <to = 1> (i)
        t = Add (s, step)
        row = Mul (t, x)
    }>
}""",
    "scan": """
net (float[4] first, float[n, 4] x) => (float[4] last, float[n, 4] y) {
    last, y = Scan (first, x) <num_scan_inputs = 1, scan_input_directions = [1],
            body = turn (float[4] s, float[4] row) => (float[4] t, float[4] u) {
        t = Add (s, row)
        u = Tanh (t)
    }>
}""",
    "functions": """
net (float[n, 4] x) => (float[n, 4] y) {
    a = local.Twice <slope = 0.2> (x)
    y = MeanVarianceNormalization <axes = [1]> (a)
}
<domain: "local", opset_import: ["" : 21, "local" : 1]>
Twice <slope> (x) => (y) {
    a = local.Leak <slope: float = @slope> (x)
    y = local.Leak <slope = 0.5> (a)
}
<domain: "local", opset_import: ["" : 21]>
Leak <slope> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }""",
    "constants": """
net (float[2, 6] x) => (float[2, 8] y, int64[2, 2] top)
        <int64[2] shape = {2, 6}, int64[1] twice = {2}, int64[4] pads = {0, 1, 0, 1},
         float start = {0}, float stop = {3}, float step = {1}> {
    ones = ConstantOfShape <value = float[1] {1}> (shape)
    ramp = Range (start, stop, step)
    tiled = Tile (ramp, twice)
    wide = Expand (tiled, shape)
    total = Sum (x, ones, wide)
    y = Pad <mode = "reflect"> (total, pads)
    best, top = TopK (y, twice)
}""",
    "tabular": """
net (float[n, 2] x) => (int64[n] label, seq(map(int64, float[])) odds, float[n, 1, 2] hot) {
    filled = ai.onnx.ml.Imputer <imputed_value_floats = [0.5, 1.5]> (x)
    scaled = ai.onnx.ml.Scaler <offset = [1.0, 2.0], scale = [0.5, 0.25]> (filled)
    leaf = ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1, nodes_treeids = [0, 0, 0],
        nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0], nodes_values = [0.1, 0.0, 0.0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_truenodeids = [1, 0, 0],
        nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
        target_ids = [0, 0], target_weights = [1.0, 2.0]> (scaled)
    hot = ai.onnx.ml.OneHotEncoder <cats_int64s = [1, 2]> (leaf)
    joined = ai.onnx.ml.FeatureVectorizer <inputdimensions = [2, 2]> (scaled, hot)
    mixed = ai.onnx.ml.LinearRegressor <targets = 2, intercepts = [0.1, 0.2],
        coefficients = [1.0, -1.0, 0.5, 2.0, 0.3, 0.7, -2.0, 1.0]> (joined)
    label, scores = ai.onnx.ml.SVMClassifier <classlabels_ints = [4, 7], kernel_type = "RBF",
        kernel_params = [0.5, 0.0, 3.0], vectors_per_class = [1, 1], coefficients = [1.0, -1.0],
        support_vectors = [0.0, 1.0, 1.0, -1.0], rho = [0.1],
        prob_a = [-2.0], prob_b = [0.1]> (mixed)
    odds = ai.onnx.ml.ZipMap <classlabels_int64s = [4, 7]> (scores)
}""",
    "sequences": """
net (float[n, 6] x) => (float[n, 8] y) <int64 at = {1}, int64 part = {2}> {
    parts = SplitToSequence <axis = 1> (x, part)
    one = SequenceAt (parts, at)
    more = SequenceInsert (parts, one)
    y = ConcatFromSequence <axis = 1> (more)
}""",
}


@dataclass(frozen=True)
class Original:
    name: str
    suffix: str
    data: bytes
    beside: dict[str, bytes] = field(default_factory=dict)


@cache
def originals():
    """The files by family. Cases are spread evenly over the names here."""
    cases = sorted((_TESTS / "data" / "cases").glob("*/model.onnx"))
    plain = [Original(path.parent.name, ".onnx", path.read_bytes()) for path in cases]
    texts = [Original(name, ".onnxtxt", (_HEADER + text).encode()) for name, text in _TEXTS.items()]
    parsed = [
        Original(x.name, ".onnx", onnx.parser.parse_model(x.data.decode()).SerializeToString())
        for x in texts
    ]
    return {
        "onnx": plain,
        "onnx, compound": [*parsed, *parsed, *texts, _with_external_data(), _with_sparse_weight()],
        "gw": [_saved(original) for original in plain + parsed],
        "caffe": [Original(*parts) for parts in caffe.sound_files()],
        "darknet": [Original(name, ".cfg", *rest) for name, *rest in darknet.sound_files()],
        "keras": list(_keras()),
        "torchscript": list(_torchscript()),
        "tensorflow": [Original(name, ".pb", *rest) for name, *rest in tensorflow.sound_files()],
        "tflite": [Original(name, ".tflite", data) for name, data in tflite.sound_files()],
    }


def _product():
    text = "net (float[n, 4] x) => (float[n, 3] y) { y = MatMul (x, w) }"
    return onnx.parser.parse_model(_HEADER + text)


def _with_external_data():
    model, weight = _product(), np.arange(12, dtype=np.float32).reshape(4, 3)
    tensor = onnx.numpy_helper.from_array(weight, "w")
    onnx.external_data_helper.set_external_data(tensor, "model.data", 0, weight.nbytes)
    tensor.ClearField("raw_data")
    model.graph.initializer.append(tensor)
    beside = {"model.data": weight.tobytes()}
    return Original("external", ".onnx", model.SerializeToString(), beside)


def _with_sparse_weight():
    model = _product()
    values = onnx.numpy_helper.from_array(np.float32([1, 2, 3]), "w")
    indices = onnx.numpy_helper.from_array(np.int64([0, 5, 10]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4, 3]))
    return Original("sparse", ".onnx", model.SerializeToString())


def _saved(original):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gw")
        gw.emit(gw.load(onnx.ModelProto.FromString(original.data)), path)
        return Original(original.name, ".gw", path.read_bytes())


def _keras():
    for path in sorted((_TESTS / "frontends" / "keras" / "fixtures").iterdir()):
        if path.suffix != ".npz" and not path.name.startswith("custom"):
            yield Original(path.stem, path.suffix, path.read_bytes())
    with zipfile.ZipFile(_TESTS / "frontends" / "keras" / "layers" / "keras-3.16.zip") as archive:
        for name in map(Path, sorted(archive.namelist())):
            if name.suffix in (".keras", ".h5"):
                yield Original(name.stem, name.suffix, archive.read(str(name)))


def _torchscript():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-W", "ignore", "-m", "tests.mutation.torchscript", folder]
        subprocess.run(command, cwd=_TESTS.parent, check=True)
        for path in sorted(Path(folder).iterdir()):
            yield Original(path.stem, path.suffix, path.read_bytes())
