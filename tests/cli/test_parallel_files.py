"""Files that are long enough for several threads read and write as they do on one."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, piazzi

GENERATORS = ROOT / "benchmarks" / "bundle_adjustment"
STILL = ["--max-iterations", 0, "--device", "cpu"]


def generate(script, *arguments):
    command = [sys.executable, GENERATORS / script, *map(str, arguments)]
    return subprocess.check_output(command, text=True)


def spoil(path, numbers):
    lines = Path(path).read_text().splitlines()
    for number in numbers:
        lines[number - 1] += " x"
    Path(path).write_text("\n".join(lines))


def test_a_model_survives_both_formats_and_its_first_error_is_named():
    generate("drifted_models.py", "drive", 60, 20000, 1, "in")
    frozen = [*STILL, "--fix-poses", "--fix-points", "--fix-intrinsics"]
    piazzi("solve", "in", "-o", "one", "--threads", 1, *frozen)
    piazzi("solve", "in", "-o", "text", "--output-format", "text", "--threads", 3, *frozen)
    piazzi("solve", "text", "-o", "three", "--output-format", "binary", "--threads", 3, *frozen)
    assert Path("one/images.bin").read_bytes() == Path("in/images.bin").read_bytes()
    for name in "images.bin", "points3D.bin":
        assert Path("one", name).read_bytes() == Path("three", name).read_bytes()
    spoil("text/points3D.txt", [9000, 9700, 15000])
    for threads in 1, 3:
        assert (
            "points3D.txt:9000: " in piazzi("solve", "text", "--threads", threads, status=2).stderr
        )


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_graph_is_the_same_and_its_first_error_is_named(dimensions):
    Path("in.g2o").write_text(generate("wandering_graphs.py", dimensions, 9000, 1))
    for threads in 1, 3:
        piazzi("solve", "in.g2o", "-o", f"{threads}.g2o", "--threads", threads, *STILL)
    assert Path("1.g2o").read_bytes() == Path("3.g2o").read_bytes()
    # The walk through the file meets the unknown tag before a thread meets the earlier faults.
    spoil("in.g2o", [7000, 7900])
    lines = Path("in.g2o").read_text().splitlines()
    Path("in.g2o").write_text("\n".join([*lines[:8000], "MAGIC 1"]))
    for threads in 1, 3:
        assert "in.g2o:7000: " in piazzi("solve", "in.g2o", "--threads", threads, status=2).stderr
