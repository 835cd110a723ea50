import pickle
from pathlib import Path

import numpy as np
import pytest
from recipes import LAYOUTS, reprojection_errors, small_scene
from support import data_path, solve

import piazzi


def test_cost_is_that_of_numpy_and_of_the_command():
    scene = small_scene()
    start = scene.cameras.copy()
    result = piazzi.bundle_adjust(*scene)
    assert np.array_equal(scene.cameras, start)
    assert result.summary.termination == "converged"
    assert result.summary.initial_cost == pytest.approx(
        np.sum(reprojection_errors(*scene) ** 2) / 2
    )
    assert result.summary.final_cost == pytest.approx(
        np.sum(reprojection_errors(*result.scene) ** 2) / 2
    )
    piazzi.write_bal(scene, "scene.txt.gz")
    assert solve("scene.txt.gz")["final_cost"] == result.summary.final_cost
    for read, written in zip(piazzi.read_bal(Path("scene.txt.gz")), scene, strict=True):
        assert np.array_equal(read, written)


def test_ladybug_reaches_its_best_known_cost():
    scene = piazzi.read_bal(data_path("bal/problem-49-7776-pre.txt.bz2"))
    result = piazzi.bundle_adjust(*scene, function_tolerance=1e-4)
    assert result.summary.final_cost < 1.001 * 1.334424e4
    cameras, points = result.covariances()
    assert (cameras[:, 6, 6] < 10).all()
    assert 0 < (~(points[:, 0, 0] < 1e6)).sum() < 50  # Some are as good as at infinity.


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_matter(layout):
    scene = small_scene()
    plain, other = piazzi.bundle_adjust(*scene), piazzi.bundle_adjust(*map(LAYOUTS[layout], scene))
    assert np.array_equal(plain.points, other.points)
    assert "Worst residuals" in other.to_html()


@pytest.mark.parametrize("dtype", [np.int64, np.uint16, np.uint64])
def test_any_integer_type_serves_for_indices(dtype):
    scene = small_scene()
    other = scene._replace(point_indices=scene.point_indices.astype(dtype))
    assert np.array_equal(piazzi.bundle_adjust(*scene).points, piazzi.bundle_adjust(*other).points)


def test_in_place():
    scene = small_scene()
    expected = piazzi.bundle_adjust(*scene).points
    result = piazzi.bundle_adjust(*scene, in_place=True)
    assert result.points is scene.points
    assert np.array_equal(scene.points, expected)
    assert result.to_html().count('class="scene"') == 1
    with pytest.raises(ValueError, match="points"):
        piazzi.bundle_adjust(*scene._replace(points=np.asfortranarray(scene.points)), in_place=True)


def spoilt(array, value, dtype=None):
    array = array.astype(dtype or array.dtype)
    array[7] = value
    return array


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("cameras", lambda a: a[:, :8]),
        ("cameras", lambda a: a.ravel()),
        ("cameras", lambda a: spoilt(a, np.nan)),
        ("cameras", lambda a: None),
        ("points", lambda a: a.astype(complex)),
        ("points", lambda a: "points.txt"),
        ("points", lambda a: [[1, 2, 3], [4, 5]]),
        ("points", lambda a: np.ma.masked_greater(a, 0)),
        ("pixels", lambda a: spoilt(a, np.inf)),
        ("pixels", lambda a: a[1:]),
        ("camera_indices", lambda a: spoilt(a, 8)),
        ("camera_indices", lambda a: spoilt(a, -1)),
        ("camera_indices", lambda a: a.astype(float)),
        ("camera_indices", lambda a: a[:, None]),
        ("point_indices", lambda a: spoilt(a, 2**31 - 1)),
        ("point_indices", lambda a: spoilt(a, 2**32 + 1, np.int64)),
        ("point_indices", lambda a: a[:-1]),
    ],
)
def test_a_bad_array_is_named(name, spoil):
    scene = small_scene()
    with pytest.raises((TypeError, ValueError), match=name):
        piazzi.bundle_adjust(*scene._replace(**{name: spoil(getattr(scene, name))}))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("loss", "hubert"), ("loss_scale", 0), ("device", 0), ("threads", -1), ("threads", 2.5),
        ("max_iterations", -1), ("max_iterations", 2**40), ("max_iterations", "many"),
        ("function_tolerance", np.nan), ("linear_solver", "magic"), ("callback", 3),
        ("progress", "yes"), ("maxiter", 5), ("memory_limit", "1G"), ("many_solves", "yes"),
    ],
)  # fmt: skip
def test_a_bad_option_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        piazzi.bundle_adjust(*small_scene(), **{name: value})


def test_options_reach_the_solver():
    summary = piazzi.bundle_adjust(
        *small_scene(), linear_solver="cgnr", max_iterations=np.int64(2), loss="huber"
    ).summary
    assert (summary.plan.linear_solver, summary.termination) == ("cgnr", "max_iterations")
    lengths = np.linalg.norm(reprojection_errors(*small_scene()), axis=1)
    assert summary.initial_cost == pytest.approx(
        np.where(lengths < 1, lengths**2, 2 * lengths - 1).sum() / 2
    )
    with pytest.raises(MemoryError):
        piazzi.bundle_adjust(*small_scene(), memory_limit=1000, device="cpu")


def test_many_solves_take_the_gpu_if_there_is_one():
    scene = piazzi.generate_scene(cameras=20, points=10000, observations=40000)
    often = piazzi.bundle_adjust(*scene, many_solves=True).summary
    once = piazzi.bundle_adjust(*scene).summary
    assert (once.plan.device, often.plan.device) == ("cpu", "gpu" if piazzi.gpu_name() else "cpu")
    assert often.final_cost == pytest.approx(once.final_cost, rel=1e-5)


def test_an_empty_scene_simply_returns():
    result = piazzi.bundle_adjust(np.zeros((0, 9)), np.zeros((0, 3)), [], [], np.zeros((0, 2)))
    assert result.summary.final_cost == 0
    assert "0 cameras" in result.to_html()


def test_bad_files():
    with pytest.raises(FileNotFoundError):
        piazzi.read_bal("missing.txt")
    Path("short.txt").write_text("1 1 1\n0 0 1,5 2\n")
    with pytest.raises(ValueError, match=r"short\.txt"):
        piazzi.read_bal("short.txt")
    with pytest.raises(TypeError, match="path"):
        piazzi.read_bal(3)


def test_a_result_can_be_pickled():
    result = piazzi.bundle_adjust(*small_scene())
    assert pickle.loads(pickle.dumps(result)).to_html() == result.to_html()


def test_covariances_are_those_of_dense_arithmetic():
    random = np.random.default_rng(1)
    cameras = random.normal([0, 0, 0, 0, 0, -8, 500, 0, 0], [0.4] * 6 + [1, 0, 0], (5, 9))
    points = random.uniform(-2, 2, (21, 3))
    # The last camera sees three points, and the last point is seen once.
    seen = np.array([*np.ndindex(4, 20), (4, 0), (4, 1), (4, 2), (0, 20)]).T
    pixels = reprojection_errors(cameras, points, *seen, 0)
    by_camera, by_point = piazzi.bundle_adjust(cameras, points, *seen, pixels).covariances()
    assert np.isnan(by_camera[4]).all()
    assert np.isnan(by_point[20]).all()

    def errors(x):
        return reprojection_errors(x[:36].reshape(-1, 9), x[36:].reshape(-1, 3), *seen[:, :80], 0)

    x = np.concatenate([cameras[:4].ravel(), points[:20].ravel()])
    jacobian = np.column_stack(
        [errors(x + 1e-30j * unit).imag.ravel() * 1e30 for unit in np.eye(x.size)]
    )
    null = np.linalg.svd(jacobian)[2][-7:].T
    to_gauge = np.eye(96) - null @ np.linalg.pinv(null * (np.arange(96) < 36)[:, None])
    variances = np.sum((to_gauge @ np.linalg.pinv(jacobian, rcond=1e-10)) ** 2, axis=1)
    found = [np.einsum("nii->ni", each).ravel() for each in (by_camera[:4], by_point[:20])]
    assert np.concatenate(found) == pytest.approx(variances, rel=1e-4)

    twice = np.hstack([seen, seen + np.array([[5], [21]])])
    apart = piazzi.bundle_adjust(
        np.tile(cameras, (2, 1)), np.tile(points, (2, 1)), *twice, np.tile(pixels, (2, 1))
    )
    with pytest.raises(piazzi.NumericalError, match="14 directions"):
        apart.covariances()


def test_colmap_matches_the_command():
    folder = data_path("colmap/crane_mast")
    result = piazzi.adjust_colmap(folder, refine_distortion=False)
    assert result.summary.final_cost == solve(folder, "--fix-distortion")["final_cost"]
    assert result.poses.shape == (len(result.image_names), 7)
    assert any(name in result.to_html() for name in result.image_names)
    result.write("out")
    again = piazzi.adjust_colmap("out", max_iterations=0)
    assert again.summary.initial_cost == pytest.approx(result.summary.final_cost)
    with pytest.raises(ValueError, match="position_priors"):
        piazzi.adjust_colmap(folder, position_priors={"a.jpg": [1, 2]})
