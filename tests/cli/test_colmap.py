"""`piazzi solve` on COLMAP models, checked with pycolmap."""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from support import data_path, piazzi, solve

pycolmap = pytest.importorskip("pycolmap")
pycolmap.logging.minloglevel = 2

LENSES = {
    "SIMPLE_PINHOLE": [900, 512, 384],
    "PINHOLE": [900, 920, 512, 384],
    "SIMPLE_RADIAL": [900, 512, 384, 0.05],
    "RADIAL": [900, 512, 384, 0.05, -0.02],
    "OPENCV": [900, 920, 512, 384, 0.05, -0.02, 0.003, -0.004],
    "FULL_OPENCV": [900, 920, 512, 384, 0.05, -0.02, 0.003, -0.004, 0.1, 0.02, 0.03, -0.2],
    "SIMPLE_FISHEYE": [900, 512, 384],
    "FISHEYE": [900, 920, 512, 384],
    "SIMPLE_RADIAL_FISHEYE": [900, 512, 384, 0.05],
    "RADIAL_FISHEYE": [900, 512, 384, 0.05, -0.02],
    "OPENCV_FISHEYE": [900, 920, 512, 384, 0.05, -0.02, 0.1, 0.3],
    "THIN_PRISM_FISHEYE": [900, 920, 512, 384, 0.05, -0.02, 0.003, -0.004, 0.1, 0.3, 0.01, -0.02],
    "FOV": [900, 920, 512, 384, 0.3],
    "RAD_TAN_THIN_PRISM_FISHEYE": [
        900,
        920,
        512,
        384,
        *np.arange(6, 0, -1) / 50,
        *np.arange(1, 7) / 400,
    ],
    "SIMPLE_DIVISION": [900, 512, 384, -0.1],
    "DIVISION": [900, 920, 512, 384, 0.1],
    "EUCM": [900, 920, 512, 384, 0.6, 1.1],
    "EQUIRECTANGULAR": [1024, 768],
}


def synthesize(lens: str = "SIMPLE_RADIAL", cameras_per_rig: int = 1) -> Any:
    """Two rigs, with noise in their keypoints, points and poses."""
    pycolmap.set_random_seed(1)
    options = pycolmap.SyntheticDatasetOptions(
        num_cameras_per_rig=cameras_per_rig, camera_model_id=lens, camera_params=LENSES[lens]
    )
    model = pycolmap.synthesize_dataset(options)
    noise = pycolmap.SyntheticNoiseOptions(
        point2D_stddev=0.5,
        point3D_stddev=0.02,
        rig_from_world_translation_stddev=0.02,
        rig_from_world_rotation_stddev=0.3,
    )
    pycolmap.synthesize_noise(noise, model)
    return model


def save(model: Any, binary: bool = True) -> None:
    Path("in").mkdir()
    (model.write_binary if binary else model.write_text)("in")


def adjust(model: Any, *flags: object, binary: bool = True) -> tuple[Any, dict[str, Any]]:
    save(model, binary)
    report = solve("in", "--output", "out", *flags)
    return pycolmap.Reconstruction("out"), report


def errors(model: Any) -> Any:
    """The length of every observation's error, by pycolmap's projection."""
    lengths = []
    for image in model.images.values():
        seen = [keypoint for keypoint in image.points2D if keypoint.has_point3D()]
        points = np.array([model.points3D[keypoint.point3D_id].xyz for keypoint in seen])
        pixels = image.camera.img_from_cam(image.cam_from_world() * points)
        lengths.append(np.linalg.norm(pixels - [keypoint.xy for keypoint in seen], axis=1))
    return np.concatenate(lengths)


def cost(model: Any) -> float:
    return float(np.sum(errors(model) ** 2) / 2)


def peer_cost(model: Any, **settings: bool) -> float:
    copy = pycolmap.Reconstruction(model)
    for key in [key for key, point in copy.points3D.items() if point.track.length() < 2]:
        copy.delete_point3D(key)  # pycolmap refuses these.
    settings = {"refine_sensor_from_rig": False, "print_summary": False, **settings}
    options = pycolmap.BundleAdjustmentOptions(**settings)
    pycolmap.bundle_adjustment(copy, options)
    return cost(copy)


def centres(model: Any) -> Any:
    return np.array([model.images[i].projection_center() for i in sorted(model.images)])


def mounts(model: Any) -> Any:
    rigs = [model.rigs[i] for i in sorted(model.rigs)]
    return np.array([pose.matrix() for rig in rigs for pose in rig.non_ref_sensors.values()])


@pytest.mark.parametrize("name", ["crane_mast", "vesta"])
def test_real_model_survives_and_matches_pycolmap(name: str) -> None:
    before = pycolmap.Reconstruction(data_path(f"colmap/{name}"))
    report = solve(data_path(f"colmap/{name}"), "--output", "out")
    after = pycolmap.Reconstruction("out")
    assert cost(after) == pytest.approx(report["final_cost"], rel=1e-6, abs=1e-9)
    assert cost(after) < 1.001 * peer_cost(before) + 1e-9
    for key, image in before.images.items():
        assert after.images[key].name == image.name
        assert list(after.images[key].points2D) == list(image.points2D)
    for key, point in before.points3D.items():
        assert np.array_equal(after.points3D[key].color, point.color)
    stored = after.compute_mean_reprojection_error()
    after.update_point_3d_errors()
    assert stored == pytest.approx(after.compute_mean_reprojection_error(), abs=1e-6)


@pytest.mark.parametrize("lens", LENSES)
def test_camera_model(lens: str) -> None:
    before = synthesize(lens)
    after, report = adjust(before)
    assert report["initial_cost"] == pytest.approx(cost(before), rel=1e-9)
    assert report["final_cost"] == pytest.approx(cost(after), rel=1e-9)
    assert cost(after) < 1.001 * peer_cost(before)
    assert 512 in after.cameras[1].params or list(after.cameras[1].params) == [1024, 768]


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("refine", [False, True])
def test_rigs(binary: bool, refine: bool) -> None:
    before = synthesize("OPENCV", cameras_per_rig=3)
    after, report = adjust(before, *["--refine-rigs"] * refine, binary=binary)
    assert report["final_cost"] == pytest.approx(cost(after), rel=1e-9)
    assert cost(after) < 1.001 * peer_cost(before, refine_sensor_from_rig=refine)
    assert np.allclose(mounts(after), mounts(before), rtol=0, atol=1e-14) != refine
    # A reader that knows nothing of rigs finds the same poses in the images.
    for file in [*Path("out").glob("rigs.*"), *Path("out").glob("frames.*")]:
        file.unlink()
    assert np.allclose(centres(pycolmap.Reconstruction("out")), centres(after), rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("flag", "settings", "changed"),
    [
        ("--fix-focal-length", {"refine_focal_length": False}, [0, 0, 0, 1]),
        ("--fix-distortion", {"refine_extra_params": False}, [1, 0, 0, 0]),
        ("--fix-intrinsics", {"refine_focal_length": False, "refine_extra_params": False}, [0] * 4),
        ("--refine-principal-point", {"refine_principal_point": True}, [1, 1, 1, 1]),
        ("--fix-poses", {"refine_rig_from_world": False}, [1, 0, 0, 1]),
        ("--fix-points", {"refine_points3D": False}, [1, 0, 0, 1]),
    ],
)
def test_what_is_fixed_stays(flag: str, settings: dict[str, bool], changed: list[int]) -> None:
    before = synthesize()
    after, _ = adjust(before, flag)
    assert (after.cameras[1].params != before.cameras[1].params).tolist() == changed
    assert np.array_equal(centres(after), centres(before)) == (flag == "--fix-poses")
    assert np.array_equal(after.points3D[1].xyz, before.points3D[1].xyz) == (flag == "--fix-points")
    assert cost(after) < 1.001 * peer_cost(before, **settings)


def test_gauge_is_fixed() -> None:
    before = synthesize()
    was, now = centres(before), centres(adjust(before)[0])
    assert np.array_equal(now[0], was[0])
    far = np.argmax(np.linalg.norm(was - was[0], axis=1))
    assert np.linalg.norm(now[far] - now[0]) == pytest.approx(np.linalg.norm(was[far] - was[0]))


def test_earth_centred_model_has_the_same_shape() -> None:
    model, offset = synthesize(), np.array([4.0e6, -3.0e6, 4.0e6])
    near, _ = adjust(model)
    model.transform(pycolmap.Sim3d(1, pycolmap.Rotation3d(), offset))
    model.write_binary("in")
    solve("in", "--output", "out")
    assert np.abs(centres(pycolmap.Reconstruction("out")) - offset - centres(near)).max() < 1e-6


@pytest.mark.parametrize(("cameras_per_rig", "scale"), [(1, 30), (2, 1)])
def test_position_priors_place_the_model(cameras_per_rig: int, scale: float) -> None:
    before = synthesize(cameras_per_rig=cameras_per_rig)
    truth, free = adjust(before)
    truth.transform(pycolmap.Sim3d(scale, pycolmap.Rotation3d([1, 2, 0.5]), [4.0e6, -3.0e6, 4.0e6]))
    lines = [
        " ".join([image.name, *map(str, image.projection_center())])
        for image in truth.images.values()
    ]
    Path("priors.txt").write_text("\n".join([*lines[1:], "unregistered.jpg 0 0 0 5"]))
    report = solve("in", "--output", "out", "--position-priors", "priors.txt", "--prior-sigma", 0.1)
    assert np.abs(centres(pycolmap.Reconstruction("out")) - centres(truth)).max() < 1e-3 * scale
    assert report["final_cost"] == pytest.approx(free["final_cost"], rel=1e-4)
    assert report["warnings"] == ["position priors of no image that has observations: 1"]
    Path("priors.txt").write_text("other.jpg 0 0 0")
    assert "other.jpg" in piazzi("solve", "in", "--position-priors", "priors.txt", status=2).stderr


def test_filter_removes_outliers_and_keeps_their_keypoints() -> None:
    before = synthesize()
    wrong = next(i for i, point in enumerate(before.images[1].points2D) if point.has_point3D())
    before.images[1].points2D[wrong].xy = before.images[1].points2D[wrong].xy + 40
    after, report = adjust(before, "--loss", "cauchy:2", "--max-error", 4)
    assert report["scene"]["removed_observations"] == 1
    assert not after.images[1].points2D[wrong].has_point3D()
    assert after.compute_num_observations() == before.compute_num_observations() - 1
    assert errors(after).max() < 4


def test_formats_convert_without_loss() -> None:
    save(synthesize(cameras_per_rig=2))
    frozen = ["--fix-poses", "--fix-points", "--fix-intrinsics"]
    solve("in", "--output", "text", "--output-format", "text", *frozen)
    solve("text", "--output", "out", "--output-format", "binary", *frozen)
    for name in ["cameras.bin", "images.bin", "rigs.bin", "frames.bin"]:
        assert (Path("out") / name).read_bytes() == (Path("in") / name).read_bytes()
    assert "text, with 4 sets of intrinsics, 2 rigs" in piazzi("info", "text").stdout


def test_refusals_name_their_cause() -> None:
    save(synthesize())
    refusal = piazzi("solve", "in", "--output", "out", "--constant-images", "1,x.png", status=2)
    assert '--constant-images: "x.png" is not in the model' in refusal.stderr
    assert "name the folder" in piazzi("solve", "in/images.bin", status=2).stderr
    assert "no cameras.bin or cameras.txt" in piazzi("solve", ".", status=2).stderr
    points = Path("in/points3D.bin")
    points.write_bytes(points.read_bytes()[:-5])
    assert "points3D.bin: record 100: " in piazzi("solve", "in", status=2).stderr
    assert not Path("out").exists()


def test_a_real_survey_is_placed_by_its_latitudes_and_longitudes() -> None:
    subprocess.run(["tar", "xf", data_path("colmap/seneca.tar.xz")], check=True)
    report = solve("seneca", "--output", "out", "--position-priors", "seneca/gps.txt")
    rows = [line.split() for line in Path("seneca/gps.txt").read_text().splitlines()]
    places = np.array([row[1:] for row in rows], float)
    assert list(report["scene"]["origin"].values()) == places[0].tolist()
    earth = pycolmap.GPSTransform(pycolmap.GPSTransformEllipsoid.WGS84)
    local = earth.ellipsoid_to_enu(places, *places[0])
    fixes = dict(zip([row[0] for row in rows], local, strict=True))
    images = pycolmap.Reconstruction("out").images.values()
    offsets = [image.projection_center() - fixes[image.name] for image in images]
    assert np.median(np.linalg.norm(offsets, axis=1)) < 3
    assert report["scene"]["final_rms_error"] < 1.001 * report["scene"]["initial_rms_error"]
    assert report["scene"]["rejected_priors"] == report["scene"]["open_intrinsics"] == []
