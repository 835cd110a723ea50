"""Pose graphs: whole, with covariances, with false closures, and pose by pose."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from bundles import solve_command
from job import BENCHMARKS, BUILD, PIAZZI, Call, Job, from_cpp, ours, output, peer, script

import piazzi

sys.path.append(str(BENCHMARKS / "robotics"))


def graph_file(job: Job, dimensions: int) -> Path:
    """With the vertices that its odometry gives, since the peers need some."""

    def write(path: Path) -> None:
        path.write_text(script("bundle_adjustment/wandering_graphs.py", dimensions, job.size, 77))
        output(PIAZZI, "solve", path, "--start", "file", "--max-iterations", 0, "-o", path)

    return job.file(f"{dimensions}d.g2o", write)


class Graph(Job):
    dimensions = 2

    def prepare(self) -> None:
        self.path = graph_file(self, self.dimensions)

    def load(self, gtsam: Any) -> tuple[Any, Any]:
        """The factors, and a chordal first guess."""
        planar = self.dimensions == 2
        factors, values = gtsam.readG2o(str(self.path), not planar)
        tight = gtsam.noiseModel.Isotropic.Sigma(3 if planar else 6, 1e-4)
        if planar:
            factors.add(gtsam.PriorFactorPose2(0, values.atPose2(0), tight))
            return factors, gtsam.lago.initialize(factors)
        factors.add(gtsam.PriorFactorPose3(0, values.atPose3(0), tight))
        return factors, gtsam.InitializePose3.initialize(factors)


class PlanarGraph(Graph):
    """Pose graph: planar, {} poses"""

    sizes = 500, 60_000

    @ours("Command")
    def command(self) -> Call:
        return solve_command(self.path)

    @ours("C++")
    def cpp(self) -> Call:
        return from_cpp("g2o", self.path)

    @ours("Python")
    def python(self) -> Call:
        return lambda: piazzi.solve_pose_graph(piazzi.read_g2o(self.path)).summary.final_cost

    @peer("GTSAM")
    def gtsam(self) -> Call:
        gtsam = importlib.import_module("gtsam")
        return lambda: gtsam.GaussNewtonOptimizer(*self.load(gtsam)).optimize()


class SpatialGraph(PlanarGraph):
    """Pose graph: spatial, {} poses"""

    sizes = 500, 15_000
    dimensions = 3


class Covariances(Graph):
    """Pose graph with every covariance: planar, {} poses"""

    sizes = 500, 10_000

    @ours("Python")
    def python(self) -> Call:
        return lambda: piazzi.solve_pose_graph(piazzi.read_g2o(self.path)).covariances()

    @peer("GTSAM")
    def gtsam(self) -> Call:
        gtsam = importlib.import_module("gtsam")

        def call() -> Any:
            factors, start = self.load(gtsam)
            solved = gtsam.GaussNewtonOptimizer(factors, start).optimize()
            marginals = gtsam.Marginals(factors, solved)
            return [marginals.marginalCovariance(key) for key in solved.keys()]  # noqa: SIM118

        return call


class FalseClosures(Graph):
    """Pose graph with 2% of false closures: planar, {} poses"""

    sizes = 500, 5000

    def prepare(self) -> None:
        clean = graph_file(self, 2).read_text()
        pairs = np.random.default_rng(77).permutation(self.size)[: self.size // 50 * 2]
        weights = clean.splitlines()[-1].split(maxsplit=6)[-1]
        false = "".join(f"EDGE_SE2 {a} {b} 0 0 0 {weights}\n" for a, b in pairs.reshape(-1, 2))
        self.path = self.file("spoilt.g2o", lambda path: path.write_text(clean + false))

    @ours("Command")
    def command(self) -> Call:
        return solve_command(self.path, "--reject-outliers")

    @ours("Python")
    def python(self) -> Call:
        return lambda: (
            piazzi.solve_pose_graph(
                piazzi.read_g2o(self.path), reject_outliers=True
            ).summary.final_cost
        )

    @peer("GTSAM's GNC")
    def gtsam(self) -> Call:
        helpers = importlib.import_module("with_gtsam")
        factors = helpers.read(self.path)
        return lambda: helpers.run_gnc(*factors)


class Incremental(Graph):
    """An update after each pose: planar, {} poses"""

    sizes = 500, 5000

    @ours("Command")
    def command(self) -> Call:
        command = PIAZZI, "solve", self.path, "--incremental", "-q", "--report", "/dev/stdout"
        return lambda: json.loads(output(*command))["final_cost"]

    @ours("C++")
    def cpp(self) -> Call:
        return lambda: output(BUILD / "bin" / "benchmark_incremental", "graph", self.path)

    @ours("Python")
    def python(self) -> Call:
        replay, graph = importlib.import_module("against_isam2"), piazzi.read_g2o(self.path)
        return lambda: replay.replay_from_python(graph, self.size)

    @peer("iSAM2")
    def isam2(self) -> Call:
        replay, graph = importlib.import_module("against_isam2"), piazzi.read_g2o(self.path)
        return lambda: replay.replay_with_isam2(graph, self.size)
