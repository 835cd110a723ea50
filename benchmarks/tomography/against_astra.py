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
    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        for algorithms in zip(*shares, strict=True):
            list(pool.map(astra.algorithm.run, algorithms))
        return 1e3 * (time.perf_counter() - start)


def piazzi_milliseconds(beam: str) -> float:
    return float(subprocess.check_output([PROGRAM, "--cpu", f"{beam}-slice"]).split()[-1])


def main() -> None:
    threads = len(os.sched_getaffinity(0))
    print(
        f"| Beam | Piazzi | ASTRA's kernel | 1 thread | {threads} threads |\n|---|---|---|---|---|"
    )
    for beam, kernels in KERNELS.items():
        for kernel in kernels:
            # They take turns, so that a change in the machine's speed meets both.
            turns = [
                (
                    piazzi_milliseconds(beam),
                    *(astra_milliseconds(beam, kernel, n) for n in (1, threads)),
                )
                for _ in range(3)
            ]
            ours, alone, shared = map(statistics.median, zip(*turns, strict=True))
            print(f"| {beam} | {ours:.0f} | `{kernel}` | {alone:.0f} | {shared:.0f} |", flush=True)


if __name__ == "__main__":
    main()
