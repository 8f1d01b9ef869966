"""The bench command, and the timing that it rests on."""

import json
import subprocess
import sys

import numpy as np
import pytest

from graphwright.api import benchmarking
from graphwright.api.sources import load
from graphwright.emitters.c import generate
from graphwright.runtime import timing
from graphwright.runtime.frameworks import load_peer

BENCH = "bench net.onnx --data in.npz --threads 1"
BRANCHES = """
net (float[64, 64] x, bool c) => (float[64, 64] y) {
    y = If (c) <
        then_branch = a () => (float[64, 64] p) { p = MatMul (x, x) },
        else_branch = b () => (float[64, 64] q) { q = Softmax (x) }
    >
}
"""


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(timing, "TURN_SECONDS", 0.001)
    monkeypatch.setattr("graphwright.runtime.engines.native.profiling._SECONDS", 0.001)


def test_peers_compute_the_same(cli, net):
    report = json.loads(cli(f"{BENCH} --against onnxruntime --against torch --json"))
    assert list(report["against"]) == ["onnxruntime", "torch"]
    for peer in report["against"].values():
        assert peer["difference"] == 0
        assert peer["ratio"] == report["seconds"] / peer["seconds"]


def test_litert_runs_a_file_of_its_own_or_a_conversion(cli, net):
    cli("convert net.onnx -o net.tflite --no-verify")
    for line in (BENCH, BENCH.replace(".onnx", ".tflite")):
        report = json.loads(cli(f"{line} --against litert --json"))
        assert report["against"]["litert"]["difference"] < 1e-6


def test_a_peer_gets_the_graph_as_it_was_cut(cli, net):
    report = json.loads(cli(f"{BENCH} --output scaled --against onnxruntime --json"))
    assert report["against"]["onnxruntime"]["difference"] == 0


def test_openvino_runs_without_its_telemetry(net):
    script = (
        "import sys; from graphwright.api.benchmarking import bench;"
        "timings = bench('net.onnx', against=['openvino'], threads=1);"
        "assert timings.peers['openvino'].difference == 0;"
        "assert not [name for name in sys.modules if 'openvino_telemetry' in name]"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_missing_peer_gives_the_install_command(cli, net, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert "pip install 'graphwright[openvino]'" in cli(f"{BENCH} --against openvino", status=2)


def test_a_failing_peer_leaves_the_others(cli, net, monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("in core.cpp:\nno such operator\n")

    monkeypatch.setattr(load_peer("onnxruntime"), "start", refuse)
    printed = cli("bench net.onnx --against onnxruntime --profile", status=2)
    assert "error: ONNX Runtime cannot run the model: no such operator" in printed
    assert "the inputs were drawn: 'x' (" in printed
    assert "median ms" in printed
    assert "share  operator" in printed


def test_the_profile_has_the_branch_that_ran(cli, save):
    save(BRANCHES)
    np.savez("in.npz", x=np.ones((64, 64), np.float32), c=False)
    ops = " ".join(node["op"] for node in json.loads(cli(f"{BENCH} --profile --json"))["profile"])
    assert "Softmax" in ops
    assert "MatMul" not in ops


def test_an_ordinary_build_has_no_timers(net):
    assert "gw_timers" not in generate(load("net.onnx")).source


def test_a_first_compile_shows_progress(net, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPHWRIGHT_CACHE", str(tmp_path / "empty"))
    steps = []
    benchmarking.bench("net.onnx", threads=1, progress=steps.append)
    assert any(step.startswith("Compiling with") for step in steps)


def test_runners_take_turns(monkeypatch):
    events = []
    monkeypatch.setattr(timing, "TURN_SECONDS", 0)
    monkeypatch.setattr(timing, "wait_until_idle", lambda: events.append("."))
    timing.median_seconds([lambda: events.append("a"), lambda: events.append("b")], rounds=2)
    assert "".join(events) == ".a.b.a.b"
