"""Bundle adjustment, from a file to the adjusted scene."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

from job import BENCHMARKS, BUILD, CORES, PIAZZI, Call, Job, from_cpp, ours, output, peer, script

import piazzi

sys.path.append(str(BENCHMARKS / "python"))


def solve_command(path: Path, *flags: object) -> Call:
    files = "--output", path.with_name(f"solved-{path.name}"), "--report", "/dev/stdout"
    return lambda: json.loads(output(PIAZZI, "solve", path, "-q", *files, *flags))["final_cost"]


def bal_file(job: Job, kind: str = "photos") -> Path:
    counts = "--cameras", round(job.size**0.5 / 4), "--points", job.size // 5
    flags = *counts, "--observations", job.size, "--seed", 77, "--quiet"
    return job.file(
        f"{kind}.txt", lambda path: output(PIAZZI, "generate", kind, *flags, "-o", path)
    )


class Photos(Job):
    """Bundle adjustment: BAL photos, {} observations"""

    sizes = 6000, 700_000
    kind = "photos"

    def prepare(self) -> None:
        self.path = bal_file(self, self.kind)

    @ours("Command")
    def command(self) -> Call:
        return solve_command(self.path)

    @ours("C++")
    def cpp(self) -> Call:
        return from_cpp("problem", self.path)

    @ours("Python")
    def python(self) -> Call:
        return lambda: piazzi.bundle_adjust(*piazzi.read_bal(self.path)).summary.final_cost

    @ours("Python, traced")
    def python_traced(self) -> Call:
        traced = importlib.import_module("traced")

        def call() -> Any:
            problem, _, _ = traced.build(piazzi.read_bal(self.path), traced.cookbook_camera)
            return problem.solve().summary.final_cost

        return call

    def ceres(self, solver: str, *flags: str) -> Call:
        command = BUILD / "bin" / "ceres_bal", self.path, solver, "SCHUR_JACOBI", CORES, *flags
        return lambda: json.loads(output(*command))["final_cost"]

    @peer("Ceres, iterative")
    def ceres_iterative(self) -> Call:
        return self.ceres("ITERATIVE_SCHUR")

    @peer("Ceres, direct")
    def ceres_direct(self) -> Call:
        return self.ceres("DENSE_SCHUR" if self.kind == "photos" else "SPARSE_SCHUR", "lapack")


class Street(Photos):
    """Bundle adjustment: BAL street, {} observations"""

    sizes = 6000, 300_000
    kind = "street"


class Colmap(Job):
    """COLMAP: a drifted survey, {} points"""

    sizes = 2000, 70_000
    outliers, loss = 0.0, "squared"

    def prepare(self) -> None:
        maker, shape = "bundle_adjustment/drifted_models.py", (9 + self.size // 400, self.size)
        self.path = self.file(
            f"aerial-{self.loss}",
            lambda path: script(maker, "aerial", *shape, 77, path, self.outliers),
        )

    @ours("Command")
    def command(self) -> Call:
        return solve_command(self.path, "--loss", "cauchy:1" if self.outliers else "squared")

    @ours("Python")
    def python(self) -> Call:
        loss: dict[str, Any] = {"loss": self.loss} if self.outliers else {}
        return lambda: piazzi.adjust_colmap(self.path, **loss).summary.final_cost

    @peer("pycolmap")
    def pycolmap(self) -> Call:
        colmap = importlib.import_module("pycolmap")
        options = colmap.BundleAdjustmentOptions(print_summary=False)
        options.ceres.solver_options.function_tolerance = 1e-6
        if self.outliers:
            options.ceres.loss_function_type = colmap.LossFunctionType.CAUCHY
        colmap.logging.minloglevel = 2
        return lambda: colmap.bundle_adjustment(colmap.Reconstruction(self.path), options)


class ColmapOutliers(Colmap):
    """COLMAP: the same with outliers and Cauchy's loss, {} points"""

    sizes = 2000, 30_000
    outliers, loss = 0.03, "cauchy"
