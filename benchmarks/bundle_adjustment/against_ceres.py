"""Runs Piazzi and Ceres on the same BAL files, for docs/benchmarks/bundle_adjustment.md.

    scripts/build --benchmarks && scripts/python benchmarks/bundle_adjustment/against_ceres.py

Piazzi runs with its defaults on the CPU. Ceres is tried with every candidate setting, and each of
its figures comes from the setting that is best for that figure.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("PIAZZI_BUILD", ROOT / "build")) / "bin"
DATA = Path(os.environ.get("PIAZZI_DATA", ROOT.parent / "shared" / "data"))

# The best known cost, and a file or the arguments of `piazzi generate`.
SCENES: dict[str, tuple[float, Path | str]] = {
    "Dubrovnik-16": (1.803390e4, DATA / "bal/problem-16-22106-pre.txt.bz2"),
    "Ladybug-49": (1.334424e4, DATA / "bal/problem-49-7776-pre.txt.bz2"),
    "Final-93": (1.455451e5, DATA / "bal/problem-93-61203-pre.txt.bz2"),
    "photos-257": (6.757154e4, "photos --cameras 257 --points 65132 --observations 225911"),
}
IDLE_SCENE = "1 1 1\n0 0 1 1\n0 0 0 0 0 0 1 0 0\n0 0 -1\n"

# Arguments of ceres_bal, with {} for the number of threads.
CANDIDATES = [
    "dense_schur jacobi {} lapack",
    "dense_schur jacobi {}",
    "dense_schur jacobi {} lapack inner",
    "sparse_schur jacobi {}",
    "iterative_schur schur_jacobi {} explicit",
    "iterative_schur schur_jacobi {}",
    "iterative_schur jacobi {}",
    "iterative_schur schur_jacobi {} explicit inner",
]


@dataclass
class Run:
    to_target: float  # Seconds; infinite if the cost never came within 0.1% of the best.
    to_end: float
    final_cost: float
    peak_mib: float


def measure(command: list[str], target: float) -> Run:
    """Runs a program that prints a report. GNU time gives its peak resident memory."""
    result = subprocess.run(
        ["time", "--format=%M", *command], capture_output=True, text=True, check=True
    )
    report = json.loads(result.stdout)
    reached = [step["seconds"] for step in report["iterations"] if step["cost"] <= target]
    peak_mib = int(result.stderr.split()[-1]) / 1024
    return Run(
        min(reached, default=math.inf), report["total_seconds"], report["final_cost"], peak_mib
    )


def median_of(repeats: int, command: list[str], target: float) -> Run:
    runs = [vars(measure(command, target)) for _ in range(repeats)]
    return Run(**{field: statistics.median(run[field] for run in runs) for field in runs[0]})


def piazzi_command(file: Path, threads: int) -> list[str]:
    flags = f"--device cpu --threads {threads} --quiet --report /dev/stdout"
    return [str(BIN / "piazzi"), "solve", str(file), *flags.split()]


def ceres_command(file: Path, setting: str) -> list[str]:
    return [str(BIN / "ceres_bal"), str(file), *setting.split()]


def search(file: Path, target: float, settings: list[str]) -> dict[str, Run]:
    """One run of each setting, cut short once it can no longer be the first to end."""
    runs: dict[str, Run] = {}
    limit = 1e9
    for setting in settings:
        run = measure(ceres_command(file, f"{setting} limit={limit}"), target)
        if run.to_end > limit or run.final_cost > target:
            run.to_end = math.inf
        limit = min(limit, 1.1 * run.to_end)
        runs[setting] = run
        print(f"  {setting}: {run}", file=sys.stderr)
    return runs


def compare(name: str, folder: Path, arguments: argparse.Namespace) -> str:
    best_cost, source = SCENES[name]
    target = 1.001 * best_cost
    file = source if isinstance(source, Path) else folder / "generated.txt"
    if isinstance(source, str):
        generate = [str(BIN / "piazzi"), "generate", *source.split(), "-q", "-o", str(file)]
        subprocess.run(generate, check=True)
    idle = folder / "idle.txt"
    idle.write_text(IDLE_SCENE)

    print(name, file=sys.stderr)
    threads, repeats = arguments.threads, arguments.repeats
    settings = arguments.ceres or [
        candidate.format(count) for count in sorted({threads, 1})[::-1] for candidate in CANDIDATES
    ]
    trials = search(file, target, settings)
    quickest = min(trials, key=lambda setting: trials[setting].to_target)
    first_done = min(trials, key=lambda setting: trials[setting].to_end)
    leanest = min(trials, key=lambda setting: trials[setting].peak_mib)
    to_target = median_of(repeats, ceres_command(file, f"{quickest} stop={target}"), target)
    to_end = median_of(repeats, ceres_command(file, first_done), target)
    ceres_mib = trials[leanest].peak_mib - measure(ceres_command(idle, leanest), 0).peak_mib
    ours = median_of(repeats, piazzi_command(file, threads), target)
    our_mib = ours.peak_mib - measure(piazzi_command(idle, threads), 0).peak_mib

    def pair(own: float, peer: float, digits: int) -> str:
        return f"{own:.{digits}f} | {peer:.{digits}f} | {peer / own:.1f}"

    return (
        f"| {name} | {pair(ours.to_target, to_target.to_target, 3)} "
        f"| {pair(ours.to_end, to_end.to_end, 3)} | {pair(our_mib, ceres_mib, 1)} "
        f"| {ours.final_cost:.6e} | {to_end.final_cost:.6e} | `{quickest}`; `{first_done}` |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Piazzi against Ceres on BAL files")
    parser.add_argument("--scene", action="append", choices=SCENES, help="default: all")
    parser.add_argument("--ceres", action="append", help="a setting to try, in place of all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(name, Path(folder), arguments) for name in arguments.scene or SCENES]
    print(
        "| Scene | To 0.1%, s | Ceres | Ratio | To the end, s | Ceres | Ratio | Peak MiB | Ceres "
        "| Ratio | Final cost | Ceres | Ceres's settings: to 0.1%; to the end |"
    )
    print("|---" * 13 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
