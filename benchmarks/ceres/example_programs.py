"""Builds the examples of Ceres's manual against Ceres or against Piazzi, and runs them."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(os.environ.get("CERES_EXAMPLES", "/usr/share/doc/ceres-solver-doc/examples"))

NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)"
FINAL_COST = re.compile(rf"(?:[Ff]inal cost:|^Final | actual:) *({NUMBER})(?=[,\s])", re.MULTILINE)
INITIAL_COST = re.compile(rf"(?:[Ii]nitial cost:|^Initial ) *({NUMBER})(?=[,\s])", re.MULTILINE)
SOLVE_SECONDS = re.compile(r"(?:^Total +| in )(\d[\d.e-]*)(?: seconds)?$", re.MULTILINE)
PROGRESS_LINE = re.compile(rf"^ *\d+ +({NUMBER})(?: +{NUMBER}){{7}} +({NUMBER})$", re.MULTILINE)


def build(
    folder: Path, prefix: Path | None, programs: Iterable[str] = ("all",), kind: str = "Release"
) -> Path:
    """Returns the programs' folder. `prefix` is Piazzi's, or None for the system's Ceres."""
    options = ["-G", "Ninja", f"-DCMAKE_BUILD_TYPE={kind}", "--log-level=WARNING"]
    if prefix:
        options.append(f"-DCMAKE_PREFIX_PATH={prefix}/lib/piazzi/ceres")
    if shutil.which("ccache"):
        options.append("-DCMAKE_CXX_COMPILER_LAUNCHER=ccache")
    source = Path(__file__).with_name("examples")
    subprocess.run(
        ["cmake", "-S", source, "-B", folder, f"-DEXAMPLES={SOURCES}", *options], check=True
    )
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
    subprocess.run(["ninja", "--quiet", "-C", folder, "-j", jobs, "-k", "0", *programs], check=True)
    return folder / "bin"


def install(build_folder: Path, prefix: Path) -> Path:
    command = ["cmake", "--install", str(build_folder), "--prefix", str(prefix)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return prefix


@dataclass
class Run:
    """What a program printed. It may solve several problems."""

    text: str
    process_seconds: float

    def initial_costs(self) -> list[float]:
        return [float(cost) for cost in INITIAL_COST.findall(self.text)]

    def final_costs(self) -> list[float]:
        return [float(cost) for cost in FINAL_COST.findall(self.text)]

    def progress(self) -> list[tuple[float, float]]:
        """The cost at each iteration, and the seconds since Solve was called."""
        return [(float(cost), float(end)) for cost, end in PROGRESS_LINE.findall(self.text)]

    def solve_seconds(self) -> float | None:
        """The time within Solve, if the program tells."""
        totals = [float(seconds) for seconds in SOLVE_SECONDS.findall(self.text)]
        return sum(totals) if totals else None


def run(program: Path, arguments: Sequence[str], folder: Path, text: str = "") -> Run:
    """Runs it in `folder`, with `text` as its input."""
    start = time.perf_counter()
    result = subprocess.run(
        [program, *arguments],
        input=text,
        cwd=folder,
        env={**os.environ, "GLOG_logtostderr": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    seconds = time.perf_counter() - start
    if result.returncode != 0:
        raise RuntimeError(f"{program} ended with status {result.returncode}:\n{result.stderr}")
    return Run(result.stdout + result.stderr, seconds)
