"""What large models go through, tried on small ones by lowering the thresholds."""

import re
import runpy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import graphwright as gw
from benchmarks.large import build
from graphwright.emitters.half import stored
from graphwright.emitters.onnx import storage
from graphwright.frontends.onnx.external_data import relocate
from graphwright.frontends.onnx.reader import read
from graphwright.ir import Role, constant, mapped

WIDTH = 251
X = np.linspace(-1, 1, 2 * WIDTH, dtype=np.float32).reshape(2, WIDTH)


@pytest.fixture(autouse=True)
def low_thresholds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mapped, "LARGE_BYTES", 1 << 16)
    monkeypatch.setattr(mapped, "PIECE_BYTES", 5000)
    monkeypatch.setattr(storage, "MAX_FILE_BYTES", 1 << 16)


@pytest.fixture
def big():
    build(Path("big.onnx"), 2 * 4 * WIDTH**2, layers=2)
    return "big.onnx"


def expected(path):
    return onnxruntime.InferenceSession(path).run(None, {"x": X})[0]


def resident_bytes(file):
    """How much of a mapped file is in this process's memory."""
    pattern = rf"\n{np.frombuffer(file, np.uint8).ctypes.data:x}-.*\n(?:.*\n)*?Rss: *(\d+) kB"
    return 1024 * sum(
        map(int, re.findall(pattern, Path("/proc/self/smaps").read_text(errors="replace")))
    )


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    ("to", "dest"), [("pytorch", "out"), ("numpy", "out"), ("onnx", "out.onnx"), ("ir", "out.gw")]
)
def test_every_way_out_and_back(big, to, dest, half):
    assert gw.convert(big, dest, to, half=half).status == "verified"
    if to != "numpy":
        gw.convert(dest, "back.onnx")
        assert Path("back.onnx.data").exists()
        np.testing.assert_allclose(expected("back.onnx"), expected(big), 1e-2 if half else 1e-5)


def test_c_checks_weights_whose_pieces_end_inside_a_word(big):
    assert gw.convert(big, "out", "c", half=True).status == "verified"


def test_numpy_source_reads_its_weights_without_mapping_them(big):
    gw.convert(big, "out", "numpy", verify=False)
    assert 'backend="pread"' in Path("out/model.py").read_text()
    np.testing.assert_allclose(runpy.run_path("out/model.py")["load"]()(X), expected(big), 1e-4)


@pytest.mark.parametrize("inline", [False, True])
def test_a_cut_model_reaches_onnx_runtime_without_a_copy_of_its_weights(big, inline):
    if inline:
        onnx.save(onnx.load(big), big)
    model, ranges = relocate(*read(Path(big)))
    assert model.ByteSize() < 4 * WIDTH**2 and len(ranges) == 2
    weights = [x.raw_data for x in onnx.load(big).graph.initializer if len(x.dims) == 2]
    assert [Path(file).read_bytes()[at:][:size] for file, at, size in ranges.values()] == weights
    assert gw.convert(big, "cut.onnx", outputs=["features"]).status == "verified"


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="needs Linux")
@pytest.mark.parametrize("half", [False, True])
def test_written_weights_leave_memory(big, half):
    graph = gw.load(big)
    assert all(value.data.any() for value in graph.constants)
    (file,) = {mapped.file_of(value.data) for value in graph.constants} - {None}
    assert resident_bytes(file)
    gw.emit(graph, "out", half=half)
    assert not resident_bytes(file)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0), (0, 2, 1)])
def test_pieces_make_up_the_whole(axes):
    array = np.random.default_rng(0).random((3, 130, 21), np.float32).transpose(axes)
    assert b"".join(mapped.dense_bytes(array)) == array.tobytes()
    assert b"".join(mapped.dense_bytes(array.astype(">f4"))) == array.tobytes()
    assert max(piece.nbytes for piece in mapped.pieces(array)) <= mapped.PIECE_BYTES
    halved = stored(constant(array, Role.PARAMETER), half=True)
    np.testing.assert_array_equal(halved, array.astype(np.float16), strict=True)


@pytest.mark.parametrize("place", [0, -1])
@pytest.mark.parametrize(("role", "item"), [(Role.PARAMETER, 1e6), (Role.BUFFER, 2049)])
def test_one_item_in_any_piece_keeps_a_weight_wide(place, role, item):
    array = np.ones(5000, np.float32)
    array[place] = item
    assert stored(constant(array, role), half=True).dtype == np.float32


def test_offsets_past_four_gigabytes(big):
    model, shift = onnx.load(big, load_external_data=False), 5 << 30
    with open("far.data", "wb") as file:  # The gap takes no room on disk.
        file.seek(shift)
        file.write(Path("big.data").read_bytes())
    for tensor in model.graph.initializer:
        location, offset, _ = tensor.external_data
        location.value, offset.value = "far.data", str(int(offset.value) + shift)
    onnx.save(model, "far.onnx")
    gw.convert("far.onnx", "out.onnx", verify=False)
    np.testing.assert_allclose(expected("out.onnx"), expected(big), 1e-5)


def test_a_traced_folder_keeps_its_weights_in_the_file(big):
    gw.convert(big, "out", verify=False)
    assert all(mapped.file_of(value.data) is not None for value in gw.load("out").constants)
