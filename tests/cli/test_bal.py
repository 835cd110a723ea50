"""`piazzi solve` and `piazzi info` on BAL files."""

import bz2
import gzip
import json
import lzma
import os
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
from bal import Scene
from support import PROGRAM, data_path, piazzi, solve

TIGHT = ["--function-tolerance", 1e-12, "--parameter-tolerance", 1e-12]


def generate(cameras: int = 20, points: int = 300, roughness: float = 1) -> Scene:
    sizes = ["--cameras", cameras, "--points", points, "--roughness", roughness]
    piazzi("generate", "photos", *sizes, "--output", "in.txt")
    return Scene.read("in.txt")


@pytest.mark.parametrize(
    ("name", "best"),
    [("16-22106", 1.803390e4), ("49-7776", 1.334424e4), ("93-61203", 1.455451e5)],
)
def test_real_file_ends_at_its_best_cost(name: str, best: float) -> None:
    report = solve(data_path(f"bal/problem-{name}-pre.txt.bz2"), "--output", "out.txt")
    cost = Scene.read("out.txt").cost()
    assert cost < 1.001 * best
    assert report["final_cost"] == pytest.approx(cost, rel=1e-9)


def test_table_summary_and_report() -> None:
    scene = generate()
    text = piazzi("solve", "in.txt", "--report", "report.json").stdout
    report = json.loads(Path("report.json").read_text())
    assert f"RMS error  {np.sqrt(2 * scene.cost() / len(scene.pixels)):.4f} -> " in text
    assert report["plan"]["reason"] in text
    assert report["format_version"] == 1
    assert report["termination"] == "converged"
    assert report["initial_cost"] == pytest.approx(scene.cost(), rel=1e-12)
    assert {"device", "evaluate", "linear_solver", "precision"} <= report["plan"].keys()
    assert 0 < report["setup_seconds"] <= report["iterations"][0]["seconds"]
    assert report["iterations"][-1]["seconds"] <= report["total_seconds"]
    assert all(f"{step['cost']:.8e}" in text for step in report["iterations"])
    assert piazzi("solve", "in.txt", "--quiet").stdout == ""
    assert "20 cameras, 300 points" in piazzi("info", "in.txt").stdout


@pytest.mark.parametrize("solver", ["cgnr", "iterative_schur", "sparse_schur", "sparse_cholesky"])
def test_linear_solvers_and_precisions_agree(solver: str) -> None:
    generate()
    best = solve("in.txt", "--linear-solver", "dense_schur", "--precision", "double", *TIGHT)
    report = solve("in.txt", "--linear-solver", solver, "--precision", "mixed", *TIGHT)
    assert report["plan"]["linear_solver"] == solver
    assert report["final_cost"] == pytest.approx(best["final_cost"], rel=1e-4)


def test_same_bits_at_any_thread_count() -> None:
    generate(40, 8000)
    for threads in [1, 2, 16]:
        solve("in.txt", "--threads", threads, "--output", f"{threads}.txt")
    assert Path("1.txt").read_bytes() == Path("2.txt").read_bytes() == Path("16.txt").read_bytes()


def test_robust_loss_is_what_is_minimised() -> None:
    generate()
    report = solve("in.txt", "--loss", "cauchy:2", "--output", "out.txt")
    squares = np.sum(Scene.read("out.txt").residuals() ** 2, axis=1)
    assert report["final_cost"] == pytest.approx(np.sum(4 * np.log1p(squares / 4)) / 2)


def test_rough_start_reaches_the_same_cost() -> None:
    generate(40, 4000)
    best = solve("in.txt")["final_cost"]
    generate(40, 4000, roughness=8)
    assert solve("in.txt")["final_cost"] < 1.001 * best


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b" \r\n\r\n").replace(b" ", b"\t"),
        lambda text: b"\xef\xbb\xbf# A scene\n" + text.replace(b"e", b"E").rstrip(),
        lambda text: text.replace(b" 1", b" +1").replace(b"\n", b" # note\n"),
        gzip.compress,
        bz2.compress,
        lzma.compress,
    ],
)
def test_untidy_file_reads_as_the_clean_one(change: Callable[[bytes], bytes]) -> None:
    generate()
    Path("untidy").write_bytes(change(Path("in.txt").read_bytes()))
    solve("untidy", "--max-iterations", 0, "--output", "out.txt")
    assert Path("out.txt").read_bytes() == Path("in.txt").read_bytes()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "in.txt:1: the file is empty"),
        (b"1 1 1000000000000\n", "in.txt:1: the number of observations"),
        (b"1 1 1\n0 0 0,5 1\n", "in.txt:2: expected a finite number for the observation's x"),
        (b"1 1 1\n0 0 nan 1\n", "in.txt:2: expected a finite number"),
        (b"1 1 1\n0 0 1\n", "in.txt:2: the line ends before"),
        (b"1 1 1\n1 0 1 1\n", "in.txt:2: the observation's camera is 1"),
        (b"1 1 1\n0 0 1 1\n0 0", "in.txt:3: the file ends 10 values short"),
        (gzip.compress(b"1 1 1\n" * 100, mtime=0)[:-12], "in.txt: the file is truncated"),
    ],
)
def test_bad_file_is_refused_and_the_output_survives(text: bytes, cause: str) -> None:
    Path("in.txt").write_bytes(text)
    Path("out.txt").write_text("earlier")
    assert cause in piazzi("solve", "in.txt", "--output", "out.txt", status=2).stderr
    assert Path("out.txt").read_text() == "earlier"


def test_failed_solve_leaves_the_output() -> None:
    Path("in.txt").write_text("1 1 1\n0 0 1 1\n0 0 0 0 0 0 1 0 0\n1 1 0\n")  # At depth 0.
    Path("out.txt").write_text("earlier")
    assert "residual 0" in piazzi("solve", "in.txt", "--output", "out.txt", status=1).stderr
    assert Path("out.txt").read_text() == "earlier"
    assert sorted(os.listdir()) == ["in.txt", "out.txt"]


def test_bad_paths_are_refused_before_the_solve() -> None:
    generate()
    assert "none.txt: cannot read" in piazzi("solve", "none.txt", status=2).stderr
    assert piazzi("solve", "in.txt", "--output", "none/out.txt", status=2).stdout == ""
    assert "would replace" in piazzi("solve", "in.txt", "--report", "in.txt", status=2).stderr
    assert "is for a COLMAP model" in piazzi("solve", "in.txt", "--fix-poses", status=2).stderr


def test_empty_scene_is_returned() -> None:
    Path("in.txt").write_text("0 0 0\n")
    assert solve("in.txt", "--output", "out.txt")["final_cost"] == 0
    assert Path("out.txt").read_text() == "0 0 0\n"


def test_shuffled_and_repeated_observations_keep_their_order() -> None:
    scene = generate()
    once = solve("in.txt", *TIGHT)["final_cost"]
    order = np.random.default_rng(1).permutation(2 * len(scene.pixels)) // 2
    scene.indices, scene.pixels = scene.indices[order], scene.pixels[order]
    scene.write("in.txt")
    solve("in.txt", "--output", "out.txt", *TIGHT)
    result = Scene.read("out.txt")
    assert np.array_equal(result.indices, scene.indices)
    assert np.array_equal(result.pixels, scene.pixels)
    assert result.cost() == pytest.approx(2 * once, rel=1e-4)


def test_track_of_ten_thousand_views() -> None:
    random = np.random.default_rng(1)
    cameras = np.tile([0.0, 0, 0, 0, 0, -10, 500, 0, 0], (10000, 1))
    cameras[:, 3:6] += random.normal(size=(10000, 3))
    indices = np.array([(camera, point) for point in range(6) for camera in range(10000)])
    scene = Scene(indices, np.zeros((60000, 2)), cameras, random.normal(size=(6, 3)))
    scene.pixels = scene.residuals()
    scene.points += 0.05 * random.normal(size=(6, 3))
    scene.write("in.txt")
    solve("in.txt", "--output", "out.txt", "--max-iterations", 10)
    assert Scene.read("out.txt").cost() < 1e-6 * scene.cost()


@pytest.mark.parametrize("depth", [-1, 1e-12])
def test_degenerate_geometry_is_finite_and_counted(depth: float) -> None:
    scene = generate()
    level = [0, 0, 0, 0, 0, 0, 500, 0, 0]
    scene.cameras = np.vstack([scene.cameras, level, level, level])  # A pair, and one unseen.
    extra = np.array([[0.1, 0.1, -3], [0.2, 0.1, -4], [0, 0, -depth], [7, 8, 9]])
    scene.points = np.vstack([scene.points, extra])
    scene.observe([(20, 300), (20, 301), (21, 301), (20, 302), (21, 302)], np.ones((5, 2)))
    scene.write("in.txt")
    report = solve("in.txt", "--output", "out.txt")
    result = Scene.read("out.txt")
    assert result.cost() < 0.01 * scene.cost()
    assert result.cameras[22].tolist() == level
    assert result.points[303].tolist() == [7, 8, 9]
    counts = report["scene"]
    assert counts["unseen_cameras"] == counts["unseen_points"] == counts["points_seen_once"] == 1
    assert counts["initial_observations_behind"] == (2 if depth < 0 else 0)
    assert any("seen once" in warning for warning in report["warnings"])


def test_earth_centred_scene_has_the_same_shape() -> None:
    scene, offset = generate(), np.array([4.0e6, -3.0e6, 4.0e6])
    # Both start about the point that the solver takes for its origin, and so take the same steps.
    scene.shift(-np.median(scene.points[np.arange(63) * 300 // 63], axis=0))
    scene.write("near.txt")
    scene.shift(offset)
    scene.write("far.txt")
    for name in ["near.txt", "far.txt"]:
        solve(name, "--output", name, "--precision", "double", "--max-iterations", 8)
    near, far = Scene.read("near.txt"), Scene.read("far.txt")
    assert far.cost() == pytest.approx(near.cost(), rel=1e-6)
    assert np.median(np.abs(far.points - offset - near.points)) < 1e-6


def test_limits_give_the_best_point_so_far() -> None:
    scene = generate(40, 4000)
    assert solve("in.txt", "--max-iterations", 1)["termination"] == "max_iterations"
    report = solve("in.txt", "--time-limit", 1e-6, "--output", "out.txt")
    assert report["termination"] == "time_limit"
    assert Scene.read("out.txt").cost() <= scene.cost()
    assert "bytes" in piazzi("solve", "in.txt", "--memory-limit", "1K", status=1).stderr


def test_ctrl_c_saves_the_best_point() -> None:
    scene = generate(100, 20000)
    endless = "--linear-solver cgnr --function-tolerance 0 --parameter-tolerance 0"
    command = [str(PROGRAM), *f"solve in.txt -o out.txt --report report.json {endless}".split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        next(line for line in process.stdout if line.split()[:1] == ["1"])
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 0
    report = json.loads(Path("report.json").read_text())
    assert report["termination"] == "interrupted"
    assert Scene.read("out.txt").cost() == pytest.approx(report["final_cost"])
    assert report["final_cost"] < scene.cost()


def test_gpu_is_used_or_refused() -> None:
    generate()
    if "GPU: none" in piazzi("info").stdout:
        assert "--device gpu: " in piazzi("solve", "in.txt", "--device", "gpu", status=2).stderr
    else:
        assert solve("in.txt", "--device", "gpu")["plan"]["device"] == "gpu"


def test_working_memory_grows_no_faster_than_the_scene() -> None:
    def peak_bytes(scale: int) -> int:
        sizes = ["--cameras", 60 * scale, "--points", 3000 * scale]
        piazzi("generate", "photos", *sizes, "--output", "in.txt")
        return int(solve("in.txt", "--device", "cpu", "--max-iterations", 2)["peak_host_bytes"])

    assert peak_bytes(10) < 11 * peak_bytes(1)
