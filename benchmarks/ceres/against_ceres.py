"""Builds the examples of Ceres's manual twice, and prints the tables of docs/benchmarks/ceres.md.

    scripts/build --benchmarks && scripts/python benchmarks/ceres/against_ceres.py

It needs the Debian packages libceres-dev and ceres-solver-doc, and fails if any example stops at a
higher cost with Piazzi.
"""

import argparse
import math
import statistics
import sys
from collections.abc import Iterable
from pathlib import Path

from example_cases import CASES, PIAZZI, Case
from example_programs import Run, build, install

FOLDER = PIAZZI.parents[1] / "ceres-examples"
BEST_COSTS = {"Dubrovnik-16": 1.803390e4, "Ladybug-49": 1.334424e4, "Final-93": 1.455451e5}
# The flags of bundle_adjuster that Ceres is tried with. Piazzi gets none of them.
CANDIDATES = [
    "--linear_solver=sparse_schur",
    "--linear_solver=dense_schur --dense_linear_algebra_library=lapack",
    "--linear_solver=dense_schur --dense_linear_algebra_library=lapack --inner_iterations",
    "--linear_solver=iterative_schur --preconditioner=schur_jacobi --eta=0.1",
    "--linear_solver=iterative_schur --preconditioner=schur_jacobi --eta=0.1"
    " --explicit_schur_complement",
]


def milliseconds(ours: Iterable[float | None], theirs: Iterable[float | None]) -> str:
    """Three cells: the two medians and their ratio."""
    own, peer = ([seconds for seconds in runs if seconds] for runs in (ours, theirs))
    if not own or not peer:
        return " | | "
    first, second = (1e3 * statistics.median(runs) for runs in (own, peer))
    return f"{first:.4g} | {second:.4g} | {second / first:.1f}"


class Comparison:
    def __init__(self, ours: Path, theirs: Path, repeats: int) -> None:
        self.ours, self.theirs, self.repeats = ours, theirs, repeats
        self.inputs = FOLDER / "inputs"
        self.inputs.mkdir(exist_ok=True)
        self.failures: list[str] = []

    def alternate(self, own: Case, peer: Case) -> tuple[list[Run], list[Run]]:
        """Quick programs run more often, since their times scatter more."""
        ours: list[Run] = []
        theirs: list[Run] = []
        while (
            len(ours) < self.repeats
            or sum(run.process_seconds for run in theirs) < 0.1 * self.repeats
        ):
            ours.append(own.run(self.ours, self.inputs))
            theirs.append(peer.run(self.theirs, self.inputs))
        return ours, theirs

    def same_command(self, case: Case) -> str:
        ours, theirs = self.alternate(case, case)
        own_costs, peer_costs = ours[0].final_costs(), theirs[0].final_costs()
        worse = case.worse_solves(ours[0], theirs[0])
        self.failures += [
            f"{case.command}, solve {k}: {own_costs[k]:e} > {peer_costs[k]:e}" for k in worse
        ]
        costs = f"{own_costs[0]:.6e} | {peer_costs[0]:.6e}"
        if len(own_costs) > 2:
            costs = f"{len(own_costs) - len(worse)} of {len(own_costs)} as low | "
        solve = milliseconds(map(Run.solve_seconds, ours), map(Run.solve_seconds, theirs))
        process = milliseconds(*([run.process_seconds for run in runs] for runs in (ours, theirs)))
        return f"| `{case.command.replace('@', '')}` | {costs} | {solve} | {process} |"

    def to_best_cost(self, scene: str) -> str:
        def seconds(run: Run) -> float:
            target = 1.001 * BEST_COSTS[scene]
            return min((end for cost, end in run.progress() if cost <= target), default=math.inf)

        command = f"bundle_adjuster --input=@{scene} --num_threads=2 --num_iterations=12"
        best, least = CANDIDATES[0], 1e3
        for flags in CANDIDATES:
            trial = Case(f"{command} {flags} --max_solver_time={least}")
            least, best = min((least, best), (seconds(trial.run(self.theirs, self.inputs)), flags))
        ours, theirs = self.alternate(
            Case(command), Case(f"{command} {best} --max_solver_time={1.5 * least}")
        )
        return f"| {scene} | {milliseconds(map(seconds, ours), map(seconds, theirs))} | `{best}` |"


def main() -> None:
    parser = argparse.ArgumentParser(description="Ceres's examples, with Piazzi and with Ceres")
    parser.add_argument("only", nargs="*", help="parts of the commands to run, or scenes to time")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--no-build", action="store_true", help="run what the last call built")
    arguments = parser.parse_args()
    ours, theirs = FOLDER / "piazzi" / "bin", FOLDER / "ceres" / "bin"
    if not arguments.no_build:
        build(ours.parent, install(PIAZZI.parents[1], FOLDER / "prefix"))
        build(theirs.parent, None)
    comparison = Comparison(ours, theirs, arguments.repeats)
    if untried := {program.name for program in theirs.iterdir()} - {case.program for case in CASES}:
        sys.exit(f"no case runs {sorted(untried)}")

    print(
        "| Command | Final cost | Ceres | Solve, ms | Ceres | Ratio | Process, ms | Ceres | Ratio |"
    )
    print("|---" * 9 + "|")
    for case in CASES:
        if any(part in case.command for part in arguments.only or [""] if part not in BEST_COSTS):
            print(comparison.same_command(case), flush=True)
    print("\n| Scene | To 0.1%, ms | Ceres | Ratio | Ceres's best flags |\n" + "|---" * 5 + "|")
    for scene in BEST_COSTS:
        if scene in (arguments.only or BEST_COSTS):
            print(comparison.to_best_cost(scene), flush=True)
    if comparison.failures:
        sys.exit("\n".join(["Higher costs than Ceres's:", *comparison.failures]))


if __name__ == "__main__":
    main()
