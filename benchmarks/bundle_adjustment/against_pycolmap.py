"""Runs Piazzi and pycolmap on the same models, for docs/benchmarks/bundle_adjustment.md.

    scripts/build && scripts/python benchmarks/bundle_adjustment/against_pycolmap.py

Both times run from a model in memory to the adjusted model. pycolmap runs at its defaults, and
with Piazzi's stopping rule on one thread and on all, of which the faster counts.

With --one-core both solve Seneca on one thread and with that rule, and processor time is measured.
"""

import argparse
import json
import math
import os
import resource
import statistics
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("PIAZZI_BUILD", ROOT / "build")) / "bin" / "piazzi"
DATA = Path(os.environ.get("PIAZZI_DATA", ROOT.parent / "shared" / "data"))
MODELS = ["crane_mast", "lund_door", "vesta"]


def load(name: str, perturbed: bool) -> Any:
    model = pycolmap.Reconstruction(DATA / "colmap" / name)
    # pycolmap cannot adjust a model that has points with one view.
    for key in [key for key, point in model.points3D.items() if point.track.length() < 2]:
        model.delete_point3D(key)
    if perturbed:
        points = np.array([point.xyz for point in model.points3D.values()])
        centre = next(iter(model.images.values())).projection_center()
        sigma = 0.003 * np.median(np.linalg.norm(points - centre, axis=1))
        pycolmap.set_random_seed(1)
        noise = pycolmap.SyntheticNoiseOptions(
            point3D_stddev=sigma,
            rig_from_world_translation_stddev=sigma,
            rig_from_world_rotation_stddev=0.2,
        )
        pycolmap.synthesize_noise(noise, model)
        for camera in model.cameras.values():
            camera.params[camera.focal_length_idxs()] *= 1.01
    return model


def cost(model: Any) -> float:
    total = 0.0
    for image in model.images.values():
        seen = [keypoint for keypoint in image.points2D if keypoint.has_point3D()]
        points = np.array([model.points3D[keypoint.point3D_id].xyz for keypoint in seen])
        pixels = image.camera.img_from_cam(image.cam_from_world() * points)
        total += np.sum((pixels - [keypoint.xy for keypoint in seen]) ** 2) / 2
    return total


def run_piazzi(model: Any, folder: Path, repeats: int) -> tuple[float, float]:
    """The median seconds, and the cost of the written model as pycolmap sees it."""
    model.write_binary(folder)
    flags = ["--device", "cpu", "--quiet", "--report", "/dev/stdout"]
    command = [str(PROGRAM), "solve", str(folder), "--output", str(folder / "out"), *flags]
    reports = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
    seconds = statistics.median(report["total_seconds"] for report in reports)
    return seconds, cost(pycolmap.Reconstruction(folder / "out"))


def peer_options(threads: int | None) -> Any:
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    if threads is not None:
        options.ceres.min_num_residuals_for_cpu_multi_threading = 0
        options.ceres.solver_options.num_threads = threads
        options.ceres.solver_options.function_tolerance = 1e-6
    return options


def run_peer(model: Any, repeats: int, threads: int | None = None) -> tuple[float, float]:
    options = peer_options(threads)
    times = []
    for _ in range(repeats):
        copy = pycolmap.Reconstruction(model)
        start = time.perf_counter()
        pycolmap.bundle_adjustment(copy, options)
        times.append(time.perf_counter() - start)
    return statistics.median(times), cost(copy)


def compare(name: str, perturbed: bool, folder: Path, repeats: int) -> str:
    model = load(name, perturbed)
    seconds, our_cost = run_piazzi(model, folder, repeats)
    default, peer_cost = run_peer(model, min(repeats, 3))
    runs = [run_peer(model, repeats, threads) for threads in {1, len(os.sched_getaffinity(0))}]
    tuned = min((run[0] for run in runs if run[1] <= 1.001 * peer_cost + 1e-9), default=math.inf)
    return (
        f"| {name}{', perturbed' * perturbed} | {cost(model):.6g} | {our_cost:.6g} "
        f"| {peer_cost:.6g} | {1e3 * seconds:.1f} | {1e3 * default:.1f} | {default / seconds:.1f} "
        f"| {1e3 * tuned:.1f} | {tuned / seconds:.1f} |"
    )


def one_core(folder: Path, repeats: int) -> None:
    with tarfile.open(DATA / "colmap" / "seneca.tar.xz") as archive:
        archive.extractall(folder)
    seneca = next(folder.rglob("points3D.*")).parent

    def ours(loss: str) -> tuple[float, float]:
        flags = ["--device", "cpu", "--threads", "1", "--loss", loss, "--report", "/dev/stdout"]
        used, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        report = json.loads(subprocess.check_output([PROGRAM, "solve", seneca, "--quiet", *flags]))
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
        share = min(1.0, used / (time.perf_counter() - start))  # Of the core that it had.
        return share * report["total_seconds"], report["final_cost"]

    print("| Loss | Final cost | Piazzi, s | pycolmap, s | Ratio |\n" + "|---" * 5 + "|")
    for loss in ["squared", "cauchy:1"]:
        seconds, final_cost = statistics.median_low(ours(loss) for _ in range(repeats))
        options = peer_options(threads=1)
        if loss != "squared":
            options.ceres.loss_function_type = pycolmap.LossFunctionType.CAUCHY
        model = pycolmap.Reconstruction(seneca)
        start = time.process_time()
        pycolmap.bundle_adjustment(model, options)
        peer = time.process_time() - start
        print(f"| {loss} | {final_cost:.7g} | {seconds:.2f} | {peer:.1f} | {peer / seconds:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description="Piazzi against pycolmap on COLMAP models")
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--one-core", action="store_true", help="Seneca, with and without a loss")
    arguments = parser.parse_args()
    pycolmap.logging.minloglevel = pycolmap.logging.ERROR
    if arguments.one_core:
        with tempfile.TemporaryDirectory() as folder:
            one_core(Path(folder), arguments.repeats)
        return
    print(
        "| Model | Initial cost | Final cost | pycolmap's | Piazzi, ms | pycolmap, default | Ratio "
        "| pycolmap, tuned | Ratio |\n" + "|---" * 9 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.model or MODELS:
            for perturbed in [False, True]:
                print(compare(name, perturbed, Path(folder), arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
