"""Every example runs, and draws the figures that the gallery shows."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

pytestmark = pytest.mark.numpy_only

ROOT = Path(__file__).parent.parent
EXAMPLES = sorted((ROOT / "examples").glob("[a-z]*.py"))


@pytest.fixture
def run_example(monkeypatch, tmp_path, capsys):
    def run_script(example):
        monkeypatch.syspath_prepend(example.parent)
        monkeypatch.setattr(sys, "argv", [str(example), str(tmp_path / "pictures")])
        runpy.run_path(str(example), run_name="__main__")
        return capsys.readouterr().out

    plt.switch_backend("agg")
    return run_script


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs_and_is_in_gallery(example, run_example, tmp_path):
    output, gallery = run_example(example), (ROOT / "docs" / "gallery.md").read_text("utf-8")
    figure_names = {path.name for path in tmp_path.glob("pictures/*")}
    assert output or figure_names
    assert f"examples/{example.name}" in gallery
    assert figure_names == set(re.findall(rf"pictures/({example.stem}\w*\.png)", gallery))


def test_quickstart_needs_no_extras(run_example, monkeypatch):
    for module in ("matplotlib", "matplotlib.pyplot", "onnx", "onnxruntime"):
        monkeypatch.setitem(sys.modules, module, None)
    accuracies = re.findall(r"accuracy (\S+)", run_example(ROOT / "examples" / "quickstart.py"))
    assert len(accuracies) == 2 and min(map(float, accuracies)) > 0.7
