"""Small models, built for other machines and held there to their own frameworks."""

import pytest

import graphwright as gw
from graphwright.runtime.cross import CrossToolchain
from tests.cross.support import require, tools
from tests.support import float_models, quantized_tflite


def assert_verified_on(machine, source, dest, **options):
    given = tools(machine)
    verdict = gw.convert(source, dest, "c", **given, **options)
    assert verdict.status == "verified", verdict
    assert f"a build by {given['compiler']} under {given['emulator']} with" in str(verdict)


@pytest.mark.parametrize("machine", ["aarch64", "armhf"])
def test_a_float_model_runs_on_linux_for_arm(machine, tmp_path):
    assert_verified_on(machine, float_models.classifier(symbolic=()), tmp_path / "c")


def test_a_float_model_runs_on_a_cortex_m(tmp_path):
    model = float_models.classifier(symbolic=())
    assert_verified_on("cortex-m4f", model, tmp_path / "c", freestanding=True)


@pytest.mark.parametrize("machine", ["cortex-m3", "cortex-m4"])
def test_an_int8_model_runs_with_and_without_dsp_instructions(machine, tmp_path):
    pytest.importorskip("ai_edge_litert")
    quantized_tflite.classifier(tmp_path / "net.tflite")
    assert_verified_on(machine, tmp_path / "net.tflite", tmp_path / "c", freestanding=True)


@pytest.mark.parametrize("freestanding", [False, True])
def test_a_folder_builds_for_windows(freestanding, tmp_path):
    compiler = "x86_64-w64-mingw32-gcc -O0 -Wall -Werror"
    require(compiler)
    gw.emit(gw.load(float_models.classifier(symbolic=())), tmp_path, "c", freestanding=freestanding)
    sources = [tmp_path / "model.c", tmp_path / "model_main.c"]
    program = CrossToolchain.given(compiler, None).build(sources, tmp_path)
    assert program.read_bytes().startswith(b"MZ")
