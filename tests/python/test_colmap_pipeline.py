"""`adjust_colmap` on models in memory, checked with pycolmap."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import ROOT, solve
from test_colmap import LENSES, cost, errors, mounts, peer_cost, save, synthesize

import piazzi

pycolmap = pytest.importorskip("pycolmap")


def sparse(cameras_per_rig=1):
    """Twelve frames, each point of which is seen in three images."""
    pycolmap.set_random_seed(2)
    options = pycolmap.SyntheticDatasetOptions(
        num_cameras_per_rig=cameras_per_rig, num_frames_per_rig=6, num_points3D=400, track_length=3
    )
    model = pycolmap.synthesize_dataset(options)
    noise = pycolmap.SyntheticNoiseOptions(
        point2D_stddev=0.5, point3D_stddev=0.005, rig_from_world_translation_stddev=0.005
    )
    pycolmap.synthesize_noise(noise, model)
    return model


def values(model):
    """Every pose, camera and point, by its kind and id."""
    return (
        {("image", k): i.cam_from_world().matrix() for k, i in model.images.items()}
        | {("camera", k): camera.params.copy() for k, camera in model.cameras.items()}
        | {("point", k): point.xyz.copy() for k, point in model.points3D.items()}
    )


def changed(before, after, kind):
    old, new = values(before), values(after)
    return {key[1] for key in old if key[0] == kind and not np.array_equal(old[key], new[key])}


def as_arrays(model):
    """Its observations are shuffled. The ids of the model run from 1."""
    images = [model.images[key] for key in sorted(model.images)]
    rows = np.array(
        [
            (image.image_id - 1, keypoint.point3D_id - 1, *keypoint.xy)
            for image in images
            for keypoint in image.get_observation_points2D()
        ]
    )
    rows = np.random.default_rng(1).permutation(rows)
    poses = [image.cam_from_world() for image in images]
    return piazzi.ColmapScene(
        model.cameras[1].model.name,
        [model.cameras[key].params.copy() for key in sorted(model.cameras)],
        np.array([[*pose.translation, *pose.rotation.quat] for pose in poses]),
        np.array([image.camera_id - 1 for image in images]),
        np.array([model.points3D[key].xyz for key in sorted(model.points3D)]),
        *rows[:, :2].astype(int).T,
        rows[:, 2:],
    )


@pytest.mark.parametrize("rigs", [False, True])
def test_a_reconstruction_is_adjusted_in_place_or_copied(rigs):
    before = synthesize("OPENCV", cameras_per_rig=3 if rigs else 1)
    model = pycolmap.Reconstruction(before)
    result = piazzi.adjust_colmap(model, refine_rigs=rigs)
    assert cost(model) == cost(before)
    assert cost(result.reconstruction) == pytest.approx(result.summary.final_cost, rel=1e-9)
    assert result.summary.final_cost < 1.001 * peer_cost(before, refine_sensor_from_rig=rigs)
    assert piazzi.adjust_colmap(model, refine_rigs=rigs, in_place=True).reconstruction is model
    assert cost(model) == cost(result.reconstruction)
    assert not rigs or not np.allclose(mounts(model), mounts(before))
    assert np.array_equal(result.intrinsics[2], model.cameras[2].params)
    assert np.sort(result.errors) == pytest.approx(np.sort(errors(model)), abs=1e-8)
    image, keypoint, point = result.observations[7]
    assert model.images[image].points2D[keypoint].point3D_id == point
    result.write("out")
    assert cost(pycolmap.Reconstruction("out")) == pytest.approx(cost(model))


@pytest.mark.parametrize("unit", [0.2, 1, 1.3, 40])
def test_rigs_in_another_unit_than_the_priors_are_scaled(unit):
    before = synthesize("OPENCV", cameras_per_rig=3)
    truth = piazzi.adjust_colmap(before).reconstruction
    centres = {image.name: unit * image.projection_center() for image in truth.images.values()}
    result = piazzi.adjust_colmap(before, position_priors=centres, prior_sigma=0.02 * unit)
    for image in result.reconstruction.images.values():
        assert image.projection_center() == pytest.approx(centres[image.name], abs=0.01 * unit)
    assert cost(result.reconstruction) == pytest.approx(cost(truth), rel=1e-3)
    assert any("scaled by" in line for line in result.summary.warnings) == (unit != 1)


def test_constants_keep_their_bits_and_the_rest_reaches_pycolmaps_cost():
    before, peer = sparse(), sparse()
    config = pycolmap.BundleAdjustmentConfig()
    for key in peer.images:
        config.add_image(key)
    for key in 2, 3, 4, 9:
        config.set_constant_rig_from_world_pose(peer.images[key].frame_id)
    config.set_constant_cam_intrinsics(2)
    config.add_constant_point(17)
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    pycolmap.create_default_bundle_adjuster(options, config, peer).solve()

    result = piazzi.adjust_colmap(
        before,
        constant_images=[2, 3, 4, before.images[9].name],
        constant_cameras=[2],
        constant_points=np.array([17]),
    )
    assert changed(before, result.reconstruction, "image") == set(before.images) - {2, 3, 4, 9}
    assert changed(before, result.reconstruction, "camera") == {1}
    assert 17 not in changed(before, result.reconstruction, "point")
    assert cost(result.reconstruction) == pytest.approx(cost(peer), rel=1e-5)

    save(before)
    Path("list.txt").write_text(f"2-4\n{before.images[9].name}\n")
    flags = ["--constant-images", "@list.txt", "--constant-cameras", 2, "--constant-points", "17,"]
    assert solve("in", *flags)["final_cost"] == pytest.approx(cost(peer), rel=1e-5)


@pytest.mark.parametrize("cameras_per_rig", [1, 2])
def test_a_local_adjustment_is_pycolmaps_and_the_commands(cameras_per_rig):
    before, peer = sparse(cameras_per_rig), sparse(cameras_per_rig)
    frames = {before.images[key].frame_id for key in (1, 3, 5)}
    local = {key for key, image in before.images.items() if image.frame_id in frames}
    points = {p.point3D_id for k in local for p in before.images[k].get_observation_points2D()}
    config = pycolmap.BundleAdjustmentConfig()
    for key in local:
        config.add_image(key)
        config.set_constant_cam_intrinsics(before.images[key].camera_id)
    for key in points:
        config.add_variable_point(key)
    options = pycolmap.BundleAdjustmentOptions(print_summary=False, refine_sensor_from_rig=False)
    pycolmap.create_default_bundle_adjuster(options, config, peer).solve()

    result = piazzi.adjust_colmap(before, local_images=[1, 3, 5])
    assert changed(before, result.reconstruction, "image") == local
    assert changed(before, result.reconstruction, "camera") == set()
    assert changed(before, result.reconstruction, "point") == points
    assert cost(result.reconstruction) == pytest.approx(cost(peer), rel=1e-5)
    save(before)
    report = solve("in", "--local-images", "1,3,5", "--output", "out")
    assert report["final_cost"] == pytest.approx(result.summary.final_cost, rel=1e-6)
    assert cost(pycolmap.Reconstruction("out")) == pytest.approx(cost(peer), rel=1e-5)


def test_what_is_removed_is_told_and_is_gone():
    model = sparse()
    views = [model.points3D[key].track.elements for key in (5, 6)]
    for view, shift in (views[0][0], [0, 90]), (views[1][0], [70, 0]), (views[1][1], [-50, 60]):
        model.images[view.image_id].points2D[view.point2D_idx].xy += shift
    count = model.compute_num_observations()
    result = piazzi.adjust_colmap(model, loss="cauchy", max_error=5, in_place=True)
    assert 6 in result.removed_points
    assert not any(map(model.exists_point3D, result.removed_points))
    assert 5 in result.removed_observations[:, 2]
    assert model.compute_num_observations() == count - len(result.removed_observations)
    gone = np.isnan(result.errors)
    assert np.array_equal(result.observations[gone], result.removed_observations)
    assert np.sort(result.errors[~gone]) == pytest.approx(np.sort(errors(model)), abs=1e-8)


def test_plain_arrays():
    model = synthesize("RADIAL")
    scene = as_arrays(model)
    start = scene.points.copy()
    result = piazzi.adjust_colmap(scene, constant_images=[0])
    assert np.array_equal(scene.points, start)
    assert result.summary.final_cost == pytest.approx(peer_cost(model), rel=1e-5)
    assert np.array_equal(result.poses[0], scene.poses[0])
    assert np.array_equal(result.observations[:, 2], scene.point_indices)
    image, point = scene.image_indices[3], scene.point_indices[3]
    camera = pycolmap.Camera(model="RADIAL", params=result.intrinsics[scene.image_cameras[image]])
    local = Rotation.from_quat(result.poses[image, 3:]).apply(result.points[point])
    pixel = camera.img_from_cam(local + result.poses[image, :3])
    assert result.errors[3] == pytest.approx(np.linalg.norm(pixel - scene.pixels[3]))
    piazzi.adjust_colmap(scene, constant_images=[0], in_place=True)
    assert np.array_equal(scene.points, result.reconstruction.points)
    assert np.array_equal(scene.intrinsics[1], result.intrinsics[1])


def test_bad_arguments_name_their_cause_and_change_nothing():
    model, scene = sparse(), as_arrays(synthesize())
    before = cost(model)
    for arguments, message in [
        ({"constant_images": [99]}, "constant image 99 is not in the model"),
        ({"constant_images": ["no.png"]}, "no.png"),
        ({"constant_cameras": [-1]}, "constant_cameras must hold ids"),
        ({"constant_points": [9999], "local_images": [1]}, "constant point 9999"),
        ({"local_images": [99]}, "local image 99"),
        ({"local_images": []}, "must name an image"),
        ({"prior_covariance": {"a": np.eye(3)}}, "no position prior"),
    ]:
        with pytest.raises(ValueError, match=message):
            piazzi.adjust_colmap(model, in_place=True, **arguments)
    assert cost(model) == before
    scene.intrinsics[1] = scene.intrinsics[1][:3]
    with pytest.raises(ValueError, match=r"intrinsics\[1\] must have shape"):
        piazzi.adjust_colmap(scene)


def test_covariances_are_those_of_a_dense_inverse():
    model = synthesize("SIMPLE_RADIAL")
    for key in list(model.points3D)[20:]:
        model.delete_point3D(key)
    held = [1, 6]
    result = piazzi.adjust_colmap(
        model, constant_images=held, refine_distortion=False, covariances=True, in_place=True
    )
    free = [key for key in result.image_ids if key not in held]

    def residuals(x):
        steps, (focal, points) = x[:48].reshape(8, 6), np.split(x[48:], [2])
        rows = []
        for key, image in model.images.items():
            step = steps[free.index(key)] if key in free else np.zeros(6)
            local = image.cam_from_world() * (result.points + points.reshape(-1, 3))
            local = Rotation.from_rotvec(-step[3:]).apply(local - step[:3])
            camera = pycolmap.Camera(model="SIMPLE_RADIAL", params=image.camera.params)
            camera.focal_length += focal[image.camera_id - 1]
            rows.append(camera.img_from_cam(local))
        return np.ravel(rows)

    jacobian = np.array([residuals(e) - residuals(-e) for e in 1e-5 * np.eye(110)]).T / 2e-5
    dense, found = np.linalg.inv(jacobian.T @ jacobian), result.covariances
    assert found.poses[1] == pytest.approx(dense[:6, :6], rel=1e-4, abs=1e-12)
    assert not found.poses[0].any()
    assert found.intrinsics[2] == pytest.approx(np.diag([dense[49, 49], 0, 0, 0]), rel=1e-4)
    assert found.points[-1] == pytest.approx(dense[-3:, -3:], rel=1e-4, abs=1e-12)
    loose = piazzi.adjust_colmap(model, covariances=True).covariances
    assert all(np.isfinite(part).all() for part in (loose.poses, loose.points, loose.intrinsics[1]))


@pytest.mark.parametrize("lens", LENSES)
def test_camera_models_as_residuals(lens):
    model = synthesize(lens)
    scene = as_arrays(model)
    turns = Rotation.from_quat(scene.poses[:, 3:]).inv()
    problem = piazzi.Problem()
    poses = problem.add_variables(
        np.c_[-turns.apply(scene.poses[:, :3]), turns.as_quat()], manifold="se3"
    )
    cameras = problem.add_variables(np.array(scene.intrinsics))
    points = problem.add_variables(scene.points)
    problem.add_residuals(
        piazzi.residuals.ColmapReprojection(lens),
        poses[scene.image_indices],
        cameras[scene.image_cameras[scene.image_indices]],
        points[scene.point_indices],
        data=scene.pixels,
    )
    summary = problem.solve().summary
    assert summary.initial_cost == pytest.approx(cost(model), rel=1e-9)
    assert summary.final_cost < 1.001 * piazzi.adjust_colmap(model).summary.final_cost


def test_the_incremental_mapping_example(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["incremental_mapping"])
    runpy.run_path(str(ROOT / "examples/python/incremental_mapping.py"))
    words = capsys.readouterr().out.splitlines()[-1].split()
    assert int(words[0]) == 12
    assert 0.5 < float(words[-2]) < 0.7  # The noise alone gives 0.63.


def test_the_report_describes_the_reconstruction():
    model = sparse()
    for key, point in model.points3D.items():
        point.color = [key % 256, 20, 30]
    model.images[4].name = "<b>4</b>.png"
    for keypoint in model.images[4].points2D:
        keypoint.xy += np.random.default_rng(keypoint.point3D_id).normal(0, 4, 2)
    save(model)
    report = solve("in", "--loss", "cauchy:1", "--output", "out")
    lengths = np.sort(errors(pycolmap.Reconstruction("out")))
    median = lengths[len(lengths) // 2]
    assert report["scene"]["final_median_error"] == pytest.approx(median)
    result = piazzi.adjust_colmap("in", loss="cauchy")
    page = result.to_html()
    assert f"{median:.4g}</dd>" in page.split("Median error")[1][:60]
    assert f"f 1280 &rarr; {result.intrinsics[1][0]:.7g}" in page
    worst = page.split('id="worst-images"')[1].split("<td")[1]
    assert worst.endswith("&lt;b&gt;4&lt;/b&gt;.png")
    assert "<title>3: 400</title>" in page.split('id="tracks"')[1]
    assert page.split('id="frame"')[1].split("</section>")[0].count("<svg") == 2
    assert "true colours" in page
    assert 'data-frusta=""' not in page
