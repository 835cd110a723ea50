"""Times the same solves from Python and from C++, in turns.

python benchmarks/python/overhead.py [--device gpu] [--in-place] [FILE...]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import piazzi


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
    ours: list[float] = []
    theirs, outside = [], []
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        assert peer.stdin and peer.stdout  # noqa: PT018
        while len(ours) < 6 or sum(ours[1:]) < arguments.seconds / 2:
            print(file=peer.stdin, flush=True)
            peer_seconds, cost = map(float, peer.stdout.readline().split())
            seconds, summary = solve()
            assert summary.final_cost == cost
            theirs.append(peer_seconds)
            ours.append(seconds)
            outside.append(seconds - summary.total_seconds)
    python, cpp, wrapper = (1e3 * statistics.median(each[1:]) for each in (ours, theirs, outside))
    print(
        f"{path.name:32} C++ {cpp:9.3f} ms  Python {python:9.3f} ms  {python - cpp:+8.3f} ms "
        f"{100 * (python / cpp - 1):+6.1f}%  outside the solver {wrapper:.3f} ms"
        f"  ({len(ours) - 1} runs)"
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
