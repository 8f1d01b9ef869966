"""The start-up code for qemu's boards."""

import pytest

from graphwright.errors import InputError
from graphwright.runtime.cross import CrossToolchain
from tests.cross.support import tools


def run(folder, body, *paths):
    source = folder / "main.c"
    source.write_text(
        f"#include <stdio.h>\n#include <stdlib.h>\nint main(int argc, char **argv) {{ {body} }}"
    )
    cross = CrossToolchain.given(**tools("cortex-m4f"))
    return cross.run(cross.build([source], folder), paths, folder)


def test_a_main_has_its_arguments_a_heap_and_the_fpu(tmp_path):
    (work := tmp_path / "a b,c").mkdir()
    (tmp_path / "elsewhere").write_text("7")
    body = """static volatile float start = 1.5f;
        int digit = fgetc(fopen(argv[1], "r")) - '0';
        return printf("%g %d %d", start * digit, !malloc(1 << 23), !malloc(1 << 24)) < 0;"""
    assert run(work, body, tmp_path / "elsewhere").endswith("10.5 0 1")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('fputs("error: no luck", stderr); return 2;', "^no luck$"),
        ("return *(volatile int *)0x90000000;", "outside its memory"),
        ('return ++*(volatile char *)"constant";', "a write to flash"),
        ("__builtin_trap();", "an instruction that it does not have"),
        ("volatile char a[999] = {1}; return main(argc, argv) + a[0];", "the stack overflowed"),
    ],
)
def test_a_failure_names_its_cause(tmp_path, body, cause):
    with pytest.raises(InputError, match=cause):
        run(tmp_path, body)
