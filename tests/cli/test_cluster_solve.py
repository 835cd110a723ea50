"""`mpirun piazzi solve`, and its checkpoints."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from bal import Scene
from launch import ENVIRONMENT, launcher, mpirun, report_of
from support import PROGRAM, ROOT, data_path, piazzi

EXACT = ["--precision", "double", "--device", "cpu"]


@pytest.fixture
def scene():
    piazzi("generate", "photos", "--cameras", 30, "--points", 2000, "--output", "scene.txt")
    return Scene.read("scene.txt")


@pytest.mark.parametrize("name", ["problem-16-22106-pre.txt.bz2", "problem-49-7776-pre.txt.bz2"])
def test_any_number_of_ranks_gives_the_cost_of_one_process(name):
    arguments = ["solve", data_path(f"bal/{name}"), *EXACT, "--max-iterations", 10]
    alone = report_of(0, *arguments)
    for ranks in (1, 2, 3, 4):
        shared = report_of(ranks, *arguments)
        assert shared["final_cost"] == pytest.approx(alone["final_cost"], rel=1e-9)
        assert shared["scene"] == pytest.approx(alone["scene"], rel=1e-6)
        assert shared["plan"] == alone["plan"]


def test_the_output_keeps_the_order_of_a_shuffled_and_distant_scene(scene):
    order = np.random.default_rng(1).permutation(len(scene.pixels))
    scene.indices, scene.pixels = scene.indices[order], scene.pixels[order]
    scene.shift(np.array([4e6, 1e6, 5e6]))
    scene.write("scene.txt")
    shared = report_of(3, "solve", "scene.txt", *EXACT, "--output", "out.txt")
    solved = Scene.read("out.txt")
    assert np.array_equal(solved.indices, scene.indices)
    assert np.array_equal(solved.pixels, scene.pixels)
    assert solved.cost() == pytest.approx(shared["final_cost"], rel=1e-6)
    alone = report_of(0, "solve", "scene.txt", *EXACT)
    assert shared["final_cost"] == pytest.approx(alone["final_cost"], rel=1e-9)


def test_ranks_may_own_nothing(scene):
    kept = scene.indices[:, 1] < 2
    Scene(scene.indices[kept], scene.pixels[kept], scene.cameras, scene.points[:2]).write("two.txt")
    arguments = ["solve", "two.txt", *EXACT, "--max-iterations", 1, "--initial-radius", 1]
    shared = report_of(4, *arguments, "--output", "out.txt")
    assert shared["final_cost"] == pytest.approx(report_of(0, *arguments)["final_cost"], rel=1e-9)
    assert Scene.read("out.txt").cost() == pytest.approx(shared["final_cost"], rel=1e-9)


def test_the_load_is_divided_and_not_the_points(scene):
    # The first tenth of the points gets most of the observations.
    popular = scene.indices[:, 1] < 200
    for _ in range(40):
        scene.observe(scene.indices[: len(popular)][popular], scene.pixels[: len(popular)][popular])
    scene.write("scene.txt")
    arguments = ["solve", "scene.txt", *EXACT, "--linear-solver", "iterative_schur"]
    peaks = [report_of(n, *arguments, "--max-iterations", 1)["peak_host_bytes"] for n in (0, 4)]
    assert peaks[1] < 0.35 * peaks[0]


def test_a_colmap_model_is_shared():
    arguments = ["solve", data_path("colmap/crane_mast"), *EXACT, "--max-error", 3]
    alone, shared = (report_of(n, *arguments, "--output", f"out{n}") for n in (0, 3))
    assert shared["final_cost"] == pytest.approx(alone["final_cost"], rel=1e-9)
    assert piazzi("info", "out3").stdout.replace("out3", "out0") == piazzi("info", "out0").stdout


def test_a_pose_graph_is_left_to_the_first_rank():
    result = mpirun(2, PROGRAM, "solve", data_path("pose_graphs/intel.g2o.xz"), "-o", "out.g2o")
    assert result.stderr.count("the first rank solves it alone") == 1
    assert Path("out.g2o").exists()


def test_a_bad_line_ends_all_ranks_with_one_message(scene):
    lines = Path("scene.txt").read_text().splitlines()
    lines[len(scene.pixels)] = "3 4 five 6"
    Path("scene.txt").write_text("\n".join(lines))
    result = mpirun(3, PROGRAM, "solve", "scene.txt", "--output", "out.txt", status=2)
    assert result.stderr.count("piazzi: ") == 1
    assert f"piazzi: rank 2: scene.txt:{len(scene.pixels) + 1}: " in result.stderr
    assert os.listdir() == ["scene.txt"]


@pytest.mark.usefixtures("scene")
def test_a_rank_without_memory_ends_all_ranks():
    command = [PROGRAM, "solve", "scene.txt", "--device", "cpu"]
    result = mpirun(2, *command, ":", "-n", 1, *command, "--memory-limit", "1K", status=1)
    assert "piazzi: rank 2: the leanest plan needs" in result.stderr


@pytest.mark.usefixtures("scene")
def test_ranks_with_work_of_their_own_must_say_so():
    def run(*flags, status):
        command = [PROGRAM, "solve", "scene.txt", "--max-iterations", 1, *flags, "--output"]
        return mpirun(1, *command, "a.txt", ":", "-n", 1, *command, "b.txt", status=status)

    assert "--alone" in run(status=2).stderr
    run("--alone", status=0)
    assert Path("a.txt").read_text() == Path("b.txt").read_text()


@pytest.mark.usefixtures("scene")
def test_the_example_matches_the_command():
    printed = mpirun(2, PROGRAM.with_name("example_cluster"), "scene.txt").stdout.split()
    assert printed[0] == "2"
    expected = report_of(0, "solve", "scene.txt")["final_cost"]
    assert float(printed[-1]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.usefixtures("scene")
def test_the_slurm_example_runs_with_mpirun_for_srun():
    Path("srun").write_text(f'#!/bin/sh\nshift 2\nexec {" ".join(launcher(2))} "$@"\n')
    Path("srun").chmod(0o755)
    path = f"{Path.cwd()}:{PROGRAM.parent}:{os.environ['PATH']}"
    subprocess.run(
        ["bash", ROOT / "examples/cluster/solve.slurm", "scene.txt", "out.txt"],
        env=ENVIRONMENT | {"PATH": path, "SLURM_CPUS_PER_TASK": "1"},
        check=True,
    )
    assert Scene.read("out.txt").cost() < 0.01 * Scene.read("scene.txt").cost()
    assert Path("out.txt.checkpoint").exists()


def test_the_manual_runs_and_quotes_the_example():
    manual = (ROOT / "docs/clusters.md").read_text()
    for line in "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)).splitlines():
        words = shlex.split(line)
        if words[0] == "mpirun":
            mpirun(int(words[2]), PROGRAM, *words[4:])
        else:
            piazzi(*words[1:])
    example = " ".join((ROOT / "examples/cluster/own_share.cc").read_text().split())
    blocks = re.findall(r"```cpp\n(.*?)```", manual, re.DOTALL)
    assert [" ".join(block.split()) in example for block in blocks] == [True, True]


# Checkpoints.

SOLVE = ["solve", "scene.txt", *EXACT, "--linear-solver", "iterative_schur"]
SAVED = [*SOLVE, "--checkpoint", "saved"]


@pytest.mark.usefixtures("scene")
def test_a_resumed_solve_repeats_the_bits_of_an_unbroken_one():
    whole = report_of(0, *SOLVE, "--output", "whole.txt")
    assert report_of(0, *SAVED, "--resume", "--max-iterations", 3)["first_iteration"] == 0
    resumed = report_of(0, *SAVED, "--resume", "--output", "resumed.txt")
    assert resumed["first_iteration"] == 3
    assert len(resumed["iterations"]) + 3 == len(whole["iterations"])
    assert Path("resumed.txt").read_text() == Path("whole.txt").read_text()


def test_after_a_rank_is_killed_other_ranks_reach_the_same_cost():
    piazzi("generate", "photos", "--cameras", 60, "--points", 15000, "--output", "scene.txt")
    steps = ["--max-iterations", 12, "--function-tolerance", 0, "--max-linear-iterations", 10]
    command = [str(part) for part in (PROGRAM, *SAVED, *steps, "--checkpoint-interval", 0)]
    # Nobody reads the output, so the run cannot end before the signal, however fast it is.
    os.mkfifo("unread")
    command += ["--output", "unread"]
    # The first rank prints its table into a pipe, and the second tells its process number.
    victim = ["sh", "-c", 'echo $$ > victim; exec "$@"', "sh", *command]
    with subprocess.Popen(
        [*launcher(1), *command, ":", "-n", "1", *victim],
        env=ENVIRONMENT,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as run:
        next(line for line in run.stdout if line.split()[:1] == ["2"])
        os.kill(int(Path("victim").read_text()), signal.SIGKILL)
        assert run.wait(timeout=60) != 0
    resumed = report_of(3, *SAVED, *steps, "--resume")
    assert 1 <= resumed["first_iteration"] <= 12
    expected = report_of(0, *SOLVE, *steps)["final_cost"]
    assert resumed["final_cost"] == pytest.approx(expected, rel=1e-9)


def test_a_checkpoint_of_anything_else_is_refused(scene):
    piazzi(*SAVED, "--max-iterations", 2)
    good = Path("saved").read_bytes()

    def refusal(contents, *flags):
        Path("saved").write_bytes(contents)
        message = piazzi(*SAVED, *flags, status=2).stderr
        assert Path("saved").read_bytes() == contents
        return message

    assert "another problem" in refusal(good, "--resume", "--loss", "huber")
    assert "cut short" in refusal(good[:-1], "--resume")
    assert "damaged" in refusal(good[:-1] + bytes([good[-1] ^ 1]), "--resume")
    assert "has version 3" in refusal(good[:8] + b"\3" + good[9:], "--resume")
    assert "no checkpoint" in refusal(b"a year of work")
    scene.pixels[-1, 0] += 1e-9
    scene.write("scene.txt")
    assert "another problem" in refusal(good, "--resume")
    assert "needs the name" in piazzi(*SOLVE, "--resume", status=2).stderr
    assert "would replace" in piazzi(*SAVED, "--output", "saved", status=2).stderr
