"""Solves each kind of input at a usual size and at ten times that, and compares the two.

    scripts/build && scripts/python benchmarks/bundle_adjustment/scaling.py

Each run is the whole command on one thread: reading, five iterations and writing.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = str(Path(os.environ.get("PIAZZI_BUILD", ROOT / "build")) / "bin" / "piazzi")


def write_bal(path: Path, scale: int, kind: str = "photos") -> None:
    sizes = ["--cameras", str(250 * scale), "--points", str(50_000 * scale)]
    subprocess.run([PROGRAM, "generate", kind, *sizes, "--quiet", "-o", str(path)], check=True)


def write_colmap(folder: Path, scale: int) -> None:
    """Images along a wall, each of which shares points with its neighbours."""
    images, points_each, views = 250 * scale, 200, 4
    random = np.random.default_rng(1)
    first = np.repeat(np.arange(images - views + 1), points_each)
    points = random.uniform([0, -3, 8], [views, 3, 12], (len(first), 3))
    points[:, 0] += first
    folder.mkdir()
    (folder / "cameras.txt").write_text("1 SIMPLE_RADIAL 1000 1000 800 500 500 0\n")
    starts = np.searchsorted(first, np.arange(images) - views + 1)
    with (folder / "images.txt").open("w") as file:
        for image, start in enumerate(starts):
            seen = points[start : (image + 1) * points_each] - [image, 0, 0]
            pixels = random.normal(500 + 800 * seen[:, :2] / seen[:, 2:]).tolist()
            print(f"{image + 1} 1 0 0 0 {-image} 0 0 1 {image}.png", file=file)
            print(*(f"{x} {y} {key}" for key, (x, y) in enumerate(pixels, start)), file=file)
    with (folder / "points3D.txt").open("w") as file:
        for key, (point, seer) in enumerate(zip(points.tolist(), first.tolist(), strict=True)):
            track = (f"{image + 1} {key - starts[image]}" for image in range(seer, seer + views))
            print(key, *point, "0 0 0 -1", *track, file=file)


def write_g2o(path: Path, scale: int) -> None:
    """A strip of poses, 20 wide, with an edge between neighbours."""
    poses, width = 20_000 * scale, 20
    noise = np.random.default_rng(1).normal(0, 0.01, (poses, 2, 3)).tolist()
    with path.open("w") as file:
        for pose, (along, across) in enumerate(noise):
            if pose >= width:
                print("EDGE_SE2", pose - width, pose, 1 + along[0], *along[1:], end=" ", file=file)
                print("1 0 0 1 0 1", file=file)
            if pose % width > 0:
                print("EDGE_SE2", pose - 1, pose, across[0], 1 + across[1], end=" ", file=file)
                print(across[2], "1 0 0 1 0 1", file=file)


INPUTS: dict[str, Callable[[Path, int], None]] = {
    "BAL photos": write_bal,
    "BAL street": lambda path, scale: write_bal(path, scale, "street"),
    "COLMAP text": write_colmap,
    "g2o": write_g2o,
}


def measure(write: Callable[[Path, int], None], scale: int) -> tuple[float, float]:
    """CPU seconds and peak resident MiB."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        write(path, scale)
        flags = "--device cpu --threads 1 --max-iterations 5 --function-tolerance 0 --quiet"
        command = [PROGRAM, "solve", str(path), "--output", str(path), *flags.split()]
        usage = Path(folder, "usage")
        subprocess.run(["time", "--format=%U %S %M", "-o", str(usage), *command], check=True)
        user, system, peak_kib = map(float, usage.read_text().split())
    return user + system, peak_kib / 1024


def main() -> None:
    print("| Input | Seconds | At ten times | Ratio | Peak MiB | At ten times | Ratio |")
    print("|---" * 7 + "|")
    for name, write in INPUTS.items():
        (seconds, memory), (more_seconds, more_memory) = measure(write, 1), measure(write, 10)
        print(
            f"| {name} | {seconds:.2f} | {more_seconds:.2f} | {more_seconds / seconds:.1f} "
            f"| {memory:.0f} | {more_memory:.0f} | {more_memory / memory:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
