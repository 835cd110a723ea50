"""Times whole runs of `piazzi reconstruct` on scans of 16-bit counts, 2048 pixels wide.

scripts/python benchmarks/tomography/large_scans.py PIAZZI FOLDER CASE...

The scans are made in FOLDER, which should be in memory. `fbp` and `cone` need 50 GB there.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
WIDTH, PHOTONS, CENTRE = 2048, 10000, 1030.3
# x, y, radius and attenuation, in pixels.
DISCS = [(0, 0, 900, 8e-4), (300, 200, 150, 8e-4), (-400, -100, 60, -6e-4), (50, -500, 12, 2e-3)]
FBP, CPU = "--method fbp", "--device cpu"
# The beam, views and rows of a scan, and the flags.
CASES = {
    "fbp": (("parallel", 1800, 2048), FBP),
    "slice": (("parallel", 1800, 2048), f"{FBP} --slice middle"),
    "least-squares": (("parallel", 1800, 128), ""),
    "cone": (("cone", 2048, 2048), f"{FBP} --memory-limit 8GiB"),
    "cpu-fbp": (("parallel", 1500, 16), f"{FBP} {CPU} --threads 1"),
    "cpu-limit": (("parallel", 1500, 16), f"{FBP} {CPU} --memory-limit 64MiB"),
    "cpu-least-squares": (("parallel", 1500, 1), f"{CPU} --threads 2"),
}


def generate(path: Path, beam: str, views: int, rows: int) -> None:
    """Rods along the axis, or for a cone a ball, with a few draws of noise that repeat."""
    random, across = np.random.default_rng(0), np.arange(WIDTH) - CENTRE

    def counts(integrals: Array, shape: tuple[int, ...]) -> Array:
        mean = (PHOTONS * np.exp(-integrals)).astype(np.float32)
        noisy: Array = mean + np.sqrt(mean) * random.standard_normal(shape, np.float32)
        return noisy.round().astype(np.uint16)

    if beam == "cone":
        square = across**2 + (np.arange(rows)[:, None] - (rows - 1) / 2) ** 2
        chords = 2 * np.sqrt(np.maximum(900**2 - square / (1 + square / 8000**2), 0))
        draws = counts(8e-4 * chords, (7, rows, WIDTH))
        keys = 'angles = {range = 360}\nbeam = "cone"\npixel_size = 1.5\n'
        keys += "source_to_axis = 8000\nsource_to_detector = 12000\n"
    else:
        t = np.arange(views)[:, None, None] * np.pi / views
        misses = [across - x * np.cos(t) - y * np.sin(t) for x, y, _, _ in DISCS]
        integrals = sum(
            2 * value * np.sqrt(np.maximum(radius**2 - miss**2, 0))
            for miss, (_, _, radius, value) in zip(misses, DISCS, strict=True)
        )
        draws = counts(np.asarray(integrals), (views, min(rows, 16), WIDTH))
        keys = "angles = {range = 180}\n"
    stack = np.lib.format.open_memmap(path, "w+", np.uint16, (views, rows, WIDTH))

    def fill(view: int) -> None:
        stack[view].reshape(-1, *draws.shape[1:])[:] = draws[view % len(draws)]

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill, range(views)))
    np.save(path.with_suffix(".flat.npy"), np.full((rows, WIDTH), PHOTONS, np.uint16))
    files = f'projections = "{path.name}"\nflats = "{path.stem}.flat.npy"\n'
    path.with_suffix(".toml").write_text(files + keys)


def error(image: Array) -> float:
    y, x = np.mgrid[:WIDTH, :WIDTH] - (WIDTH - 1) / 2
    truth = sum(v * np.clip(r + 0.5 - np.hypot(x - a, y - b), 0, 1) for a, b, r, v in DISCS)
    inside = np.hypot(x, y) < 1000
    return float(np.linalg.norm((image - truth)[inside]) / np.linalg.norm(truth))


def plain_copy(source: Path, target: Path, size: int) -> float:
    """The seconds that all threads take to read one file and write `size` bytes to another."""
    block, threads = 1 << 22, len(os.sched_getaffinity(0))
    start = time.perf_counter()
    with source.open("rb") as reader, target.open("wb") as writer:

        def work(thread: int) -> None:
            buffer = bytearray(block)
            for offset in range(thread * block, size, threads * block):
                os.preadv(reader.fileno(), [buffer], offset)
                os.pwrite(writer.fileno(), buffer, offset)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, range(threads)))
    return time.perf_counter() - start


def apart(work: Callable[..., None], *arguments: object) -> None:
    """In a process of its own, since the command starts with its parent's peak of memory."""
    process = multiprocessing.Process(target=work, args=arguments)
    process.start()
    process.join()


def run(program: str, folder: Path, case: str) -> None:
    name, *more = case.split()
    scan, flags = CASES[name]
    path, output = folder / "{}-{}-{}.npy".format(*scan), folder / "volume.npy"
    if not path.exists():
        apart(generate, path, *scan)
    report = folder / "report.json"
    command = [program, "reconstruct", str(path.with_suffix(".toml")), "-o", str(output), "--quiet"]
    start = time.perf_counter()
    with subprocess.Popen([*command, "--report", str(report), *flags.split(), *more]) as child:
        _, status, usage = os.wait4(child.pid, 0)
    seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{case}: {seconds:.2f} s, {busy:.1f} core-seconds")
    if status != 0:
        return
    found = json.loads(report.read_text())
    print(f"  {usage.ru_maxrss >> 10} MiB, {len(found['iterations'])} iterations, {found['plan']}")
    print(" ", {key: round(found[key], 2) for key in found if key.endswith("seconds")})
    volume, size = np.load(output, mmap_mode="r"), output.stat().st_size
    middle = np.array(volume[len(volume) // 2])
    del volume
    output.unlink()
    print(f"  error {error(middle):.4f}" if scan[0] == "parallel" else f"  {np.median(middle):.2e}")
    if case == "fbp":
        print(f"  a plain copy takes {plain_copy(path, output, size):.2f} s")
        output.unlink()


if __name__ == "__main__":
    for argument in sys.argv[3:]:
        apart(run, sys.argv[1], Path(sys.argv[2]), argument)
