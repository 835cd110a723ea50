r"""Writes a synthetic binary COLMAP model with the traits that make real ones slow to adjust.

    scripts/python benchmarks/bundle_adjustment/drifted_models.py \
        aerial|drive IMAGES POINTS SEED FOLDER [OUTLIER_SHARE]

All images share one camera, and the start has drifted smoothly, as an incremental reconstruction
does. "aerial" is a survey flight in strips over hills. "drive" looks forward along a road that
never returns, so parallax is low. Outliers (none by default) are off by about 20 pixels.
"""

import struct
import sys
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

Array = np.ndarray[Any, Any]
Layout = tuple[Any, Array, Array, Array]

WIDTH, HEIGHT, FOCAL, RADIAL = 2000, 1500, 1600.0, -0.05
SIMPLE_RADIAL = 2


def aerial(images: int, points: int, random: np.random.Generator) -> Layout:
    """Camera-to-world rotations, centres, points, and (image, point) pairs that may be visible."""
    side = round(images**0.5)
    row, column = np.divmod(np.arange(side * side), side)
    centres = np.c_[25.0 * column, 25.0 * row, np.full(side * side, 100.0)]
    centres += random.normal(0, 1.5, centres.shape)
    down = Rotation.from_euler("x", np.pi)
    turns = Rotation.from_rotvec(random.normal(0, 0.04, centres.shape))
    rotations = Rotation.from_rotvec(np.outer(row % 2, [0, 0, np.pi])) * down * turns
    x, y = random.uniform(0, 25.0 * (side - 1), (2, points))
    places = np.c_[x, y, 12 * np.sin(x / 170) * np.cos(y / 230) + random.exponential(3, points)]
    strength = random.beta(1.2, 3.5, points)
    pairs = []
    for across, along in np.ndindex(5, 5):
        c, r = np.rint(x / 25).astype(int) + across - 2, np.rint(y / 25).astype(int) + along - 2
        seen = (c >= 0) & (c < side) & (r >= 0) & (r < side) & (random.random(points) < strength)
        pairs.append(np.c_[(r * side + c)[seen], np.flatnonzero(seen)])
    return rotations, centres, places, np.concatenate(pairs)


def drive(images: int, points: int, random: np.random.Generator) -> Layout:
    steps = np.arange(images)
    heading = 0.9 * np.sin(steps / 140) + 0.5 * np.sin(steps / 47 + 1)
    centres = np.cumsum(np.c_[np.sin(heading), 0.02 * np.sin(steps / 60), np.cos(heading)], axis=0)
    shake = Rotation.from_rotvec(random.normal(0, 0.01, centres.shape))
    rotations = Rotation.from_rotvec(np.outer(heading, [0, 1, 0])) * shake
    last = random.integers(2, images, points)
    depth = 4 + random.gamma(2, 7, points)
    local = np.c_[
        random.uniform(-0.6, 0.6, points), random.uniform(-0.45, 0.2, points), np.ones(points)
    ]
    places = centres[last] + rotations[last].apply(local * depth[:, None])
    lengths = np.minimum(2 + random.geometric(0.25, points), last + 1)
    owner = np.repeat(np.arange(points), lengths)
    back = np.arange(len(owner)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return rotations, centres, places, np.c_[last[owner] - back, owner]


def observe(
    layout: Layout, outliers: float, random: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    """Keeps the pairs that fall in their image, and the points that two images see."""
    rotations, centres, places, pairs = layout
    image, point = pairs[np.lexsort(pairs.T)].T
    local = np.einsum("nji,nj->ni", rotations.as_matrix()[image], places[point] - centres[image])
    ray = local[:, :2] / local[:, 2:]
    pixels = FOCAL * ray * (1 + RADIAL * np.square(ray).sum(1, keepdims=True))
    seen = (local[:, 2] > 1) & (np.abs(ray) < np.array([WIDTH, HEIGHT]) / (2 * FOCAL)).all(1)
    seen &= np.bincount(point[seen], minlength=len(places))[point] >= 2
    used, point = np.unique(point[seen], return_inverse=True)
    sigma = np.where(random.random(len(point)) < outliers, 15.0, 0.5)[:, None]
    noise = sigma * random.normal(size=(len(point), 2))
    return places[used], image[seen], point, pixels[seen] + noise + [WIDTH / 2, HEIGHT / 2]


def drift(at: Array, random: np.random.Generator) -> Array:
    """A smooth displacement of about a metre, as a function of position."""
    waves, phases = random.normal(0, 1 / 250, (3, 6)), random.uniform(0, 2 * np.pi, 6)
    return np.sin(at @ waves + phases) @ random.normal(0, 0.4, (6, 3))


def write(folder: Path, rotations: Any, both: Array, views: list[Array]) -> None:
    """`both` has the centres of the cameras and then the points."""
    centres, places = np.split(both, [len(rotations)])
    image, point, pixels = views
    folder.mkdir(parents=True, exist_ok=True)
    camera = 1, 1, SIMPLE_RADIAL, WIDTH, HEIGHT, 1.01 * FOCAL, WIDTH / 2, HEIGHT / 2, 0.8 * RADIAL
    (folder / "cameras.bin").write_bytes(struct.pack("<QIiQQ4d", *camera))

    order = np.argsort(image, kind="stable")
    starts = np.searchsorted(image[order], np.arange(len(centres) + 1))
    keypoints = np.empty(len(image), [("pixel", "<f8", 2), ("point", "<u8")])
    keypoints["pixel"], keypoints["point"] = pixels[order], point[order] + 1
    quaternions = np.roll(rotations.inv().as_quat(), 1, axis=1)
    translations = -rotations.inv().apply(centres)
    with (folder / "images.bin").open("wb") as file:
        file.write(struct.pack("<Q", len(centres)))
        for i in range(len(centres)):
            file.write(struct.pack("<I7dI", i + 1, *quaternions[i], *translations[i], 1))
            file.write(b"%06d.jpg\0" % i + struct.pack("<Q", starts[i + 1] - starts[i]))
            file.write(keypoints[starts[i] : starts[i + 1]].tobytes())

    heads = np.zeros(len(places), "<u8,3<f8,3u1,<f8,<u8")
    heads["f0"], heads["f1"], heads["f2"] = np.arange(len(places)) + 1, places, 128
    heads["f4"] = np.bincount(point)
    tracks = np.empty((len(image), 2), "<u4")
    tracks[:, 0], tracks[order, 1] = image + 1, np.arange(len(image)) - starts[image[order]]
    sizes = np.c_[np.full(len(places), heads.itemsize), 8 * heads["f4"].astype(int)].ravel()
    in_head = np.repeat(np.arange(len(sizes)) % 2 == 0, sizes)
    body = np.empty(len(in_head), "u1")
    body[in_head], body[~in_head] = heads.view("u1"), tracks.view("u1").ravel()
    (folder / "points3D.bin").write_bytes(struct.pack("<Q", len(places)) + body.tobytes())


def main(kind: str, images: str, points: str, seed: str, folder: str, outliers: str = "0") -> None:
    random = np.random.default_rng(int(seed))
    layout = {"aerial": aerial, "drive": drive}[kind](int(images), int(points), random)
    rotations, centres = layout[:2]
    places, *views = observe(layout, float(outliers), random)
    both = np.r_[centres, places]
    both += drift(both, random) + random.normal(0, 0.02, both.shape)
    rotations *= Rotation.from_rotvec(random.normal(0, 0.001, centres.shape))
    write(Path(folder), rotations, both, views)
    print(f"{len(centres)} images, {len(places)} points, {len(views[0])} observations")


if __name__ == "__main__":
    if len(sys.argv) not in (6, 7):
        sys.exit(__doc__)
    main(*sys.argv[1:])
