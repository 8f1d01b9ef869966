"""``--compiler`` and ``--emulator``, with the host's compiler and scripts in place of emulators."""

import os
from pathlib import Path

import pytest

import graphwright as gw
from graphwright.errors import MismatchError
from tests.cross.support import require, tools

NOISY = """
noisy (float[2, 4] x) => (float[2, 4] y) {
    noise = RandomNormalLike (x)
    y = Add (x, noise)
}
"""


@pytest.fixture
def script(net):
    require("cc", "sh")

    def script(name, text):
        Path(name).write_text(f"#!/bin/sh\n{text}\n")
        Path(name).chmod(0o755)
        return f"./{name}"

    return script


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--compiler", "no-such-gcc -O2"], "'no-such-gcc', which was not found"),
        (["--compiler", "cc", "--emulator", "no-such-qemu"], "'no-such-qemu', which was not found"),
        (["--emulator", "env"], "--emulator needs --compiler"),
        (["--compiler", " "], "--compiler is empty"),
        (["--compiler", "cc 'a"], "cannot read --compiler"),
        (["--compiler", "cc -Ofast"], "-Ofast would give wrong results"),
        (["--compiler", "cc -freciprocal-math"], "would give wrong results"),
        (["--compiler", "./fast"], "has fast math on"),
        (["--compiler", "cc --no-such-flag"], "made no program"),
        (["--compiler", "true"], "made no program"),
        (["--compiler", "cc", "--emulator", "true"], "it wrote no file"),
        (["--compiler", "cc", "--emulator", "./qemu-system-arm -M virt"], "mps2-an386"),
        (["--compiler", "cc", "--emulator", "./qemu-system-arm -M mps2-an386"], "for a Cortex-M"),
        (["--compiler", "cc", "--no-verify"], "cannot go with --no-verify"),
        (["--compiler", "cc", "--to", "numpy"], "not for the numpy target"),
    ],
)
def test_unusable_tools_are_bad_input_and_nothing_is_written(cli, script, options, cause):
    script("fast", 'exec cc -ffast-math "$@"')
    script("qemu-system-arm", "exit 1")
    assert cause in cli("convert net.onnx -o out --to c", *options, status=2)
    assert not os.path.exists("out")


def test_verify_refuses_a_compiler_if_no_side_is_c(cli, script):
    assert "neither net.onnx nor" in cli("verify net.onnx net.onnx --compiler cc", status=2)


@pytest.mark.parametrize("machine", ["cortex-m4", "windows"])
def test_a_build_for_another_machine_needs_an_emulator(cli, net, machine):
    compiler = "x86_64-w64-mingw32-gcc" if machine == "windows" else tools(machine)["compiler"]
    require(compiler)
    printed = cli("convert net.onnx -o out --to c --compiler", compiler, status=2)
    assert "an emulator" in printed and "--emulator" in printed


def test_a_copy_that_is_written_again_also_runs_there(script, save, monkeypatch):
    """A random model is compared through a copy with fixed noise. CC would fail to build it."""
    save(NOISY)
    monkeypatch.setenv("CC", "false")
    emulator = script("logged", 'echo "$1" >> programs; exec "$@"')
    verdict = gw.convert("net.onnx", "out", "c", compiler="cc -O0", emulator=emulator)
    assert verdict.status == "partly verified"
    assert "in a build by cc -O0 under ./logged with" in str(verdict)
    probe, *models = dict.fromkeys(Path("programs").read_text().split())
    assert len(models) == 2, (probe, models)


def test_what_the_emulator_gives_is_what_is_judged(script):
    gw.emit(gw.load("net.onnx"), "out", "c")
    echoing = script("echoing", '"$@" || exit; [ -z "$4" ] || cp "$4" "$3/0.npy"')
    with pytest.raises(MismatchError, match=r"under \./echoing"):
        gw.verify("net.onnx", "out", compiler="cc -O0", emulator=echoing)


def test_a_model_that_hangs_is_waited_for_once(script, monkeypatch):
    gw.emit(gw.load("net.onnx"), "out", "c")
    monkeypatch.setenv("GRAPHWRIGHT_EMULATOR_TIMEOUT", "2")
    hanging = script("hanging", '[ -z "$3" ] && exec "$@"; echo run >> runs; sleep 600')
    with pytest.raises(gw.GraphwrightError, match="did not end within 2 s"):
        gw.verify("out", "net.onnx", compiler="cc -O0", emulator=hanging)
    assert Path("runs").read_text() == "run\n"
