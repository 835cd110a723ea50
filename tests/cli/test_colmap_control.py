"""Ground control points, and priors whose errors differ between directions."""

from pathlib import Path

import numpy as np
import pytest
from colmap_scenes import survey
from support import piazzi, solve

SITE = np.array([431250.0, 5412870, 300])


def prepare(wrong=0.0, header="WGS84 UTM 32N", place=lambda point: point + SITE):
    """A survey in a frame of its own, with six of its points as marked targets."""
    random = np.random.default_rng(3)
    scene = survey(random)
    scene.shaken(random, 0.05).in_another_frame().write()
    good = np.flatnonzero(np.bincount(scene.seen[:, 1]) >= 4)
    corners = [[0, 0], [84, 0], [0, 36], [84, 36], [40, 5], [45, 30]]
    targets = [good[np.hypot(*(scene.points[good, :2] - at).T).argmin()] for at in corners]
    lines = [header]
    for k, target in enumerate(targets):
        position = place(scene.points[target] + [0, 0, wrong * (k == 4)])
        for row in np.flatnonzero(scene.seen[:, 1] == target):
            numbers = " ".join(map(str, [*position, *scene.pixels[row]]))
            lines.append(f"{numbers} {scene.seen[row, 0]}.jpg target{k}")
    Path("gcp_list.txt").write_text("\n".join(lines) + "\n")
    return scene


def adjust(scene, *flags):
    report = solve("in", "--output", "out", *flags)
    return scene.read().centres, report


@pytest.mark.parametrize("wrong", [0, 15])
def test_control_points_place_the_model_and_a_wrong_one_is_rejected(wrong):
    scene = prepare(wrong)
    centres, report = adjust(scene, "--control-points", "gcp_list.txt", "--fix-intrinsics")
    assert np.abs(centres - SITE - scene.centres).max() < 0.4
    found = report["scene"]["control_points"]
    assert [entry["rejected"] for entry in found] == [k == 4 and wrong > 0 for k in range(6)]
    assert found[4]["offset"] == pytest.approx([0, 0, -wrong], abs=0.2)
    # The marks are no part of the model that is written.
    assert piazzi("info", "out").stdout.split("\n")[1] == piazzi("info", "in").stdout.split("\n")[1]


def test_control_points_overrule_a_biased_receiver():
    scene = prepare()
    fixes = scene.centres + SITE + [3, -2, 4]
    Path("gps.txt").write_text(
        "".join(f"{i}.jpg {x} {y} {z} 5\n" for i, (x, y, z) in enumerate(fixes))
    )
    flags = ["--control-points", "gcp_list.txt", "--position-priors", "gps.txt", "--fix-intrinsics"]
    centres, report = adjust(scene, *flags, "--loss", "cauchy:1", "--max-error", 3)
    assert np.abs(centres - SITE - scene.centres).max() < 0.4
    assert not any(entry["rejected"] for entry in report["scene"]["control_points"])


def test_control_points_in_degrees():
    scene = prepare(header="EPSG:4326", place=lambda p: p / [78847, 111132, 1] + [7, 45, 0])
    centres, report = adjust(scene, "--control-points", "gcp_list.txt", "--fix-intrinsics")
    origin = report["scene"]["origin"]
    shift = [
        (origin["longitude"] - 7) * 78847,
        (origin["latitude"] - 45) * 111132,
        origin["altitude"],
    ]
    assert np.abs(centres + shift - scene.centres).max() < 0.4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("EPSG:25832\n", "no control point"),
        ("1 2 3 4 5\n", "gcp_list.txt:1: the line ends before the image's name"),
        ("1 2 3 4 5 0.jpg a\n", "not marked in two separate images"),
        ("1 2 3 4 5 0.jpg a\n1 2 4 4 5 1.jpg a\n", "had another position"),
    ],
)
def test_a_bad_list_is_refused(text, message):
    prepare()
    Path("gcp_list.txt").write_text(text)
    assert message in piazzi("solve", "in", "--control-points", "gcp_list.txt", status=2).stderr


def test_each_axis_of_a_prior_has_its_own_weight():
    scene = prepare()
    random = np.random.default_rng(4)
    sigmas = np.where(random.random((len(scene.centres), 3)) < 0.5, 0.02, 8.0)
    fixes = scene.centres + sigmas * random.normal(size=sigmas.shape)
    rows = [",".join(map(str, [f"{i}.jpg", *row])) for i, row in enumerate(np.c_[fixes, sigmas])]
    Path("gps.csv").write_text("\n".join(["name,x,y,z,sigma x,sigma y,sigma z", *rows]))
    flags = ["--position-priors", "gps.csv", "--prior-loss", "squared", "--fix-intrinsics"]
    centres, report = adjust(scene, *flags)
    assert np.abs(centres - scene.centres).max() < 0.25
    pixels = report["scene"]["final_rms_error"] ** 2 * report["scene"]["observations"]
    whole = (pixels + np.sum(((centres - fixes) / sigmas) ** 2)) / 2
    assert report["final_cost"] == pytest.approx(whole, rel=1e-6)
