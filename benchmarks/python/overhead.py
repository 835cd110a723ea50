"""Times the same solves from Python and from C++, in turns.

python benchmarks/python/overhead.py [--device gpu] [--in-place] [KIND:INPUT...]

The kinds are bal, problem (a BAL file through a Problem) and g2o, which take a file, and scan and
image, which take a size.
"""

import argparse
import copy
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import piazzi

TURN = 4  # Calls in a row. The first turn of each side only warms it up.
IMAGING_ITERATIONS = 5

# Copies the start, as the peer does before its clock runs, and gives the call that is.
Case = Callable[[], Callable[[], piazzi.Result]]


def small_inputs(folder: Path) -> list[str]:
    """Problems so small that the cost of a call shows."""
    scene, graph = folder / "5_cameras.txt", folder / "10_poses.g2o"
    piazzi.write_bal(piazzi.generate_scene(cameras=5, points=30, observations=80), scene)
    edges = [(i, (i + 1) % 10) for i in range(10)]
    steps = np.random.default_rng(1).normal([1, 0, np.pi / 5], 0.01, (10, 3))
    piazzi.write_g2o(piazzi.PoseGraph(np.full((10, 3), np.nan), edges, steps), graph)
    return [f"bal:{scene}", f"problem:{scene}", f"g2o:{graph}", "scan:16", "image:64"]


def scene_case(kind: str, path: str, in_place: bool, options: dict[str, Any]) -> Case:
    start = piazzi.read_bal(path)

    def through_problem(scene: piazzi.BalScene) -> piazzi.Result:
        problem = piazzi.Problem(in_place=in_place)
        cameras, points = problem.add_variables(scene.cameras), problem.add_variables(scene.points)
        slots = cameras[scene.camera_indices], points[scene.point_indices]
        problem.add_residuals(piazzi.residuals.BalReprojection(), *slots, data=scene.pixels)
        return problem.solve(**options)

    def fresh() -> Callable[[], piazzi.Result]:
        scene = piazzi.BalScene(*(array.copy() for array in start))
        if kind == "problem":
            return partial(through_problem, scene)
        return partial(piazzi.bundle_adjust, *scene, in_place=in_place, **options)

    return fresh


def make_case(
    kind: str, given: str, folder: Path, arguments: argparse.Namespace
) -> tuple[Case, str]:
    """Python's side, and the input for the peer's."""
    sparse: dict[str, Any] = {"device": arguments.device, "function_tolerance": 1e-4}
    dense: dict[str, Any] = {"device": arguments.device, "max_iterations": IMAGING_ITERATIONS}
    if kind == "g2o":
        graph = piazzi.read_g2o(given)
        return lambda: partial(piazzi.solve_pose_graph, copy.deepcopy(graph), **sparse), given
    if kind == "scan":
        size = int(given)
        geometry = piazzi.tomography.orbit(3.0 * np.arange(size) / size, size, size)
        scan, _ = piazzi.tomography.simulate_scan(geometry)
        return lambda: partial(piazzi.reconstruct, scan, method="sirt", **dense), given
    if kind == "image":
        image = np.random.default_rng(1).random((int(given),) * 2, np.float32)
        np.save(folder / "image.npy", image)
        return lambda: partial(piazzi.deconvolve, image.copy(), 2, **dense), str(
            folder / "image.npy"
        )
    return scene_case(kind, given, arguments.in_place, sparse), given


def compare(name: str, folder: Path, arguments: argparse.Namespace) -> None:
    kind, given = name.split(":", 1)
    fresh, for_peer = make_case(kind, given, folder, arguments)
    # Each call's seconds, and those of them that lie outside the solver's own clock.
    python: list[tuple[float, float]] = []
    cpp: list[tuple[float, float]] = []
    command = [arguments.peer, kind, for_peer, arguments.device]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        assert peer.stdin and peer.stdout  # noqa: PT018
        while (
            len(python) < 3 * TURN or sum(call for call, _ in python[TURN:]) < arguments.seconds / 2
        ):
            print("\n" * TURN, end="", file=peer.stdin, flush=True)
            for _ in range(TURN):
                seconds, inside, cost = map(float, peer.stdout.readline().split())
                cpp.append((seconds, seconds - inside))
            for _ in range(TURN):
                call = fresh()
                begun = time.perf_counter()
                result = call()
                seconds = time.perf_counter() - begun
                assert result.summary.final_cost == cost
                python.append((seconds, seconds - result.summary.total_seconds))
                del result
    (ours, our_rest), (theirs, their_rest) = (
        1e3 * np.median(each[TURN:], 0) for each in (python, cpp)
    )
    added = our_rest - their_rest
    print(
        f"{kind:8}{Path(given).name:28} C++ {theirs:8.3f} ms, Python {ours:8.3f} ms; around the "
        f"solver it adds {added:.3f} ms or {100 * added / theirs:.1f}% ({len(python) - TURN} runs)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", help="KIND:INPUT; by default a small one of each")
    parser.add_argument("--device", default="cpu", choices=["cpu", "gpu"])
    parser.add_argument("--in-place", action="store_true")
    parser.add_argument("--seconds", type=float, default=2, help="for each input")
    parser.add_argument("--peer", default="build/bin/benchmark_python_peer")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.inputs or small_inputs(Path(folder)):
            compare(name, Path(folder), arguments)


if __name__ == "__main__":
    main()
