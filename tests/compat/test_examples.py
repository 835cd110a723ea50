"""A few examples of Ceres's manual build unchanged against an installed Piazzi, and do as well.

benchmarks/ceres/against_ceres.py runs them all.
"""

import os
import re
import subprocess

import pytest
from example_cases import Case
from example_programs import SOURCES, build, install
from support import PROGRAM, ROOT

BUILD = PROGRAM.parents[1]
FOLDER = BUILD / "ceres-tests"
CASES = [
    Case("bundle_adjuster --input=@photos --num_threads=2"),
    Case("bundle_adjuster --input=@photos --use_quaternions --use_manifolds --robustify"),
    Case("pose_graph_2d --input=@ring"),
    Case("rosenbrock_analytic_diff"),
    Case("curve_fitting_c"),
]
PROGRAMS = sorted({case.program for case in CASES})
UNOPTIMISED = "None"  # Which compiles in half the time.

pytestmark = pytest.mark.skipif(
    not (SOURCES.exists() and PROGRAM.with_name("differential_ceres").exists()),
    reason="needs the packages ceres-solver-doc and libceres-dev",
)


@pytest.fixture(scope="module")
def prefix():
    return install(BUILD, FOLDER / "prefix")


@pytest.fixture(scope="module")
def ours(prefix):
    return build(FOLDER / "piazzi", prefix, PROGRAMS, UNOPTIMISED)


@pytest.fixture(scope="module")
def theirs():
    return build(FOLDER / "ceres", None, PROGRAMS, UNOPTIMISED)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.command)
def test_reaches_the_cost_that_ceres_reaches(case, ours, theirs, tmp_path):
    own, peer = case.run(ours, tmp_path), case.run(theirs, tmp_path)
    assert "Piazzi" in own.text
    assert "Piazzi" not in peer.text
    assert own.initial_costs() == pytest.approx(peer.initial_costs(), rel=1e-6)
    assert case.worse_solves(own, peer) == [], own.text + peer.text


def test_nothing_of_a_real_ceres_gets_in(ours):
    headers = subprocess.check_output(["ninja", "-C", ours.parent, "-t", "deps"], text=True)
    assert "piazzi/ceres/include/ceres/problem.h" in headers
    assert "/usr/include/ceres" not in headers
    assert "libceres" not in subprocess.check_output(["ldd", ours / PROGRAMS[0]], text=True)


def test_piazzis_own_prefix_does_not_shadow_ceres(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(Probe CXX)\nfind_package(Ceres REQUIRED)\n"
    )
    command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}"]
    assert "Piazzi" not in subprocess.check_output(command, text=True)
    assert not (prefix / "include" / "ceres").exists()


def guide(language):
    return re.findall(
        rf"```(?:{language})\n(.*?)```", (ROOT / "docs/ceres.md").read_text(), re.DOTALL
    )


def test_the_guides_commands_run(prefix, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (commands,) = guide("sh")
    environment = {**os.environ, "PREFIX": str(prefix)}
    output = subprocess.check_output(
        ["bash", "-ec", commands], cwd=tmp_path, env=environment, text=True
    )
    assert "Found Piazzi as Ceres 2.3.0" in output
    assert "Piazzi ran" in output


def test_the_guides_code_is_from_the_examples():
    files = [*ROOT.glob("examples/from_ceres/*"), *ROOT.glob("examples/own_project/*")]
    examples = " ".join(" ".join(path.read_text() for path in files).split())
    assert guide("cpp|cmake")
    for block in guide("cpp|cmake"):
        assert " ".join(block.split()) in examples
