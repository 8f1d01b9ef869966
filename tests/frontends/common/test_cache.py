"""Stored graphs and programs: a warm start does no work, and is never stale."""

import dataclasses
import os
import shutil
import time

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import graphwright as gw
from graphwright.frontends.common import cache
from graphwright.frontends.common.plugins import plugged_in
from graphwright.frontends.onnx import source as onnx_format
from graphwright.runtime.engines.native import programs
from graphwright.runtime.store import entries, keys
from graphwright.runtime.store.keys import scan_code
from graphwright.runtime.store.libraries import cache_folder
from tests.support.models import assert_matches, make_model, run_onnxruntime

X = {"x": np.random.default_rng(0).standard_normal((2, 40)).astype(np.float32)}


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """Gives an empty store that takes small graphs, and lists the imports and generations."""
    monkeypatch.setattr(entries, "folder", lambda: tmp_path / "store")
    monkeypatch.setattr(entries, "MIN_NODES", 0)
    monkeypatch.setattr(keys, "COARSEST_TICK_NS", 0)
    set_code(monkeypatch, "one version")
    done = []
    for module, name in ((onnx_format, "load"), (programs, "generate")):
        real = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *a, n=name, f=real, **k: done.append(n) or f(*a, **k)
        )
    return done


def set_code(monkeypatch, version):
    for name in ("scan_code", "running_code"):
        monkeypatch.setattr(keys, name, lambda: version)


def model_of(seed=0, factor=2.0, last="Sub"):
    """Its weights are passed on (w), folded (b), and written into the source (k)."""
    random = np.random.default_rng(seed)
    w, b = (random.standard_normal(shape).astype(np.float32) for shape in ((40, 40), (2, 40)))
    text = f"p = Add(x, w0) n = Exp(b) s = {last}(p, n) y = Mul(s, k)"
    nodes = onnx.parser.parse_graph(f"g () => () {{ w0 = Slice(w, i, j) {text} }}").node
    constants = {"w": w, "b": b, "k": np.float32(factor), "i": np.array([3]), "j": np.array([5])}
    return make_model(nodes, X, constants=constants)


def check(path, model):
    """From the file, which has an entry of its own, and from its graph."""
    for source in (lambda: path, lambda: gw.load(path)):
        results = gw.compile(source(), "native", 1).run(X)
        assert_matches(list(results.values()), run_onnxruntime(model, X))


def rewrite_unseen(path, data):
    """Change a file in place, and leave its size and time stamp as they were."""
    status = path.stat()
    assert len(data) == status.st_size
    with path.open("r+b") as file:
        file.write(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def path(tmp_path):
    onnx.save(model_of(), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_warm_start_neither_imports_nor_generates(path, work):
    cold = str(gw.load(path))
    for _ in range(2):
        check(path, model_of())
    graph = gw.load(path)
    assert work == ["load", "generate"]
    assert str(graph) == cold
    assert graph.files == [path]


@pytest.mark.parametrize("change", [{"seed": 1}, {"factor": 3.0}, {"last": "Add"}])
def test_a_rewrite_of_the_same_size_and_time_is_seen(path, change):
    check(path, model_of())
    rewrite_unseen(path, model_of(**change).SerializeToString())
    check(path, model_of(**change))


def test_external_data_counts(tmp_path, work):
    for seed in (0, 1):
        (tmp_path / str(seed)).mkdir()
        options = {"save_as_external_data": True, "location": "data", "size_threshold": 200}
        onnx.save(model_of(seed), tmp_path / f"{seed}/model.onnx", **options)
    path, data = tmp_path / "0/model.onnx", tmp_path / "0/data"
    for _ in range(2):
        check(path, model_of(0))
    assert work == ["load", "generate"]
    rewrite_unseen(data, (tmp_path / "1/data").read_bytes())
    check(path, model_of(1))
    data.unlink()
    with pytest.raises(gw.GraphwrightError, match="data does not exist"):
        gw.load(path)


def test_a_file_that_changes_while_it_is_read_is_not_stored(path, monkeypatch):
    real = onnx_format.load

    def open_then_change(*arguments, **keywords):
        opened = real(*arguments, **keywords)
        time.sleep(0.02)  # The fixture allows nothing for the ticks of the file system's clock.
        rewrite_unseen(path, model_of(factor=3.0).SerializeToString())
        return opened

    monkeypatch.setattr(onnx_format, "load", open_then_change)
    gw.load(path)
    assert not entries.folder().exists()


def test_a_file_that_changes_while_it_is_compiled_is_read_again(path, monkeypatch):
    real = programs.generate

    def change_then_generate(graph):
        time.sleep(0.02)
        rewrite_unseen(path, model_of(factor=3.0).SerializeToString())
        return real(graph)

    monkeypatch.setattr(programs, "generate", change_then_generate)
    gw.compile(path)
    check(path, model_of(factor=3.0))


def test_every_command_takes_the_stored_graph(path, work, cli):
    gw.load(path)
    assert "verified" in cli(f"convert {path} -o {path.with_name('out.gw')}")
    for command in ("inspect", "ops --to ir", "run --engine numpy", f"verify {path}"):
        cli(f"{command} {path}")
    assert work == ["load"]


def test_a_graph_that_is_read_faster_than_its_files_are_hashed_is_not_stored(path, monkeypatch):
    monkeypatch.setattr(cache, "_SAMPLE_BYTES", 1)
    monkeypatch.setattr(keys, "digest_array", lambda array: time.sleep(0.01))
    gw.load(path)
    assert not entries.folder().exists()


def test_options_count(path):
    for _ in range(2):
        assert gw.load(path).output_names == ["y"]
        assert gw.load(path, outputs=["p"]).output_names == ["p"]
        assert gw.load(path, inputs=["p"], shapes={"p": "2,40"}).inputs[0].name == "p"
        assert list(gw.compile(path).run(X)) == ["y"]
        assert list(gw.compile(path, outputs=["p"]).run(X)) == ["p"]


def test_plugins_count(tmp_path):
    model = make_model([helper.make_node("Mine", ["x"], ["y"], domain="my")], X)
    model.opset_import.append(helper.make_opsetid("my", 1))
    path, plugin = tmp_path / "model.onnx", tmp_path / "plugin.py"
    onnx.save(model, path)
    for op, expected in (("Neg", -X["x"]), ("Abs", abs(X["x"]))):
        definition = f"@gw.custom_op('my::Mine')\ndef mine(op, x): return op.{op}(x)"
        plugin.write_text(f"import graphwright as gw\n{definition}\n")
        with plugged_in([str(plugin)]):
            np.testing.assert_array_equal(gw.compile(path)(X["x"]), expected)
    for read in (gw.load, gw.compile):
        with pytest.raises(gw.GraphwrightError, match="Mine"):
            read(path)


def test_other_code_or_flags_miss(path, work, monkeypatch):
    check(path, model_of())
    set_code(monkeypatch, "another version")
    check(path, model_of())
    monkeypatch.setenv("GRAPHWRIGHT_CFLAGS", "-O0 -g")
    check(path, model_of())
    assert work == ["load", "generate", "load", "generate", "generate"]


def test_code_that_changes_under_a_process_stores_nothing(path, monkeypatch):
    monkeypatch.setattr(keys, "scan_code", lambda: None)
    check(path, model_of())
    assert not entries.folder().exists()


def test_every_file_of_the_package_counts(tmp_path, monkeypatch):
    template = tmp_path / "package/templates/kernel.c"
    template.parent.mkdir(parents=True)
    template.write_text("one")
    monkeypatch.setattr(keys, "COARSEST_TICK_NS", 2 * 10**9)
    monkeypatch.setattr(keys, "_PACKAGE", str(tmp_path / "package"))
    monkeypatch.setattr(gw, "_IMPORTED_NS", time.time_ns())
    assert scan_code() is None
    monkeypatch.setattr(gw, "_IMPORTED_NS", time.time_ns() + 10**12)
    before = scan_code()
    assert before is not None and scan_code() == before
    template.write_text("other")
    assert scan_code() not in (before, None)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b[::-1]],
)
def test_damaged_entries_are_rebuilt(path, work, damage):
    check(path, model_of())
    for entry in entries.folder().iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        check(path, model_of())
    assert work == ["load", "generate"] * 2


def test_a_lost_library_is_rebuilt(path, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHWRIGHT_CACHE", str(tmp_path / "cache"))
    check(path, model_of())
    shutil.rmtree(cache_folder())
    check(path, model_of())


def test_a_store_that_cannot_be_written_is_done_without(path):
    entries.folder().write_text("a file in the way")
    check(path, model_of())


def test_a_stored_program_has_every_field(path):
    (cold, library, *_), (warm, same, *_) = (programs.prepare(gw.load(path)) for _ in range(2))
    assert library == same and not warm.source
    for name in {field.name for field in dataclasses.fields(cold)} - {"source", "graph"}:
        np.testing.assert_equal(getattr(warm, name), getattr(cold, name), name)


def test_hosted_nodes_and_sizes_that_depend_on_data(tmp_path, work):
    text = "i = NonZero(x) s = Cast<to = 8>(i) y = StringConcat(s, s)"
    model = make_model(onnx.parser.parse_graph(f"g () => () {{ {text} }}").node, X, ("y", "i"))
    onnx.save(model, tmp_path / "model.onnx")
    cold, warm = (gw.compile(tmp_path / "model.onnx", "native", 1) for _ in range(2))
    assert work == ["load", "generate"]
    assert warm.fallbacks == cold.fallbacks != []
    for actual, expected in zip(warm(X["x"]), run_onnxruntime(model, X), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_arrays_come_back_from_their_owner_or_from_the_entry():
    owner = np.arange(6000, dtype=np.float32).reshape(60, 100)
    views = [owner, owner.T[::-2, 3:], np.broadcast_to(owner[1], (3, 100))]
    others = [owner[:3, :2].T + 1, np.ones(3, ml_dtypes.bfloat16), np.zeros((0, 2)), np.array(True)]
    entries.write("key", None, views + others, [owner])
    for actual, expected in zip(entries.read("key").arrays([owner.copy()]), views + others):
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert sum(path.stat().st_size for path in entries.folder().iterdir()) < 2000


@pytest.mark.parametrize("limit", [("MAX_ENTRIES", 2), ("MAX_BYTES", 12000)])
def test_the_store_is_bounded(monkeypatch, limit):
    monkeypatch.setattr(entries, *limit)
    for age, key in enumerate("abc"):
        entries.write(key, key, [np.zeros(5000, np.uint8)], [])
        os.utime(entries._path(key), (age, age))
    assert [entries.read(key) is not None for key in "abc"] == [False, True, True]
