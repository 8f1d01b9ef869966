"""Running a model's file forgets its neighbours, and nothing else."""

import sys

from graphwright.runtime.importing import imported


def test_a_package_that_was_loaded_before_keeps_its_new_modules(tmp_path, monkeypatch):
    (tmp_path / "loaded_before").mkdir()
    for name in ("loaded_before/__init__.py", "loaded_before/late.py", "neighbour.py"):
        (tmp_path / name).touch()
    (tmp_path / "net.py").write_text("import loaded_before.late, neighbour")
    monkeypatch.syspath_prepend(tmp_path)
    __import__("loaded_before")
    with imported(tmp_path / "net.py"):
        assert "neighbour" in sys.modules
    assert "neighbour" not in sys.modules
    assert sys.modules.pop("loaded_before.late") is sys.modules.pop("loaded_before").late
