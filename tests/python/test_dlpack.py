"""Arrays of PyTorch and CuPy. The tests of those that are missing, or that lack a GPU, skip."""

import dataclasses

import numpy as np
import pytest
from recipes import ring_graph, small_geometry, small_scene

import piazzi
from piazzi import imaging


def uniform(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


PROJECTOR = piazzi.Projector(small_geometry())
QUEUED = {
    "forward": (PROJECTOR.forward, (2, *PROJECTOR.geometry.volume_shape)),
    "back": (PROJECTOR.back, PROJECTOR.geometry.projection_shape),
    "blur": (lambda a: imaging.blur(a, 2), (40, 50)),
    "dct": (piazzi.dct, (30, 64)),
}
CALLS = {
    **QUEUED,
    "matvec": (PROJECTOR.matvec, PROJECTOR.shape[1:]),
    "colours": (lambda a: imaging.blur(a, psf=uniform(3, 5)), (40, 50, 3)),
    "dct_columns": (lambda a: piazzi.dct(a, 4, axis=0, outputs=5), (30, 64)),
    "lucy": (lambda a: piazzi.deconvolve(a, 1, method="richardson_lucy").image, (40, 50)),
    "deconvolve": (
        lambda a: piazzi.deconvolve(a, 1, penalty="tikhonov", noise=0.3).image,
        (40, 50),
    ),
    "denoise": (lambda a: piazzi.tomography.denoise_tv(a, 0.1), (9, 20, 30)),
    "sart": (lambda a: piazzi.reconstruct(a, small_geometry(), method="sart").volume, (20, 7, 18)),
    "reconstruct": (
        lambda a: piazzi.reconstruct(a, small_geometry(), method="fbp").volume,
        (20, 7, 18),
    ),
}


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= 5e-3 * np.abs(expected).max()


@pytest.mark.parametrize("name", CALLS)
def test_results_are_numpys_and_stay_in_the_library(arrays, name):
    call, shape = CALLS[name]
    x = uniform(*shape)
    assert_close(arrays.get(call(arrays.put(x))), call(x))
    strided_doubles = arrays.put(x.astype(float).repeat(2, axis=-1))[..., ::2]
    assert_close(arrays.get(call(strided_doubles)), call(x))
    with pytest.raises(TypeError, match="real numbers"):
        call(arrays.put(x * 1j))


@pytest.mark.parametrize("own_stream", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_work_follows_what_is_queued_on_the_current_stream(on_gpu, name, own_stream):
    """The input is written behind a long kernel. Any other stream would read it too early."""
    call, shape = CALLS[name]
    expected = call(uniform(*shape))

    def run():
        source, x = on_gpu.put(uniform(*shape)), on_gpu.put(np.ones(shape, np.float32))
        on_gpu.get(call(x))  # The first call on a stream opens the GPU, which waits for it.
        x[...] = x * 1
        on_gpu.stall()
        x[...] = source
        result = call(x)
        assert name not in QUEUED or not on_gpu.idle(), "the call waited for the GPU"
        assert_close(on_gpu.get(result), expected)

    if not own_stream:
        return run()
    with on_gpu.new_stream():
        return run()


def test_sparse_problems(arrays):
    scene = piazzi.generate_scene(cameras=20, points=1500, observations=6000)
    expected, result = piazzi.bundle_adjust(*scene), piazzi.bundle_adjust(*map(arrays.put, scene))
    assert result.summary.final_cost == pytest.approx(expected.summary.final_cost, rel=1e-4)
    assert arrays.get(result.points).shape == expected.points.shape
    assert arrays.get(result.covariances()[0])[:, 6, 6] == pytest.approx(
        expected.covariances()[0][:, 6, 6], rel=0.05
    )
    assert "Worst residuals" in result.to_html()
    with pytest.raises(ValueError, match="point_indices"):
        piazzi.bundle_adjust(
            *map(arrays.put, scene._replace(point_indices=scene.point_indices + 1))
        )

    graph, _ = ring_graph()
    moved = piazzi.PoseGraph(*map(arrays.put, dataclasses.astuple(graph)[:4]))
    assert np.array_equal(
        arrays.get(piazzi.solve_pose_graph(moved).poses), piazzi.solve_pose_graph(graph).poses
    )


def test_reports_of_images(arrays):
    assert "Before" in piazzi.deconvolve(arrays.put(uniform(30, 40, 3)), 1).to_html()
    assert (
        "Slices"
        in piazzi.reconstruct(
            arrays.put(uniform(20, 7, 18)), small_geometry(), method="fbp"
        ).to_html()
    )


def test_a_projector_is_differentiable(tensors):
    torch = tensors.library
    x0, y = uniform(*PROJECTOR.geometry.volume_shape), uniform(*PROJECTOR.geometry.projection_shape)
    x = tensors.put(x0.astype(float)).requires_grad_()
    cost = (PROJECTOR(x) - tensors.put(y)).square().sum() / 2
    (gradient,) = torch.autograd.grad(cost, x, create_graph=True)
    assert_close(tensors.get(gradient.detach()), PROJECTOR.back(PROJECTOR(x0) - y))
    gradient.sum().backward()
    assert_close(tensors.get(x.grad), PROJECTOR.back(PROJECTOR(np.ones_like(x0))))
    _, tangent = torch.func.jvp(PROJECTOR.back, (tensors.put(y),), (tensors.put(2 * y),))
    assert_close(tensors.get(tangent), PROJECTOR.back(2 * y))
    stacked = torch.vmap(PROJECTOR.back, in_dims=3)(tensors.put(np.stack([y, 2 * y], axis=3)))
    assert_close(tensors.get(stacked[1]), PROJECTOR.back(2 * y))


def test_python_residuals_feed_a_solve_on_the_gpu():
    if piazzi.gpu_name() is None:
        pytest.skip("no GPU")
    scene = small_scene()
    costs = []
    for device in "cpu", "gpu":
        problem = piazzi.Problem()
        cameras, points = problem.add_variables(scene.cameras), problem.add_variables(scene.points)
        slots = cameras[scene.camera_indices], points[scene.point_indices]
        problem.add_residuals(piazzi.residuals.BalReprojection(), *slots, data=scene.pixels)
        problem.add_residuals(lambda p, start: np.tanh(p - start), points, data=scene.points)
        summary = problem.solve(device=device).summary
        assert summary.plan.device == device
        costs.append(summary.final_cost)
    assert costs[1] == pytest.approx(costs[0], rel=1e-4)
