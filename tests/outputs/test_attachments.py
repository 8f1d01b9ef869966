"""A model's config and tokenizer, copied beside its output."""

import pytest

from graphwright.outputs import manifest
from graphwright.outputs.attachments import attach


@pytest.fixture
def copy(tmp_path):
    """Attach files with these texts. Gives what the folder then holds, and the notes."""
    source, folder = tmp_path / "source", tmp_path / "out"
    source.mkdir()
    folder.mkdir()

    def copy(output, force=False, **texts):
        for name, text in texts.items():
            (source / name).write_text(text)
        notes = attach([source / name for name in texts], folder, output, force)
        held = {x.name: x.read_text() for x in folder.iterdir() if x.name != manifest.NAME}
        return held, " ".join(notes)

    return copy


def test_an_outputs_own_files_are_replaced_and_stale_ones_dropped(copy):
    copy("a.onnx", config="1", vocab="1")
    assert copy("a.onnx", config="2", spiece="2") == ({"config": "2", "spiece": "2"}, "")


def test_an_edited_file_stays(copy, tmp_path):
    copy("a.onnx", config="1", vocab="1", merges="1")
    for name in ("config", "merges"):
        (tmp_path / "out" / name).write_text("mine")
    held, notes = copy("a.onnx", config="2", vocab="2")
    assert held == {"config": "mine", "vocab": "2", "merges": "mine"} and "was edited" in notes
    assert copy("a.onnx", force=True, config="2")[0]["config"] == "2"


def test_two_models_files_are_not_mixed(copy):
    copy("a.onnx", config="1")
    held, notes = copy("b.onnx", config="2", vocab="2")
    assert held == {"config": "1"} and "were not copied" in notes


def test_a_file_that_another_output_shares_or_the_user_wrote_stays(copy, tmp_path):
    (tmp_path / "out/vocab").write_text("1")
    assert copy("a.onnx", config="1", vocab="1")[1] == copy("b.onnx", config="1")[1] == ""
    assert copy("a.onnx", config="2")[0] == {"config": "1", "vocab": "1"}
    assert copy("a.onnx", vocab="2")[0] == {"config": "1", "vocab": "1"}
