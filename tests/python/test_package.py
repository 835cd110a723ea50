"""The package as it is delivered: its command, its stubs, its examples and its manual."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import PROGRAM, ROOT

import piazzi

EXAMPLES = ROOT / "examples" / "python"
MANUAL = ROOT / "docs" / "python.md"


def test_the_command_is_within_the_package():
    folder = Path(piazzi.__file__).parents[1]
    version = subprocess.check_output(
        [sys.executable, "-m", "piazzi", "--version"], cwd=folder, text=True
    )
    assert version.split() == ["piazzi", piazzi.__version__]
    assert version == subprocess.check_output([PROGRAM, "--version"], text=True)


def test_the_stub_declares_what_the_extension_has():
    folder = Path(piazzi.__file__).parent
    assert (folder / "py.typed").exists()

    def compare(body, owner):
        declared = {
            node.name: node for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)
        }
        present = {
            name for name, value in vars(owner).items() if callable(value) and name[0] != "_"
        }
        assert set(declared) - {"__init__"} == present
        for name in present:
            node, value = declared[name], getattr(owner, name)
            if isinstance(node, ast.ClassDef):
                compare(node.body, value)
            else:
                arguments = [each.arg for each in node.args.posonlyargs if each.arg != "self"]
                assert len(arguments) == len(re.findall(r"\barg\d*:", value.__doc__)), name

    compare(ast.parse((folder / "_core.pyi").read_text()).body, piazzi._core)


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("bundle_adjustment", lambda _, focal, deviation: 0 < deviation < 0.05 * focal),
        ("pose_graph", lambda distance, deviation: abs(distance - 20) < 3 * deviation < 3),
        ("curve_fitting", lambda *found: found == pytest.approx((5, 0.7, 2), rel=0.01)),
        ("own_residuals", lambda x, y, deviation: abs(x - 2) + abs(y - 7) < 4 * deviation < 0.3),
        ("rolling_shutter", lambda error: error < 0.1),
        ("global_positioning", lambda error: error < 0.2),
        ("decay_map", lambda error, predicted: error == pytest.approx(predicted, rel=0.2)),
        ("learned_weights", lambda before, after: after < 0.25 * before),
        ("tomography", lambda fdk, least_squares: least_squares < 0.8 * fdk),
        ("projector", lambda error: error < 0.1),
        ("deconvolution", lambda before, after: after < 0.6 * before),
    ],
)
def test_example(name, check, capsys, monkeypatch):
    if "import torch" in (source := (EXAMPLES / f"{name}.py").read_text()):
        pytest.importorskip("torch")
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    last_line = capsys.readouterr().out.splitlines()[-1]
    assert check(*map(float, re.findall(r"\d+(?:\.\d+)?", last_line))), last_line
    assert "save_report" not in source or "Worst residuals" in Path(f"{name}.html").read_text()


def test_the_manuals_code_is_from_the_examples():
    examples = "".join("".join(path.read_text() for path in EXAMPLES.glob("*.py")).split())
    pages = (MANUAL.with_stem(name) for name in ("python", "tracing", "batches", "gradients"))
    blocks = re.findall(
        r"```python\n(.*?)```", "".join(each.read_text() for each in pages), re.DOTALL
    )
    assert blocks
    for block in blocks:
        assert "".join(block.split()) in examples


def test_the_manual_names_all_that_is_public():
    words = set(re.findall(r"\w+", MANUAL.read_text()))
    for module in piazzi, piazzi.residuals, piazzi.tomography, piazzi.imaging:
        assert set(module.__all__) - words == set()
    assert set(piazzi._running.SolverOptions.__annotations__) - words == set()
