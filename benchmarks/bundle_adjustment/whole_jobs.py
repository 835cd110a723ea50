"""Times whole jobs at default options, as the solve and as the command with its output.

    scripts/build && scripts/python benchmarks/bundle_adjustment/whole_jobs.py [JOB...] [-- FLAG...]

The targets are seconds on an H100 beside 16 cores. Inputs are generated on first use, and take
about 2 GB. Flags after `--` go to every `piazzi solve`.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PROGRAM = Path(os.environ.get("PIAZZI_BUILD", ROOT / "build")) / "bin" / "piazzi"
DATA = Path(os.environ.get("PIAZZI_DATA", ROOT.parent / "shared" / "data"))

# Shell commands that write an input to {out}.
MODEL = "{python} {here}/drifted_models.py"
GRAPH = "{python} {here}/wandering_graphs.py"
SCENE = "{piazzi} generate {kind} --quiet --output {out}"
INPUTS = {
    "aerial-2500": f"{MODEL} aerial 2500 1000000 1 {{out}}",
    "aerial-2500-outliers": f"{MODEL} aerial 2500 1000000 1 {{out}} 0.03",
    "drive-4500": f"{MODEL} drive 4500 600000 1 {{out}}",
    "drive-4500-outliers": f"{MODEL} drive 4500 600000 1 {{out}} 0.03",
    "street-1723": f"{SCENE} --cameras 1723 --points 156502 --observations 678718",
    "photos-1778": f"{SCENE} --cameras 1778 --points 993923 --observations 5001946",
    "seneca": "mkdir {out} && tar xf {data}/colmap/seneca.tar.xz -C {out} --strip-components 1",
    "final-93": "{python} -c 'import bz2, sys; print(bz2.open(sys.argv[1], \"rt\").read())'"
    " {data}/bal/problem-93-61203-pre.txt.bz2 > {out}",
    "planar-1000000": f"{GRAPH} 2 1000000 1 > {{out}}",
    "spatial-200000": f"{GRAPH} 3 200000 1 > {{out}}",
}


class Job(NamedTuple):
    scene: str
    flags: tuple[str, ...] = ()
    solve: float | None = None  # The targets.
    command: float | None = None
    cost: float | None = None  # The final cost may not be higher.


CAUCHY = ("--loss", "cauchy:1")
JOBS = {
    "aerial": Job("aerial-2500", (), 0.25, 1.2, 7.598368e5),
    "aerial-cauchy": Job("aerial-2500-outliers", CAUCHY, 0.7, 1.7, 8.914645e5),
    "drive": Job("drive-4500", (), 0.2, 1.1, 6.716219e5),
    "drive-cauchy": Job("drive-4500-outliers", CAUCHY, 0.5, 1.4, 7.859611e5),
    "street": Job("street-1723", (), 0.06, 0.6),
    "street-cauchy": Job("street-1723", CAUCHY, 0.25, 0.8),
    "photos": Job("photos-1778", (), 0.09, 0.7),
    "photos-cauchy": Job("photos-1778", CAUCHY, 0.15, 0.8),
    "seneca-cauchy": Job("seneca", CAUCHY, 0.05, 0.55, 1.06561e5),
    # The first of these three should take no longer than the better of the others.
    "final": Job("final-93"),
    "final-cpu": Job("final-93", ("--device", "cpu")),
    "final-gpu": Job("final-93", ("--device", "gpu")),
    "planar": Job("planar-1000000", (), 4, None, 1.08129e6),
    "spatial": Job("spatial-200000", (), 3, None, 4.23911e5),
}


def make_input(path: Path) -> None:
    if path.exists():
        return
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        out = Path(scratch) / path.name
        words = {"python": sys.executable, "here": HERE, "piazzi": PROGRAM, "data": DATA}
        words |= {"kind": path.name.split("-")[0], "out": out}
        command = INPUTS[path.name].format_map({k: shlex.quote(str(v)) for k, v in words.items()})
        if subprocess.run(command, shell=True, stdout=subprocess.DEVNULL).returncode == 0:
            out.rename(path)


def run(path: Path, flags: list[str]) -> dict[str, Any]:
    """The command's report, with its time from start to exit."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        report = Path(scratch) / "report.json"
        files = ["--output", f"{scratch}/result", "--report", str(report)]
        start = time.perf_counter()
        subprocess.run(
            [PROGRAM, "solve", path, "-q", *files, *flags], check=True, capture_output=True
        )
        return {"command_seconds": time.perf_counter() - start, **json.loads(report.read_text())}


def against(value: float, target: float | None, form: str, slack: float = 0) -> str:
    if target is None:
        return format(value, form)
    return f"{value:{form}} ({target:.7g}{', missed' * (value > target * (1 + slack))})"


def measure(job: Job, path: Path, flags: list[str], repeats: int) -> str:
    if not path.exists():
        return "its input could not be made"
    try:
        reports = [run(path, [*job.flags, *flags]) for _ in range(repeats)]
    except subprocess.CalledProcessError as error:
        return f"failed: {error.stderr.decode().strip()}"
    seconds = {
        key.removesuffix("_seconds"): statistics.median(report[key] for report in reports)
        for key in reports[0]
        if key.endswith("_seconds")
    }
    # Reading and opening the GPU overlap. The rest is starting, writing and ending.
    seconds["rest"] = (
        seconds["command"] - seconds["total"] - max(seconds["read"], seconds["context"])
    )
    last = reports[-1]
    phases = ["read", "context", "setup", "linearize", "linear_solver", "step", "rest"]
    cells = [
        against(seconds["total"], job.solve, ".3f"),
        against(seconds["command"], job.command, ".2f"),
        against(last["final_cost"], job.cost, ".7g", slack=1e-5),
        str(len(last["iterations"]) - 1),
        f"{last['plan']['device']}, {last['plan']['linear_solver']}",
        *(f"{seconds[phase]:.3f}" for phase in phases),
    ]
    return " | ".join(cells)


def main() -> None:
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(description="Whole jobs against their targets")
    parser.add_argument("jobs", nargs="*", help=f"default: all of {', '.join(JOBS)}")
    parser.add_argument("--repeats", type=int, default=3, help="the median counts")
    parser.add_argument("--folder", type=Path, help="keep the inputs here")
    arguments = parser.parse_args(sys.argv[1:split])
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown jobs: {', '.join(sorted(unknown))}")
    jobs = {name: JOBS[name] for name in arguments.jobs or JOBS}
    folder = arguments.folder or Path(tempfile.mkdtemp())
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(make_input, {folder / job.scene for job in jobs.values()}))
        os.sync()
        print(
            "| Job | Solve (target) | Command (target) | Final cost (limit) | Iterations | Plan "
            "| Read | Threads and GPU | Set-up | Linearize | Linear solver | Steps | Rest |\n"
            + "|---" * 13
            + "|"
        )
        for name, job in jobs.items():
            row = measure(job, folder / job.scene, sys.argv[split + 1 :], arguments.repeats)
            print(f"| {name} | {row} |", flush=True)
    finally:
        if arguments.folder is None:
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
