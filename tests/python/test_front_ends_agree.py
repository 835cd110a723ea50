"""The command and the package take the same names, and have the same defaults."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, data_path
from support import piazzi as command

import piazzi
from piazzi import imaging, tomography


def adjust(**options):
    return piazzi.bundle_adjust(*piazzi.generate_scene(points=200), **options)


def relax(**options):
    Path("a.g2o").write_text("EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1\n")
    return piazzi.solve_pose_graph(piazzi.read_g2o("a.g2o"), **options)


def deconvolve(**options):
    return imaging.deconvolve(np.ones((8, 8)), 1.0, **options)


def reconstruct(**options):
    command("generate", "scan", "--geometry", "fan", "--size", 32, "--photons", 1e4, "-o", "a.toml")
    return tomography.reconstruct(tomography.read_scan("a.toml"), **options)


SOLVER = ["device", "evaluate", "linear_solver", "precision", "ordering", "polish", "strategy"]
CHOICES = [("solve", adjust, name) for name in [*SOLVER, "loss"]] + [("solve", relax, "start")]
CHOICES += [("deconvolve", deconvolve, name) for name in ("method", "edge", "gaussian", "penalty")]
CHOICES += [("reconstruct", reconstruct, name) for name in ("method", "penalty", "filter", "loss")]


@pytest.mark.parametrize(("verb", "function", "option"), CHOICES)
def test_both_take_the_same_names_and_the_annotations_list_them(verb, function, option):
    flag = "--" + option.replace("_", "-")
    refusal = command(verb, "input", "-o", "output", flag, "?", status=2).stderr
    names = re.search(r"one of (.*), but", refusal)[1].split(", ")
    with pytest.raises(ValueError, match="must be one of") as error:
        function(**{option: "?"})
    assert re.findall(r"'(\w+)'", str(error.value)) == names
    source = "".join(path.read_text() for path in (ROOT / "python/piazzi").glob("*.py"))
    literals = re.findall(r"Literal\[(.*?)\]", source, re.DOTALL)
    assert set(names) in [set(re.findall(r'"(\w+)"', literal)) for literal in literals]


def costs(*arguments):
    command(*arguments, "--report", "report.json")
    return [step["cost"] for step in json.loads(Path("report.json").read_text())["iterations"]]


def test_a_scene_is_generated_and_solved_alike():
    command("generate", "photos", "--points", 500, "-o", "scene.txt")
    scene = piazzi.generate_scene(points=500)
    assert all(map(np.array_equal, scene, piazzi.read_bal("scene.txt")))
    steps = piazzi.bundle_adjust(*scene).summary.iterations
    assert [step.cost for step in steps] == costs("solve", "scene.txt")


def test_a_pose_graph_is_solved_alike():
    path = data_path("pose_graphs/intel.g2o.xz")
    steps = piazzi.solve_pose_graph(piazzi.read_g2o(path)).summary.iterations
    assert [step.cost for step in steps] == pytest.approx(costs("solve", path), rel=1e-9)


@pytest.mark.parametrize("method", [None, "richardson_lucy"])
def test_an_image_is_deconvolved_alike(method):
    image = imaging.blur(np.random.default_rng(0).random((40, 50)), 1.5)
    np.save("in.npy", image)
    options, flags = ({"method": method}, ["--method", method]) if method else ({}, [])
    command("deconvolve", "in.npy", "--sigma", 1.5, "-o", "out.npy", *flags)
    assert np.array_equal(imaging.deconvolve(image, 1.5, **options).image, np.load("out.npy"))


@pytest.mark.parametrize("method", [None, "fdk", "sart"])
def test_a_scan_is_reconstructed_alike(method):
    options, flags = ({"method": method}, ["--method", method]) if method else ({}, [])
    volume = reconstruct(**options).volume
    command("reconstruct", "a.toml", "-o", "out.npy", *flags)
    assert np.array_equal(volume.squeeze(), np.load("out.npy").squeeze())
