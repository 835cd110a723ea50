"""Times every feature through each interface at default options, beside its fastest peer.

    scripts/build --tests --benchmarks
    scripts/python -m pip install --requirement benchmarks/survey/requirements.txt
    scripts/python benchmarks/survey/run.py [JOB...]

It prints the table of docs/benchmarks/survey.md. A peer that is not installed is left out.
"""

import argparse
import contextlib
import json
import math
import os
import resource
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from job import BUILD, Job

sys.path.insert(0, str(BUILD / "python"))
import bundles
import ceres_programs
import fits
import graphs
import images
import scans

JOBS: dict[str, type[Job]] = {
    name: each
    for module in (bundles, graphs, fits, scans, images, ceres_programs)
    for name, each in vars(module).items()
    if isinstance(each, type) and issubclass(each, Job) and each.sizes
}
ENOUGH_SECONDS, ENOUGH_CALLS = 0.4, 25


class Figures(NamedTuple):
    seconds: float
    mebibytes: float = math.nan
    score: float | None = None
    stopped: bool = False


def measure_here(job: Job, method: str) -> Figures:
    call, times = getattr(job, method)(), list[float]()
    while sum(times) < ENOUGH_SECONDS and len(times) < ENOUGH_CALLS:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    peak = max(resource.getrusage(each).ru_maxrss for each in whose)
    return Figures(statistics.median_high(times), peak / 1024, job.score(result))


def measure(name: str, size: int, method: str, folder: Path, limit: float) -> Figures | None:
    """In a process of its own, so that it has its own peak of memory and opens the GPU itself."""
    command = [sys.executable, __file__, "--folder", str(folder), "--one", name, str(size), method]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            printed = process.communicate(timeout=limit)[0]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return Figures(limit, stopped=True)
    if process.returncode != 0:
        print(f"{name}.{method} failed at size {size}", file=sys.stderr)
    return Figures(*json.loads(printed.splitlines()[-1])) if printed.endswith(b"]\n") else None


def cells(figures: Figures) -> str:
    if figures.stopped:
        return f"Over {1e3 * figures.seconds:.0f} | |"
    decimals = (figures.seconds < 0.1) + (figures.seconds < 0.01)
    score = "" if figures.score is None else f"{figures.score:.5g}"
    return f"{1e3 * figures.seconds:.{decimals}f} | {figures.mebibytes:.0f} | {score}"


def compare(name: str, size: int, arguments: argparse.Namespace) -> None:
    title = str(JOBS[name].__doc__).format(f"{size:,}")
    measure(name, size, "prepare", arguments.folder, 3600)
    found: dict[str, dict[str, Figures]] = {"ours": {}, "peer": {}, "floor": {}}
    for method, (label, kind) in JOBS[name].contenders().items():
        if (kind == "ours" or arguments.peers in label) and (
            figures := measure(name, size, method, arguments.folder, arguments.limit)
        ):
            found[kind][label] = figures
    others = found["peer"] or {f"Floor: {label}": each for label, each in found["floor"].items()}
    for label, own in found["ours"].items():
        rest = "| | | |"
        if others:
            best = min(others, key=lambda key: others[key].seconds)
            ratio = f"{'Over ' * others[best].stopped}{others[best].seconds / own.seconds:.3g}"
            rest = f"{best} | {cells(others[best])} | {ratio}"
        print(f"| {title} | {label} | {cells(own)} | {rest} |", flush=True)
        title = ""


def main() -> None:
    parser = argparse.ArgumentParser(description="Every feature beside its fastest peer")
    parser.add_argument("jobs", nargs="*", help=f"default: all of {', '.join(JOBS)}")
    parser.add_argument("--folder", type=Path, default=BUILD / "survey", help="for the inputs")
    parser.add_argument("--limit", type=float, default=60, help="seconds for each contender")
    parser.add_argument(
        "--times", type=float, nargs="+", help="only these multiples of the large input"
    )
    parser.add_argument("--peers", default="", help="only those with this in their name")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown jobs: {', '.join(sorted(unknown))}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    if arguments.one:
        name, size, method = arguments.one
        with contextlib.suppress(ImportError, FileNotFoundError):
            job = JOBS[name](int(size), arguments.folder)
            if method != "prepare":
                print(json.dumps(measure_here(job, method)))
        return
    print("| Job | Interface | ms | MiB | Score | Peer | ms | MiB | Score | Ratio |")
    print("|---" * 10 + "|")
    for name in arguments.jobs or JOBS:
        sizes, root = JOBS[name].sizes, 1 / JOBS[name].power
        for size in [round(k**root * sizes[-1]) for k in arguments.times or []] or sizes:
            compare(name, size, arguments)


if __name__ == "__main__":
    main()
