"""One program, built against Ceres and against the Ceres API, must print the same numbers."""

import os
import subprocess

import numpy as np
import pytest
from support import PROGRAM

SEEDS = int(os.environ.get("PIAZZI_DIFFERENTIAL_SEEDS", "60"))

# As a share of a line's largest number.
TOLERANCES = {
    "defaults": 0,
    "jets": 1e-14,
    "rotations": 1e-12,
    "losses": 1e-13,
    "manifolds": 1e-12,
    "parameterizations": 1e-13,
    "interpolation": 1e-13,
    "costs": 1e-14,
    "differences": 1e-8,
    "gradient_problems": 1e-8,
    "tiny_solver": 1e-7,
    "evaluate": 1e-12,
    "covariance": 1e-9,
    "solve": 1e-9,
    "solution": 1e-4,
}


def read(name):
    program = PROGRAM.with_name(name)
    if not program.exists():
        pytest.skip(f"{name} was not built: the comparison needs Ceres 2.1")
    lines = subprocess.check_output([program, str(SEEDS)], text=True).splitlines()
    return {label: np.array(numbers, float) for label, *numbers in map(str.split, lines)}


@pytest.fixture(scope="module")
def results():
    """For each topic, the label of each line with our numbers and Ceres's."""
    theirs, ours = read("differential_ceres"), read("differential_piazzi")
    assert list(ours) == list(theirs)
    topics = {}
    for label in ours:
        topics.setdefault(label.split("/")[0], []).append((label, ours[label], theirs[label]))
    assert set(topics) == {*TOLERANCES, "bounded"}
    return topics


@pytest.mark.parametrize("topic", TOLERANCES)
def test_agrees_with_ceres(results, topic):
    def agree(ours, theirs):
        limit = TOLERANCES[topic] * np.abs(theirs).max(initial=0)
        return ours.shape == theirs.shape and np.all(np.abs(ours - theirs) <= limit)

    assert [label for label, ours, theirs in results[topic] if not agree(ours, theirs)] == []


def test_with_bounds_the_cost_is_no_higher(results):
    for label, (reported, evaluated), theirs in results["bounded"]:
        assert reported == pytest.approx(evaluated, rel=1e-12), label
        assert reported <= theirs[0] * (1 + 1e-9), label
