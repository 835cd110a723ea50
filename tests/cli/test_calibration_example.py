"""The camera calibration example, and the guide that quotes it."""

import re
import subprocess

import numpy as np
from support import PROGRAM, ROOT

LENS = np.array([910.0, 905.0, 652.0, 351.0, -0.21, 0.08])
NOISE = 0.3


def photograph(seed: int, views: int, tilt: float = 0.5) -> str:
    """The corners of a 7 x 5 board in images of 1280 x 720."""
    random = np.random.default_rng(seed)
    board = 0.04 * np.array([(x, y, 0) for y in range(5) for x in range(7)])
    lines = []
    for view in range(views):
        points = board - board.mean(axis=0)
        angles = random.uniform(-1, 1, 3) * [np.pi, tilt, tilt]
        for axes, angle in zip(([0, 1], [1, 2], [2, 0]), angles, strict=True):
            cosine, sine = np.cos(angle), np.sin(angle)
            points[:, axes] = points[:, axes] @ [[cosine, sine], [-sine, cosine]]
        points += random.uniform([-0.2, -0.05, 0.5], [0.2, 0.05, 0.7])
        rays = points[:, :2] / points[:, 2:]
        square = (rays**2).sum(axis=1, keepdims=True)
        pixels = LENS[:2] * rays * (1 + LENS[4] * square + LENS[5] * square**2) + LENS[2:4]
        pixels += random.normal(0, NOISE, pixels.shape)
        for (x, y, _), (u, v) in zip(board, pixels, strict=True):
            lines.append(f"{view} {x:.2f} {y:.2f} {u:.2f} {v:.2f}\n")
    return "".join(lines)


def calibrate(corners: str) -> subprocess.CompletedProcess[str]:
    command = [str(PROGRAM.with_name("example_camera_calibration")), "1280", "720"]
    return subprocess.run(command, input=corners, capture_output=True, text=True, check=False)


def test_the_error_bars_match_the_errors_of_many_calibrations() -> None:
    scores = []
    for seed in range(100):
        lines = calibrate(photograph(seed, 8)).stdout.splitlines()
        values, deviations = np.loadtxt(lines[1:], usecols=(1, 3), unpack=True)
        scores.append((values - LENS) / deviations)
    assert np.allclose(np.sqrt(np.mean(np.square(scores), axis=0)), 1, atol=0.2)


def test_too_few_corners_leave_the_lens_free() -> None:
    corners = photograph(0, 1).splitlines()
    result = calibrate("\n".join(corners[i] for i in (0, 6, 28, 34)))
    assert result.returncode == 1
    assert "the lens" in result.stderr
    assert "no covariance" in result.stderr


def test_the_guide_quotes_real_code_and_output() -> None:
    guide = (ROOT / "docs/covariance.md").read_text()
    sample = (ROOT / "data/board_corners.txt").read_text()
    assert sample == photograph(0, 8)
    assert f"```text\n{calibrate(sample).stdout}```" in guide
    sources = "".join("".join(p.read_text().split()) for p in (ROOT / "examples").glob("*.cc"))
    for block in re.findall(r"```cpp\n(.*?)```", guide, re.DOTALL):
        assert "".join(block.split()) in sources, block
