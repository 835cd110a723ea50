"""Bundle adjustment as the SciPy Cookbook sets it up, by SciPy and by Piazzi.

python benchmarks/python/against_scipy.py BAL_FILE

That is one flat vector, a NumPy function, a sparsity pattern for finite differences, "trf" with
x_scale="jac", and ftol=1e-4.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
from numpy.typing import NDArray

import piazzi

Floats = NDArray[np.float64]


def pixel_errors(cameras: Floats, points: Floats, pixels: Floats) -> Floats:
    angle = np.linalg.norm(cameras[:, :3], axis=1, keepdims=True)
    axis = cameras[:, :3] / np.maximum(angle, 1e-300)
    along = np.sum(axis * points, axis=1, keepdims=True) * axis
    local = along + np.cos(angle) * (points - along) + np.sin(angle) * np.cross(axis, points)
    local += cameras[:, 3:6]
    ray = -local[:, :2] / local[:, 2:]
    square = np.sum(ray**2, axis=1)
    scale = cameras[:, 6] * (1 + square * (cameras[:, 7] + square * cameras[:, 8]))
    return np.asarray(scale[:, None] * ray - pixels)


def flat_solve(
    least_squares: Callable[..., Any], scene: piazzi.BalScene, **more: Any
) -> Callable[[], float]:
    split, rows = scene.cameras.size, scene.pixels.size
    columns = np.hstack(
        [
            9 * scene.camera_indices[:, None] + np.arange(9),
            split + 3 * scene.point_indices[:, None] + np.arange(3),
        ]
    )
    arrays = np.ones(12 * rows), columns.repeat(2, axis=0).ravel(), 12 * np.arange(rows + 1)
    sparsity = scipy.sparse.csr_matrix(arrays).tolil()
    start = np.concatenate([scene.cameras.ravel(), scene.points.ravel()])

    def errors(x: Floats) -> Floats:
        cameras, points = x[:split].reshape(-1, 9), x[split:].reshape(-1, 3)
        return pixel_errors(
            cameras[scene.camera_indices], points[scene.point_indices], scene.pixels
        ).ravel()

    options = {"jac_sparsity": sparsity, "x_scale": "jac", "ftol": 1e-4, "method": "trf", **more}
    return lambda: float(least_squares(errors, start, **options).cost)


def problem_solve(scene: piazzi.BalScene) -> float:
    problem = piazzi.Problem()
    cameras, points = problem.add_variables(scene.cameras), problem.add_variables(scene.points)
    slots = cameras[scene.camera_indices], points[scene.point_indices]
    problem.add_residuals(pixel_errors, *slots, data=scene.pixels)
    return problem.solve(function_tolerance=1e-4, device="cpu").summary.final_cost


def measure(
    name: str, solve: Callable[[], float], repeats: int, baseline: float | None = None
) -> tuple[float, float]:
    times = []
    for _ in range(repeats):
        begun = time.perf_counter()
        cost = solve()
        times.append(time.perf_counter() - begun)
    seconds = float(np.median(times))
    ratio = "" if baseline is None else f"{baseline / seconds:7.1f} times faster"
    print(f"{name:48} cost {cost:.6e} {seconds:8.3f} s {ratio}", flush=True)
    return seconds, cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    scene = piazzi.read_bal(parser.parse_args().file)
    baseline, goal = measure(
        "scipy.optimize.least_squares", flat_solve(scipy.optimize.least_squares, scene), 1
    )

    def built_in(**options: Any) -> float:
        return piazzi.bundle_adjust(*scene, device="cpu", **options).summary.final_cost

    measure("piazzi.least_squares", flat_solve(piazzi.least_squares, scene), 1, baseline)
    measure("piazzi.Problem with the NumPy function", lambda: problem_solve(scene), 1, baseline)
    measure(
        "piazzi.bundle_adjust, to SciPy's cost",
        lambda: built_in(callback=lambda step: step.cost <= goal),
        5,
        baseline,
    )
    measure(
        "piazzi.bundle_adjust, function_tolerance=1e-4",
        lambda: built_in(function_tolerance=1e-4),
        5,
        baseline,
    )
    measure("piazzi.bundle_adjust", built_in, 3, baseline)


if __name__ == "__main__":
    main()
