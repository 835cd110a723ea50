"""Runs pycolmap's incremental mapping, with Piazzi doing every bundle adjustment.

    python incremental_mapping.py [DATABASE [OUTPUT]]

The database has the features and matches of your images. Without one, a synthetic one is made.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import pycolmap

import piazzi


def synthesize(path: Path) -> None:
    pycolmap.set_random_seed(1)
    options = pycolmap.SyntheticDatasetOptions(num_rigs=1, num_frames_per_rig=12, num_points3D=300)
    with pycolmap.Database.open(path) as database:
        truth = pycolmap.synthesize_dataset(options, database)
        pycolmap.synthesize_noise(
            pycolmap.SyntheticNoiseOptions(point2D_stddev=0.5), truth, database
        )


def adjust_locally(mapper: Any, options: Any, image: int) -> None:
    reconstruction = mapper.reconstruction
    neighbours = mapper.find_local_bundle(options, image)
    piazzi.adjust_colmap(
        reconstruction,
        local_images=[image, *neighbours],
        constant_images=neighbours[-1:],
        loss="huber",
        in_place=True,
    )


def reconstruct(path: Path) -> Any:
    settings = pycolmap.IncrementalPipelineOptions()
    options, triangulation = settings.get_mapper(), settings.get_triangulation()
    with pycolmap.Database.open(path) as database:
        cache = pycolmap.DatabaseCache.create(database, pycolmap.DatabaseCacheOptions())
    mapper, reconstruction = pycolmap.IncrementalMapper(cache), pycolmap.Reconstruction()
    mapper.begin_reconstruction(reconstruction)

    def adjust_globally(intrinsics: bool = True) -> piazzi.ColmapResult:
        mapper.complete_and_merge_tracks(triangulation)
        mapper.retriangulate(triangulation)
        result = piazzi.adjust_colmap(
            reconstruction,
            refine_focal_length=intrinsics,
            refine_distortion=intrinsics,
            loss="huber",
            in_place=True,
        )
        mapper.filter_points(options)  # The mapper keeps counts of its own, so it must do this.
        return result

    start = mapper.find_initial_image_pair(options, -1, -1)
    if start is None:
        sys.exit("no two images are good to start from")
    pair, second_from_first = start
    mapper.register_initial_image_pair(options, *pair, second_from_first)
    for image in pair:
        mapper.triangulate_image(triangulation, image)
    adjust_globally(intrinsics=False)  # Two images do not determine them.

    next_global = 3.0
    while True:
        candidates = mapper.find_next_images(options, False)
        image = next((key for key in candidates if mapper.register_next_image(options, key)), None)
        if image is None:
            break
        mapper.triangulate_image(triangulation, image)
        adjust_locally(mapper, options, image)
        if reconstruction.num_reg_frames() >= next_global:
            next_global = 1.2 * reconstruction.num_reg_frames()
            adjust_globally()
    adjust_globally().save_report("incremental_mapping.html")
    mapper.end_reconstruction(False)
    return reconstruction


pycolmap.logging.minloglevel = pycolmap.logging.ERROR
with tempfile.TemporaryDirectory() as folder:
    database_path = Path(sys.argv[1] if len(sys.argv) > 1 else f"{folder}/database.db")
    if len(sys.argv) == 1:
        synthesize(database_path)
    model = reconstruct(database_path)
if len(sys.argv) > 2:
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    model.write(sys.argv[2])
error = model.compute_mean_reprojection_error()
print(f"{model.num_reg_images()} images, mean error {error:.3f} pixels")
