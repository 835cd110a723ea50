"""Times Piazzi's and ASTRA's CPU projectors on a slice of 512 x 512 voxels.

    scripts/build --benchmarks && scripts/python -m pip install astra-toolbox
    scripts/python benchmarks/tomography/against_astra.py

ASTRA's CPU code takes one thread, so its views are also shared among as many threads as Piazzi has.
"""

import os
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import astra
import numpy as np

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "bin" / "benchmark_tomography"
SIDE, VIEWS, COLUMNS = 512, 512, 768
KERNELS = {"parallel": ["linear", "line"], "fan": ["line_fanflat"]}  # Its fastest.


def astra_algorithms(beam: str, kernel: str, views: range) -> list[Any]:
    """A projection and a back-projection of some of the views, ready to run."""
    grid = astra.create_vol_geom(SIDE, SIDE)
    angles = np.array(views) * np.pi / VIEWS
    if beam == "fan":
        rays = astra.create_proj_geom("fanflat", 1.5, COLUMNS, 2 * angles, 2000, 1000)
    else:
        rays = astra.create_proj_geom("parallel", 1, COLUMNS, angles)
    volume = astra.data2d.create("-vol", grid, 1)
    common = {
        "ProjectorId": astra.create_projector(kernel, rays, grid),
        "ProjectionDataId": astra.data2d.create("-sino", rays, 1),
    }
    return [
        astra.algorithm.create({"type": "FP", "VolumeDataId": volume, **common}),
        astra.algorithm.create({"type": "BP", "ReconstructionDataId": volume, **common}),
    ]


def astra_milliseconds(beam: str, kernel: str, threads: int) -> float:
    shares = [astra_algorithms(beam, kernel, range(k, VIEWS, threads)) for k in range(threads)]
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(3):
            start = time.perf_counter()
            for algorithms in zip(*shares, strict=True):
                list(pool.map(astra.algorithm.run, algorithms))
            times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def main() -> None:
    threads = len(os.sched_getaffinity(0))
    print(
        f"| Beam | Piazzi | ASTRA's kernel | 1 thread | {threads} threads |\n|---|---|---|---|---|"
    )
    for beam, kernels in KERNELS.items():
        ours = subprocess.check_output([PROGRAM, "--cpu", f"{beam}-slice"], text=True).split()[-1]
        for kernel in kernels:
            theirs = " | ".join(f"{astra_milliseconds(beam, kernel, n):.0f}" for n in (1, threads))
            print(f"| {beam} | {float(ours):.0f} | `{kernel}` | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
