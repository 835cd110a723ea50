"""Times traced NumPy functions beside the built-in camera, SciPy and optimistix.

python benchmarks/python/traced.py [--device gpu] [--threads N] [--scene FILE] [JOB...]

The jobs are camera, first_call, spots, decays and backward. Without a BAL file, the scene is
generated. With one thread, times are processor time.
"""

import argparse
import importlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.optimize

import piazzi

Array = Any
clock = time.perf_counter


def timed(call: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The median, after a call that warms up."""
    result, times = call(), []
    for _ in range(repeats):
        start = clock()
        result = call()
        times.append(clock() - start)
    return float(np.median(times)), result


def cookbook_camera(cameras: Array, points: Array, pixels: Array) -> Array:
    """Rodrigues' formula as people write it, with a guard for the zero rotation."""
    angle = np.linalg.norm(cameras[:, :3], axis=1)[:, np.newaxis]
    with np.errstate(invalid="ignore"):
        axis = np.nan_to_num(cameras[:, :3] / angle)
    along = np.sum(points * axis, axis=1)[:, np.newaxis]
    cos, sin = np.cos(angle), np.sin(angle)
    local = cos * points + sin * np.cross(axis, points) + along * (1 - cos) * axis + cameras[:, 3:6]
    flat = -local[:, :2] / local[:, 2, np.newaxis]
    square = np.sum(flat**2, axis=1)
    scale = cameras[:, 6] * (1 + cameras[:, 7] * square + cameras[:, 8] * square**2)
    return flat * scale[:, np.newaxis] - pixels


def helper_camera(cameras: Array, points: Array, pixels: Array) -> Array:
    local = piazzi.lie.rotate(cameras[:, :3], points) + cameras[:, 3:6]
    flat = -local[:, :2] / local[:, 2:]
    square = (flat * flat).sum(1, keepdims=True)
    return (
        cameras[:, 6:7] * (1 + square * (cameras[:, 7:8] + square * cameras[:, 8:])) * flat - pixels
    )


def build(scene: piazzi.BalScene, residual: Any) -> tuple[piazzi.Problem, Any, Any]:
    problem = piazzi.Problem()
    cameras, points = problem.add_variables(scene.cameras), problem.add_variables(scene.points)
    slots = cameras[scene.camera_indices], points[scene.point_indices]
    return problem, cameras, problem.add_residuals(residual, *slots, data=scene.pixels)


def camera(scene: piazzi.BalScene, options: dict[str, Any]) -> None:
    """Building the problem counts, and with it the trace."""
    base = 0.0
    for residual in piazzi.residuals.BalReprojection(), cookbook_camera, helper_camera:
        seconds, result = timed(lambda own=residual: build(scene, own)[0].solve(**options))  # type: ignore[misc]
        base = base or seconds
        name = getattr(residual, "__name__", "built in")
        print(
            f"{name:16} {1e3 * seconds:8.2f} ms {seconds / base:5.2f} times; {result.summary}",
            *result.summary.warnings,
        )


def one_call(scene: piazzi.BalScene, options: dict[str, Any]) -> None:
    """In a process of its own. The built-in camera has opened the GPU."""
    build(scene, piazzi.residuals.BalReprojection())[0].solve(**options, max_iterations=1)
    start, pixels, model = make_spots(np, 1000, 5)
    for name, call in (
        ("camera", lambda: build(scene, cookbook_camera)[0].solve(**options, max_iterations=1)),
        ("spots", lambda: piazzi.least_squares_batch(model, start, pixels, **options)),
    ):
        began = clock()
        call()
        first = clock() - began
        print(f"  {name}: {1e3 * first:.1f} ms, and later calls {1e3 * timed(call, 3)[0]:.1f} ms")


def first_call(_: piazzi.BalScene, __: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as cache:
        for state in "an empty cache", "a later process":
            print(f"With {state}:", flush=True)
            arguments = [each for each in sys.argv if each not in JOBS]
            environment = {**os.environ, "PIAZZI_CACHE": cache}
            subprocess.run([sys.executable, *arguments, "one_call"], env=environment, check=True)


def spot_model(module: Any, side: int) -> Callable[..., Array]:
    rows, columns = np.mgrid[:side, :side].reshape(2, -1).astype(float)
    grids = (rows, columns), (module.asarray(rows), module.asarray(columns))

    def model(x: Array, pixels: Array, own: bool = False) -> Array:
        (v, u), library = grids[own], module if own else np
        square = (u - x[..., 1:2]) ** 2 + (v - x[..., 2:3]) ** 2
        return x[..., :1] * library.exp(-square / (2 * x[..., 3:4] ** 2)) + x[..., 4:] - pixels

    return model


def make_spots(module: Any, count: int, side: int) -> tuple[Array, Array, Callable[..., Array]]:
    """Photon counts. Each parameter starts up to a tenth of its value away, or half a pixel."""
    random, model, middle = module.random.default_rng(1), spot_model(module, side), (side - 1) / 2
    low = module.asarray([300, middle - 0.5, middle - 0.5, 0.17 * side, 5])
    truth = low + module.asarray([300, 1, 1, 0.07 * side, 10]) * random.random((count, 5))
    start = truth * (0.9 + 0.2 * random.random((count, 5)))
    start[:, 1:3] = middle
    return start, random.poisson(model(truth, 0, True)).astype(float), model


def report(name: str, count: int, seconds: float, fits: piazzi.BatchResult) -> float:
    print(
        f"{name}: {count / seconds / 1e6:.3f} million fits a second ({1e3 * seconds:.1f} ms), "
        f"{float(fits.iterations.mean()):.2f} iterations, {int((~fits.success).sum())} failed",
        *fits.warnings,
    )
    return count / seconds


def with_optimistix(start: Array, pixels: Array, side: int, costs: Array) -> float:
    jax, optimistix = (importlib.import_module(name) for name in ("jax", "optimistix"))
    jax.config.update("jax_enable_x64", True)
    model, solver = spot_model(jax.numpy, side), optimistix.LevenbergMarquardt(rtol=1e-4, atol=1e-4)

    def fit(first: Array, own: Array) -> Array:
        return optimistix.least_squares(
            lambda x, y: model(x, y, True), solver, first, own, max_steps=50, throw=False
        ).value

    solve, arrays = (
        jax.jit(jax.vmap(fit)),
        [jax.numpy.from_dlpack(each) for each in (start, pixels)],
    )
    seconds, x = timed(lambda: solve(*arrays).block_until_ready(), 1)
    excess = 0.5 * (model(x, arrays[1], True) ** 2).sum(1) / jax.numpy.from_dlpack(costs) - 1
    print(f"  optimistix's costs are higher by a median of {float(jax.numpy.median(excess)):.1e}")
    return len(start) / seconds


def spots(_: piazzi.BalScene, options: dict[str, Any]) -> None:
    gpu = options["device"] == "gpu"
    module = importlib.import_module("cupy") if gpu else np
    for side in 5, 11:
        count = (8_000_000 if gpu else 200_000) // (side // 5) ** 2
        start, pixels, model = make_spots(module, count, side)
        seconds, fits = timed(
            partial(piazzi.least_squares_batch, model, start, pixels, **options), 3
        )
        rate = report(f"{count} spots of {side} x {side}", count, seconds, fits)
        peers = {}
        if gpu and importlib.util.find_spec("optimistix"):
            some = slice(count // 32)
            peers["optimistix"] = with_optimistix(start[some], pixels[some], side, fits.cost[some])
        for method in () if gpu else ("trf", "lm"):
            began = clock()
            for x, own in zip(start[:200], pixels, strict=False):
                scipy.optimize.least_squares(model, x, args=(own,), method=method)
            peers[f"SciPy's {method}"] = 200 / (clock() - began)
        for name, theirs in peers.items():
            print(f"  {name}: {theirs:.0f} fits a second, {rate / theirs:.0f} times fewer")


def decays(_: piazzi.BalScene, options: dict[str, Any]) -> None:
    """With bounds and weights, from one start for all."""
    module = importlib.import_module("cupy") if options["device"] == "gpu" else np
    count, times = 50_000 if module is np else 4_000_000, np.linspace(0, 8, 64)
    random = module.random.default_rng(1)
    lifetimes = 0.5 + 3 * random.random((count, 1))
    counts = random.poisson(400 * module.exp(-module.asarray(times) / lifetimes) + 5).astype(float)
    settings = {"weights": 1 / (1 + counts), "bounds": (0, np.inf), **options}

    def model(x: Array, y: Array) -> Array:
        return x[:, :1] * np.exp(-times / x[:, 1:2]) + x[:, 2:] - y

    seconds, fits = timed(
        lambda: piazzi.least_squares_batch(model, [300, 2, 1], counts, **settings), 3
    )
    report(f"{count} decays of 64 samples", count, seconds, fits)


def backward(scene: piazzi.BalScene, options: dict[str, Any]) -> None:
    """The gradient of the focal lengths' sum by the pixels."""
    torch = importlib.import_module("torch")
    device, times = "cuda" if options["device"] == "gpu" else "cpu", []
    pixels = torch.tensor(scene.pixels, device=device, requires_grad=True)
    for _ in range(4):
        problem, cameras, batch = build(scene, helper_camera)
        began = clock()
        values, result = problem.solve_with_gradients(data={batch: pixels}, **options)
        middle = clock()
        (gradient,) = torch.autograd.grad(values[cameras][:, 6].sum(), pixels)
        size = float(gradient.norm())
        times.append((middle - began, clock() - middle))
    forward, back = np.median(times[1:], axis=0)
    print(
        f"forward {1e3 * forward:.1f} ms, backward {1e3 * back:.1f} ms: {back / forward:.2f} times"
    )
    print(f"  |gradient| {size:.8g}; {result.summary}")


JOBS = {job.__name__: job for job in (camera, first_call, spots, decays, backward)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--scene")
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    given = parser.parse_args()
    clock = time.process_time if given.threads == 1 else clock
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    bal = (
        piazzi.read_bal(given.scene)
        if given.scene
        else piazzi.generate_scene(cameras=257, points=65132, observations=225911)
    )
    for name in given.jobs:
        {**JOBS, "one_call": one_call}[name](
            bal, {"device": given.device, "threads": given.threads}
        )
