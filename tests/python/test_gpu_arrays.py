"""Arrays on a GPU stay there, and are used in the order of their stream."""

import contextlib
import dataclasses

import numpy as np
import pytest
from libraries import Traffic, make
from recipes import ring_graph, small_geometry, small_scene

import piazzi
from piazzi import imaging, tomography

QUICK = {"function_tolerance": 1e-4}
# With NumPy's arrays, a job of this size would not repay opening the GPU.
FORCED = QUICK | {"device": "gpu"}


@pytest.fixture(scope="module")
def scene():
    return piazzi.generate_scene(cameras=100, points=50000, observations=200000)


def size(arrays):
    return sum(array.nbytes for array in arrays)


def scene_problem(scene):
    problem = piazzi.Problem(in_place=True)
    cameras, points = problem.add_variables(scene.cameras), problem.add_variables(scene.points)
    slots = cameras[scene.camera_indices], points[scene.point_indices]
    batch = problem.add_residuals(piazzi.residuals.BalReprojection(), *slots, data=scene.pixels)
    return problem, points, batch


def put_scene(library, scene):
    return piazzi.BalScene(*map(library.put, scene))


def test_the_profiler_sees_what_numpy_arrays_cost(scene):
    make("torch_cuda")
    piazzi.bundle_adjust(*scene, **FORCED)
    with Traffic() as traffic:
        piazzi.bundle_adjust(*scene, **FORCED)
    assert traffic.up >= size(scene)
    assert traffic.down >= size(scene[:2])


@pytest.mark.parametrize("case", ["plain", "in_place", "int64", "earth_centred", "problem"])
def test_a_scene_does_not_cross_the_bus(on_gpu, scene, case):
    if case == "earth_centred":
        from scipy.spatial.transform import Rotation

        shift, cameras = np.array([6.4e6, 0, 0]), scene.cameras.copy()
        cameras[:, 3:6] -= Rotation.from_rotvec(cameras[:, :3]).apply(shift)
        scene = scene._replace(cameras=cameras, points=scene.points + shift)
    expected = piazzi.bundle_adjust(*scene, **FORCED)
    if case == "int64":
        scene = scene._replace(point_indices=scene.point_indices.astype(np.int64))
    piazzi.bundle_adjust(*put_scene(on_gpu, scene), **QUICK)
    given = put_scene(on_gpu, scene)
    with Traffic() as traffic:
        if case == "problem":
            problem, points, _ = scene_problem(given)
            summary, solved = problem.solve(**QUICK).summary, points.values
        else:
            result = piazzi.bundle_adjust(*given, in_place=case == "in_place", **QUICK)
            summary, solved = result.summary, result.points
    assert traffic.up + traffic.down < size(scene) / 30  # The pattern of the cameras does.
    assert len(traffic.streams) == 1
    rounding = 1e-9 if case == "earth_centred" else 0  # The GPU recentres with other roundings.
    assert abs(summary.final_cost / expected.summary.final_cost - 1) <= rounding
    errors = np.abs(on_gpu.get(solved) - expected.points)
    assert np.median(errors) < 1e-6 if rounding else errors.max() == 0  # Weak points magnify them.
    borrowed = on_gpu.address(solved) == on_gpu.address(given.points)
    assert borrowed == (case in ("in_place", "problem"))
    if case != "earth_centred":  # The solver keeps no copy on the GPU either.
        assert summary.peak_device_bytes <= expected.summary.peak_device_bytes - scene.pixels.nbytes


def test_a_plan_on_the_host_downloads_once(on_gpu, scene):
    given, options = put_scene(on_gpu, scene), {"device": "cpu", "max_iterations": 2}
    with Traffic() as traffic:
        result = piazzi.bundle_adjust(*given, **options)
    assert traffic.down == pytest.approx(size(scene), rel=0.01)
    assert traffic.up == pytest.approx(size(scene[:2]), rel=0.01)
    assert np.array_equal(on_gpu.get(result.points), piazzi.bundle_adjust(*scene, **options).points)


def test_a_graph_and_its_covariances_download_once(on_gpu):
    graph, _ = ring_graph(1000)
    fields = dataclasses.astuple(graph)[:4]
    given = piazzi.PoseGraph(*map(on_gpu.put, fields))
    with Traffic() as traffic:
        result = piazzi.solve_pose_graph(given)
        covariances, _ = result.covariances()
    expected = piazzi.solve_pose_graph(graph)
    assert traffic.down == size(fields)
    assert traffic.up == size([expected.poses, expected.covariances()[0]])
    assert np.array_equal(on_gpu.get(covariances), expected.covariances()[0])


@pytest.fixture(scope="module")
def scan():
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    geometry = tomography.orbit(
        angles, 160, 160, beam="cone", source_to_axis=800, source_to_detector=1200
    )
    return tomography.simulate_scan(geometry, attenuation=0.02, photons=20000)[0]


@pytest.mark.parametrize("method", ["least_squares", "fbp", "cgls", "sart_tv"])
def test_a_scan_does_not_cross_the_bus(on_gpu, scan, method):
    options = {"method": method, "max_iterations": 2, "find_centre": True}
    expected = piazzi.reconstruct(scan, device="gpu", **options).volume
    given = tomography.Scan(on_gpu.put(scan.projections), scan.geometry, on_gpu.put(scan.weights))
    with Traffic() as traffic:
        volume = piazzi.reconstruct(given, **options).volume
    # Sums of the detector's rows and columns, and samples of the noise, go to the host.
    assert traffic.down < scan.projections.nbytes / 8
    assert traffic.up < scan.projections.nbytes / 20
    assert len(traffic.streams) == 1
    assert np.abs(on_gpu.get(volume) - expected).max() < 1e-3 * expected.max()


def test_images_and_projections_do_not_cross_the_bus(on_gpu, scan):
    image = np.random.default_rng(1).random((1500, 2000), np.float32)
    given, projections = on_gpu.put(image), on_gpu.put(scan.projections)
    projector = piazzi.Projector(scan.geometry)
    with Traffic() as traffic:
        tomography.denoise_tv(projector.back(projections), 0.1, iterations=3)
        projector(projector.back(projections))
        piazzi.deconvolve(imaging.blur(given, 2), 2, method="richardson_lucy", max_iterations=3)
        piazzi.dct(given)
    assert traffic.up + traffic.down < image.nbytes / 20


def solved_by(kind, scene):
    if kind == "problem":
        problem, points, _ = scene_problem(scene)
        problem.solve(device="gpu", max_iterations=3)
        return points.values
    if kind == "covariances":
        problem, points, _ = scene_problem(scene)
        return problem.covariance(pseudo_inverse=True).marginals(points[:5])
    return piazzi.bundle_adjust(*scene, device=kind, max_iterations=3).points


@pytest.mark.parametrize("own_stream", [False, True])
@pytest.mark.parametrize("kind", ["gpu", "cpu", "problem", "covariances"])
def test_a_solve_follows_what_is_queued_on_the_current_stream(on_gpu, kind, own_stream):
    """The points are written behind a long kernel. Any other stream would read them too early."""
    scene = small_scene()
    with on_gpu.new_stream() if own_stream else contextlib.nullcontext():
        # The first call on a stream opens the GPU, which waits for it.
        expected = on_gpu.get(solved_by(kind, put_scene(on_gpu, scene)))
        given, points = put_scene(on_gpu, scene), on_gpu.put(scene.points)
        given.points[...] = points * np.nan
        if kind in ("problem", "covariances"):  # Building one waits, so that comes first.
            problem, variables, _ = scene_problem(given)
        on_gpu.stall()
        given.points[...] = points
        assert not on_gpu.idle()
        if kind == "problem":
            problem.solve(device="gpu", max_iterations=3)
            found = variables.values
        elif kind == "covariances":
            found = problem.covariance(pseudo_inverse=True).marginals(variables[:5])
        else:
            found = solved_by(kind, given)
        assert np.array_equal(on_gpu.get(found * 1), expected)


def test_libraries_sides_and_layouts_may_be_mixed():
    torch, cupy, scene = make("torch_cuda"), make("cupy"), small_scene()
    expected = piazzi.bundle_adjust(*scene, device="gpu")
    result = piazzi.bundle_adjust(
        scene.cameras,
        cupy.put(np.asfortranarray(scene.points)),
        torch.put(np.append(np.int32(0), scene.camera_indices))[1:],
        cupy.put(scene.point_indices.astype(np.uint16)),
        torch.put(scene.pixels.repeat(2, axis=1))[:, ::2],
        device="gpu",
    )
    assert np.array_equal(result.cameras, expected.cameras)
    assert np.array_equal(cupy.get(result.points), expected.points)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_bad_input_is_named_and_changes_nothing(on_gpu, device):
    scene = small_scene()
    wrapped, pixels = scene.point_indices.astype(np.int64), scene.pixels.copy()
    wrapped[7] += 2**32
    pixels[5, 1] = np.inf
    for change, error, cause in [
        ({"point_indices": wrapped}, ValueError, r"point_indices .* at \[7\]"),
        ({"camera_indices": scene.camera_indices - 1}, ValueError, "camera_indices"),
        ({"camera_indices": scene.camera_indices * 1.0}, TypeError, "camera_indices"),
        ({"pixels": pixels}, ValueError, r"pixels\[5, 1\] is inf"),
        ({"pixels": pixels[:, :1]}, ValueError, "pixels must have shape"),
        ({"points": scene.points.astype(np.float32)}, ValueError, "in_place needs points"),
    ]:
        given = put_scene(on_gpu, scene._replace(**change))
        with pytest.raises(error, match=cause):
            piazzi.bundle_adjust(*given, in_place=True, device=device)
        assert np.array_equal(on_gpu.get(given.cameras), scene.cameras)

    projections = np.ones((20, 7, 18), np.float32)
    projections[3, 2, 1] = np.nan
    with pytest.raises(ValueError, match="projections hold nan at view 3, row 2, column 1"):
        piazzi.reconstruct(on_gpu.put(projections), small_geometry(), device=device)


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_problem_in_place_does_all_that_any_other_does(arrays, device):
    if device == "gpu":
        make("torch_cuda")

    def run(scene, get):
        problem, points, batch = scene_problem(scene)
        problem.set_constant(points[scene.point_indices[:3]])
        problem.add_residuals(lambda p, start: np.tanh(p - start), points, data=scene.points * 1)
        problem.add_residuals(piazzi.residuals.Prior(), points[5], data=[0, 0, 0], weights=0.1)
        seen = []
        result = problem.solve(device=device, callback=lambda _: seen.append(get(scene.points * 1)))
        assert np.array_equal(seen[-1], get(points.values))
        assert problem.cost() == pytest.approx(result.summary.final_cost, rel=1e-9)
        assert "Worst residuals" in result.to_html()
        scene.pixels[0] += 50
        assert problem.norms(batch)[0] > 50
        problem.solve(device=device)
        return get(scene.points), get(problem.covariance().marginals(points[9]))

    expected = run(small_scene(), np.asarray)
    found = run(put_scene(arrays, small_scene()), arrays.get)
    assert found[0] == pytest.approx(expected[0], rel=1e-6, abs=1e-6)
    assert found[1] == pytest.approx(expected[1], rel=1e-4)


def test_kept_memory_can_be_given_back(scene):
    torch = make("torch_cuda").library
    piazzi.bundle_adjust(*scene, **FORCED)
    free = torch.cuda.mem_get_info()[0]
    piazzi.release_resources()
    assert torch.cuda.mem_get_info()[0] > free + 2**26
