"""`adjust_colmap` tells what the command does."""

from pathlib import Path

import numpy as np
import pytest
from colmap_scenes import survey
from support import solve

import piazzi


def test_warnings_and_findings_are_the_commands():
    scene = survey(np.random.default_rng(1), tilt=0)
    scene.centres[0, 2] = 6  # Among its points.
    scene.write()
    degrees = scene.centres[:, [1, 0, 2]] / [111132, 78847, 1] + [45, 7, 0]
    degrees[5, 0] += 0.01
    priors = dict(zip(scene.names(), degrees, strict=True))
    Path("gps.csv").write_text("".join(f"{k},{a},{b},{c}\n" for k, (a, b, c) in priors.items()))
    report = solve("in", "--position-priors", "gps.csv", "--max-iterations", 0)
    assert any("behind" in line for line in report["warnings"])
    for given in priors, Path("gps.csv"):
        result = piazzi.adjust_colmap("in", position_priors=given, max_iterations=0)
        assert set(result.summary.warnings) <= set(report["warnings"])
        assert any("behind" in line for line in result.summary.warnings)
        assert result.rejected_priors == ["5.jpg"]
        assert result.origin == tuple(degrees[0])
    plain = piazzi.adjust_colmap("in", position_priors=priors, prior_loss="huber", max_iterations=0)
    assert plain.rejected_priors == []


def test_a_file_that_cannot_be_used_is_a_value_error():
    scene = survey(np.random.default_rng(1), 1, 3)
    scene.write()
    Path("gps.csv").write_text("0.jpg,1,,3\n")
    with pytest.raises(ValueError, match="no value for y"):
        piazzi.adjust_colmap("in", position_priors="gps.csv")
    scene.camera = "MAGIC 1000 1000 900"
    scene.write()
    with pytest.raises(ValueError, match="unknown camera model"):
        piazzi.adjust_colmap("in")
