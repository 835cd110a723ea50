"""The robotics examples, and the tutorial that quotes them."""

import lzma
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import PROGRAM, ROOT, data_path


def example(name: str, *arguments: object, given: str = "") -> list[str]:
    command = [str(PROGRAM.with_name(f"example_{name}")), *map(str, arguments)]
    return subprocess.check_output(command, input=given, text=True, timeout=300).splitlines()


def test_pose_graph_drops_a_false_closure() -> None:
    lines = (
        lzma.decompress(data_path("pose_graphs/intel.g2o.xz").read_bytes()).decode().splitlines()
    )
    lines.append("EDGE_SE2 100 900 0.5 0 1 400 0 0 400 0 400")
    Path("a.g2o").write_text("\n".join(lines))
    rejected, cost = example("pose_graph", "a.g2o", "out.g2o")
    assert rejected == f"rejected line {len(lines)}"
    assert float(cost.split()[-1]) == pytest.approx(22.502348, rel=1e-4)


def test_stereo_odometry_follows_the_published_trajectory() -> None:
    sightings = lzma.decompress(data_path("stereo/VO_stereo_factors00s.txt.xz").read_bytes())
    calibration = data_path("stereo/VO_calibration00s.txt")
    poses = np.loadtxt(example("stereo_odometry", calibration, given=sightings.decode()))
    published = np.loadtxt(data_path("stereo/VO_camera_poses00s.txt"))[:, [4, 8, 12]]
    length = np.linalg.norm(np.diff(published, axis=0), axis=1).sum()
    assert np.linalg.norm(poses[:, :3] - published, axis=1).max() < 0.01 * length


def test_visual_inertial_window_finds_the_scale_and_the_biases() -> None:
    _, position, velocity, accelerometer, gyroscope = np.loadtxt(example("visual_inertial")[1:])[-1]
    assert position < 0.15  # After a flight of 32 m.
    assert velocity < 0.04
    assert accelerometer < 0.02  # It starts at 0.11.
    assert gyroscope < 6e-4  # It starts at 5e-3.


def test_the_tutorial_quotes_code_that_is_compiled() -> None:
    def words(text: str) -> str:
        return " ".join(text.split())

    sources = words("".join(path.read_text() for path in (ROOT / "examples").glob("*.cc")))
    blocks = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/robotics.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        assert words(block) in sources, block


def test_a_program_that_only_solves_does_not_load_libarchive() -> None:
    command = ["env", "LD_DEBUG=libs", str(PROGRAM.with_name("example_curve_fitting"))]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "libpiazzi.so" in loaded
    assert "libarchive" not in loaded


def test_a_fixed_lag_smoother_errs_as_much_as_it_expects() -> None:
    errors, expected = np.array(
        [re.findall(r"\d\.\d+", line) for line in example("fixed_lag")], float
    ).T
    assert expected.max() < 0.2
    assert 0.4 < np.sqrt(np.mean((errors / expected) ** 2)) < 2


@pytest.mark.parametrize("page", ["incremental", "constraints"])
def test_the_online_pages_quote_the_examples(page: str) -> None:
    files = [*(ROOT / "examples").glob("*.cc"), *(ROOT / "examples/python").glob("*.py")]
    sources = "".join("".join(path.read_text() for path in files).split())
    blocks = re.findall(
        r"```(?:cpp|python)\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL
    )
    assert blocks
    assert [block for block in blocks if "".join(block.split()) not in sources] == []
