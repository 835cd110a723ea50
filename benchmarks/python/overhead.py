"""Times the same solves from Python and from C++, in turns.

python benchmarks/python/overhead.py [--device gpu] [--in-place] [FILE...]
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import piazzi

TURN = 4  # Calls in a row. The first turn of each side only warms it up.


def small_files(folder: Path) -> list[Path]:
    """Problems so small that the cost of a call shows."""
    scene, graph = folder / "5_cameras.txt", folder / "10_poses.g2o"
    piazzi.write_bal(piazzi.generate_scene(cameras=5, points=30, observations=80), scene)
    edges = [(i, (i + 1) % 10) for i in range(10)]
    steps = np.random.default_rng(1).normal([1, 0, np.pi / 5], 0.01, (10, 3))
    piazzi.write_g2o(piazzi.PoseGraph(np.full((10, 3), np.nan), edges, steps), graph)
    return [scene, graph]


def python_side(
    path: Path, arguments: argparse.Namespace
) -> Callable[[], tuple[float, piazzi.Summary]]:
    start = piazzi.read_g2o(path) if ".g2o" in path.name else piazzi.read_bal(path)

    def solve() -> tuple[float, piazzi.Summary]:
        result: piazzi.Result
        if isinstance(start, piazzi.PoseGraph):
            begun = time.perf_counter()
            result = piazzi.solve_pose_graph(
                start, device=arguments.device, function_tolerance=1e-4
            )
        else:
            scene = start._replace(cameras=start.cameras.copy(), points=start.points.copy())
            begun = time.perf_counter()
            result = piazzi.bundle_adjust(
                *scene,
                device=arguments.device,
                function_tolerance=1e-4,
                in_place=arguments.in_place,
            )
        return time.perf_counter() - begun, result.summary

    return solve


def compare(path: Path, arguments: argparse.Namespace) -> None:
    solve = python_side(path, arguments)
    command = [arguments.peer, "g2o" if ".g2o" in path.name else "bal", path, arguments.device]
    # Each call's seconds, and those of them that lie outside the solver's own clock.
    python: list[tuple[float, float]] = []
    cpp: list[tuple[float, float]] = []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        assert peer.stdin and peer.stdout  # noqa: PT018
        while (
            len(python) < 2 * TURN or sum(call for call, _ in python[TURN:]) < arguments.seconds / 2
        ):
            print("\n" * TURN, end="", file=peer.stdin, flush=True)
            for _ in range(TURN):
                seconds, inside, cost = map(float, peer.stdout.readline().split())
                cpp.append((seconds, seconds - inside))
            for _ in range(TURN):
                seconds, summary = solve()
                assert summary.final_cost == cost
                python.append((seconds, seconds - summary.total_seconds))
    (ours, our_rest), (theirs, their_rest) = (
        1e3 * np.median(each[TURN:], 0) for each in (python, cpp)
    )
    added = our_rest - their_rest
    print(
        f"{path.name:28} C++ {theirs:8.3f} ms, Python {ours:8.3f} ms; around the solver, Python "
        f"adds {added:.3f} ms or {100 * added / theirs:.1f}% ({len(python) - TURN} runs)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="BAL or g2o; by default two small ones")
    parser.add_argument("--device", default="cpu", choices=["cpu", "gpu"])
    parser.add_argument("--in-place", action="store_true")
    parser.add_argument("--seconds", type=float, default=2, help="for each file")
    parser.add_argument("--peer", default="build/bin/benchmark_python_peer")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for path in arguments.files or small_files(Path(folder)):
            compare(path, arguments)


if __name__ == "__main__":
    main()
