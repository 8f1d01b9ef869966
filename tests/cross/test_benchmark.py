"""The microcontroller benchmark counts what it says it does."""

from benchmarks import activations, microcontroller
from tests.cross.support import require

LOOP = """void model_run(void) {
    volatile char frame[1000];
    frame[0] = 1;
    int count = 50000;
    __asm__ volatile("1: subs %0, #1\\n bne 1b" : "+r"(count));
}"""


def test_a_known_loop_and_frame(tmp_path):
    require(microcontroller.COMPILER, microcontroller.EMULATOR)
    code, main = tmp_path / "model.c", tmp_path / "main.c"
    code.write_text(LOOP)
    main.write_text("void model_run(void); int main(void) { model_run(); }")
    found = microcontroller.figures(f"{microcontroller.COMPILER} -O2", code, main, [])
    assert 100_000 < found.instructions < 100_030
    assert found.stack == 1000


def test_the_perceptrons_weights_and_live_activations(tmp_path):
    path = microcontroller.example("perceptron", tmp_path)
    assert activations.needs(path) == (4 * (9 * 20 + 21 * 4), 4 * (20 + 20))


def test_a_perceptron_takes_under_4_kb_of_code(capsys):
    require(microcontroller.COMPILER, microcontroller.EMULATOR)
    assert microcontroller.main(["perceptron", "--no-peer"]) == 0
    row = capsys.readouterr().out.splitlines()[2]
    assert 0 < int(row.split("|")[2]) < 4000
