"""Programs of Ceres's manual, built against Piazzi's Ceres API and against Ceres."""

import sys
from pathlib import Path
from typing import Any

from bundles import bal_file
from graphs import graph_file
from job import BENCHMARKS, BUILD, CORES, Call, Job, ours, peer

sys.path.append(str(BENCHMARKS / "ceres"))
import example_programs

EXAMPLES = BUILD / "ceres-examples"


class Program(Job):
    program = ""
    flags: list[str]

    def built(self, library: str) -> Path:
        folder = EXAMPLES / library
        if not (folder / "bin" / self.program).exists():
            ours = library == "piazzi"
            prefix = example_programs.install(BUILD, EXAMPLES / "prefix") if ours else None
            example_programs.build(folder, prefix, [self.program])
        return folder / "bin" / self.program

    def prepare(self) -> None:
        self.programs = {library: self.built(library) for library in ("piazzi", "ceres")}

    def run(self, library: str, *flags: str) -> Call:
        words = [*self.flags, *flags]
        return lambda: example_programs.run(self.programs[library], words, self.folder)

    def score(self, result: Any) -> float:
        return float(result.final_costs()[-1])

    @ours("Ceres API")
    def piazzi(self) -> Call:
        return self.run("piazzi")

    @peer("Ceres")
    def ceres(self) -> Call:
        return self.run("ceres")


class BundleAdjuster(Program):
    """`bundle_adjuster`: BAL photos, {} observations"""

    sizes = 6000, 700_000
    program = "bundle_adjuster"

    def prepare(self) -> None:
        super().prepare()
        self.flags = [f"--input={bal_file(self)}", f"--num_threads={CORES}", "--num_iterations=10"]

    @peer("Ceres, iterative")
    def ceres_iterative(self) -> Call:
        return self.run("ceres", "--linear_solver=iterative_schur", "--preconditioner=schur_jacobi")


class PoseGraph3d(Program):
    """`pose_graph_3d`: {} poses"""

    sizes = 500, 5000
    program = "pose_graph_3d"

    def prepare(self) -> None:
        super().prepare()
        self.flags = [f"--input={graph_file(self, 3)}"]
