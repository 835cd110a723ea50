"""What release 0.1.0 wrote still opens. tests/released/ has files that its command made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, piazzi, solve

RESUMED = "--checkpoint", "scan.checkpoint", "--resume"


@pytest.fixture(autouse=True)
def _released(tmp_path):
    shutil.copytree(ROOT / "tests/released/0.1.0", tmp_path, dirs_exist_ok=True)


def reconstruct(*flags):
    piazzi("reconstruct", "scan.toml", "-o", "volume.npy", "--report", "volume.json", *flags)
    return np.load("volume.npy"), json.loads(Path("volume.json").read_text())


def test_a_report_has_all_the_fields_that_it_had():
    old, new = json.loads(Path("report.json").read_text()), solve("scene.txt.gz")
    assert new["format_version"] == old["format_version"]
    assert new["initial_cost"] == pytest.approx(old["initial_cost"], rel=1e-12)
    assert old.keys() <= new.keys()
    assert old["scene"].keys() <= new["scene"].keys()
    assert old["iterations"][0].keys() <= new["iterations"][0].keys()


def test_a_bundle_adjustment_resumes():
    resumed = solve("scene.txt.gz", "--checkpoint", "scene.checkpoint", "--resume")
    whole = solve("scene.txt.gz")
    assert resumed["first_iteration"] > 0
    assert resumed["initial_cost"] < whole["initial_cost"] / 100
    assert resumed["final_cost"] < 1.05 * whole["final_cost"]


@pytest.mark.parametrize(
    ("name", "job", "saved_cost"),  # As the release reported it.
    [
        ("plain", "model", 27.604458),
        ("centre", "model --refine-principal-point", 27.197747),
        ("priors", "model --position-priors priors.txt", 27.784340),
        ("rigs", "rigs --refine-rigs", 77.401350),
    ],
)
def test_a_colmap_adjustment_resumes(name, job, saved_cost, monkeypatch):
    monkeypatch.chdir("colmap")
    resumed = solve(*job.split(), "--checkpoint", f"{name}.checkpoint", "--resume")
    assert resumed["first_iteration"] == 2
    assert resumed["initial_cost"] == pytest.approx(saved_cost, rel=2e-5)
    assert resumed["final_cost"] == pytest.approx(solve(*job.split())["final_cost"], rel=1e-6)


def test_a_reconstruction_resumes():
    resumed, report = reconstruct(*RESUMED)
    assert report["first_iteration"] > 0
    assert np.linalg.norm(resumed - reconstruct()[0]) < 0.02 * np.linalg.norm(resumed)


def test_a_reconstruction_whose_corrections_have_changed_starts_from_the_saved_volume():
    np.save("scan_projections.npy", np.load("scan_projections.npy") * np.float32(1.01))
    resumed, report = reconstruct(*RESUMED)
    assert report["first_iteration"] == 0
    assert "only the start of a whole run" in " ".join(report["warnings"])
    assert np.linalg.norm(resumed - reconstruct()[0]) < 0.02 * np.linalg.norm(resumed)
    # What it has now saved is for these data alone.
    other = "reconstruct", "scan.toml", "-o", "volume.npy", "--regularization", 2, *RESUMED
    assert "another problem" in piazzi(*other, status=2).stderr
