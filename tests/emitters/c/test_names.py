"""C folders with names of their own, and several of them in one program."""

import shutil
import subprocess

import numpy as np
import pytest

import graphwright as gw
from graphwright.errors import InputError, ModelError
from graphwright.verification.verdict import Status
from tests.support.models import parse

RELU = parse("net (float[4] x) => (float[4] y) { y = Relu (x) }")
NEG = parse("net (float[4] x) => (float[4] y) { y = Neg (x) }")
PROJECT = """cmake_minimum_required(VERSION 3.14)
project(app C)
add_compile_options(-ffast-math -Wall -Wextra -Werror)
add_subdirectory(first)
add_subdirectory(second)
add_executable(app app.c)
target_link_libraries(app PRIVATE vad Wake_2)
target_compile_definitions(app PRIVATE VAD="${VAD_WEIGHTS}" WAKE="${WAKE_2_WEIGHTS}")
"""
APP = """#include <stdio.h>
#include "vad.h"
#include "Wake_2.h"
int main(void) {
    static char bytes[1000];
    float x[] = {1, -2, 3, -4};
    vad_handle *vad;
    Wake_2_handle *wake;
    if (vad_create(WAKE, 1, &vad) != VAD_OTHER_MODEL || vad_create(VAD, 2, &vad)) return 1;
    size_t count = fread(bytes + 1, 1, sizeof bytes - 1, fopen(WAKE, "rb"));
    if (Wake_2_create_from_memory(bytes + 1, count - 1, 1, &wake) != WAKE_2_DAMAGED) return 2;
    if (Wake_2_create_from_memory(bytes + 1, count, 1, &wake) != WAKE_2_OK) return 3;
    vad_tensor a = {VAD_FLOAT32, x, 1, {4}}, b;
    if (vad_run(vad, &a, &b)) return 4;
    Wake_2_tensor c = {WAKE_2_FLOAT32, b.data, 1, {4}}, d;
    if (Wake_2_run(wake, &c, &d)) return 5;
    fwrite(d.data, 4, 4, stdout);
    vad_free(vad);
    Wake_2_free(wake);
}"""


def files(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}


def named(name):
    return {f"{name}.c", f"{name}.h", f"{name}.bin", f"{name}_main.c", "CMakeLists.txt"}


def test_cmake_builds_two_models_into_one_program(tmp_path):
    if not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    gw.convert(RELU, tmp_path / "first", "c", name="vad", verify=False)
    gw.convert(NEG, tmp_path / "second", "c", name="Wake_2", verify=False)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "app.c").write_text(APP)
    options = ["-DVAD_BUILD_MAIN=ON", "-DWAKE_2_NATIVE=OFF", "-DWAKE_2_USE_THREADS=OFF"]
    subprocess.run(["cmake", "-B", "build", *options], cwd=tmp_path, check=True)
    log = subprocess.check_output(["cmake", "--build", "build", "-v"], cwd=tmp_path, text=True)
    tuned = [line for line in log.splitlines() if "=native" in line]
    assert [line.endswith("vad.c") for line in tuned] == [True]
    assert (tmp_path / "build" / "first" / "vad_main").exists()
    printed = subprocess.check_output(tmp_path / "build" / "app")
    assert np.frombuffer(printed, np.float32).tolist() == [-1, 0, -3, 0]


def test_a_named_folder_is_verified_and_checked(tmp_path):
    assert gw.convert(RELU, tmp_path, "c", name="vad").status == Status.VERIFIED
    assert files(tmp_path) == named("vad")
    (tmp_path / ".graphwright.json").unlink()
    (tmp_path / "config.json").write_text("{}")
    assert gw.verify(RELU, str(tmp_path)).status == Status.VERIFIED
    (tmp_path / "vad.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises((InputError, ModelError), match=r"vad\.bin is a Git LFS pointer"):
        gw.verify(RELU, str(tmp_path / "vad.c"))


def test_another_name_replaces_the_old_files_unless_one_was_edited(tmp_path):
    gw.convert(RELU, tmp_path, "c", verify=False)
    gw.convert(RELU, tmp_path, "c", name="vad", verify=False)
    assert files(tmp_path) == named("vad")
    (tmp_path / "vad.c").write_text("/* Mine. */")
    assert gw.convert(NEG, tmp_path, "c", name="kws", verify=False)
    assert files(tmp_path) == named("vad") | named("kws")
    assert (tmp_path / "vad.c").read_text() == "/* Mine. */"
    assert gw.verify(NEG, str(tmp_path)).status == Status.VERIFIED


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *[(x, "ASCII letters") for x in ("", "2a", "a-b", "../a", "é", "_a", "a__b", "a\n")],
        ("a" * 49, "over 48"),
        ("int", "keyword"),
        ("GW_net", "gw_"),
        ("Math", "header"),
        ("timer", "C library"),
        ("com1", "Windows"),
        ("clean", "CMake"),
    ],
)
def test_a_name_that_cannot_serve_is_refused(name, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        gw.convert(RELU, tmp_path / "out", "c", name=name)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("force", [False, True])
def test_a_projects_own_build_file_stays(tmp_path, force):
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    for model in (RELU, NEG):
        gw.convert(model, tmp_path, to="c", force=force, verify=False)
        assert (tmp_path / "CMakeLists.txt").read_text() == PROJECT
        assert (tmp_path / "model.c").is_file()
