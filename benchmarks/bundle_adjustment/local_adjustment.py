"""Adjusts six images of the Seneca survey in memory, as a mapper does, with Piazzi and pycolmap.

    scripts/build && PYTHONPATH=build/python \\
        scripts/python benchmarks/bundle_adjustment/local_adjustment.py

Both solve the same problem on one thread, to the same tolerance. The six images and the points that
they see are free, and the other images that see those points are constant, as is the camera. Times
are processor times from a Reconstruction to the adjusted Reconstruction. Their ratio should be 3.
"""

import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

import piazzi

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("PIAZZI_DATA", ROOT.parent / "shared" / "data"))


def points_of(model: Any, images: list[int]) -> set[int]:
    seen = (model.images[key].get_observation_points2D() for key in images)
    return {keypoint.point3D_id for keypoints in seen for keypoint in keypoints}


def disturb(model: Any, image: int) -> tuple[Any, list[int]]:
    """The image with its five best neighbours, in a copy where they and their points are off."""
    model, random = pycolmap.Reconstruction(model), np.random.default_rng(image)
    tracks = (model.points3D[key].track.elements for key in points_of(model, [image]))
    shared = Counter(view.image_id for track in tracks for view in track)
    images = [key for key, _ in shared.most_common(6)]
    some = model.points3D[min(points_of(model, [image]))].xyz
    sigma = 5e-4 * np.linalg.norm(some - model.images[image].projection_center())
    for key in images:
        model.images[key].frame.rig_from_world.translation += random.normal(0, sigma, 3)
    for key in sorted(points_of(model, images)):
        model.points3D[key].xyz += random.normal(0, sigma, 3)
    return model, images


def with_piazzi(model: Any, images: list[int], _points: set[int]) -> None:
    piazzi.adjust_colmap(model, local_images=images, in_place=True, threads=1)


def with_pycolmap(model: Any, images: list[int], points: set[int]) -> None:
    config = pycolmap.BundleAdjustmentConfig()
    for key in images:
        config.add_image(key)
        config.set_constant_cam_intrinsics(model.images[key].camera_id)
    for key in points:
        config.add_variable_point(key)
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.ceres.solver_options.num_threads = 1
    options.ceres.solver_options.function_tolerance = 1e-6
    pycolmap.create_default_bundle_adjuster(options, config, model).solve()


def measure(adjust: Callable[..., None], start: Any, images: list[int]) -> tuple[float, Any]:
    """The median seconds, and a result that has the final cost."""
    times, points = [], points_of(start, images)
    for _ in range(3):
        model = pycolmap.Reconstruction(start)
        begin = time.process_time()
        adjust(model, images, points)
        times.append(time.process_time() - begin)
    score = piazzi.adjust_colmap(model, local_images=images, in_place=True, max_iterations=0)
    return statistics.median(times), score.summary


def main() -> None:
    pycolmap.logging.minloglevel = pycolmap.logging.ERROR
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "xf", DATA / "colmap" / "seneca.tar.xz", "-C", folder], check=True)
        model = pycolmap.Reconstruction(Path(folder) / "seneca")
    print("| Image | Observations | Final cost | pycolmap | ms | pycolmap | Ratio |")
    print("|---" * 7 + "|")
    for image in sorted(model.reg_image_ids())[20::40]:
        start, images = disturb(model, image)
        ours, own = measure(with_piazzi, start, images)
        theirs, peer = measure(with_pycolmap, start, images)
        print(
            f"| {image} | {own.residuals} | {own.initial_cost:.6g} | {peer.initial_cost:.6g} "
            f"| {1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
