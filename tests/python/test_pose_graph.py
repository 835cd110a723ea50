import dataclasses
import html
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
from recipes import LAYOUTS, planar_between, ring_graph
from support import data_path

import piazzi


def test_solution_and_covariance_are_scipys():
    graph, _ = ring_graph(count=8)
    root = np.sqrt(np.diag(graph.information))

    def errors(x):
        poses = np.vstack([graph.poses[:1], x.reshape(-1, 3)])
        relative = planar_between(poses[graph.edges[:, 0]], poses[graph.edges[:, 1]])
        return (planar_between(graph.measurements, relative) * root).ravel()

    expected = scipy.optimize.least_squares(errors, graph.poses[1:].ravel(), "3-point", ftol=1e-14)
    result = piazzi.solve_pose_graph(graph, function_tolerance=1e-14)
    assert result.summary.final_cost == pytest.approx(expected.cost, rel=1e-9)
    assert result.poses[1:, :2] == pytest.approx(expected.x.reshape(-1, 3)[:, :2], abs=1e-6)
    variances = np.diag(np.linalg.inv(expected.jac.T @ expected.jac)).reshape(-1, 3)
    marginals, _ = result.covariances()
    assert not marginals[0].any()
    # The trace does not depend on the frame.
    assert np.trace(marginals[1:], axis1=1, axis2=2) == pytest.approx(
        variances.sum(axis=1), rel=1e-4
    )


@pytest.mark.parametrize(
    ("name", "best"), [("CSAIL", 20.277564), ("smallGrid3D", 229.07689), ("dlr", 28430.176)]
)
def test_files_reach_their_best_known_costs(name, best):
    graph = piazzi.read_g2o(data_path(f"pose_graphs/{name}.g2o.xz"))
    result = piazzi.solve_pose_graph(graph)
    assert result.summary.final_cost == pytest.approx(best, rel=1e-4)
    piazzi.write_g2o(result.graph, "out.g2o")
    again = piazzi.solve_pose_graph(piazzi.read_g2o("out.g2o"), start="given", max_iterations=0)
    assert again.summary.final_cost == pytest.approx(result.summary.final_cost)


def test_landmarks_ids_and_fixed_vertices_survive_a_file():
    Path("in.g2o").write_text(
        "VERTEX_XY 4 9 9\nVERTEX_SE2 -7 0 0 0\nVERTEX_SE2 90000000000 5 0 0\nFIX 90000000000\n"
        "EDGE_SE2 -7 90000000000 1 0 0 4 2 0 3 0 1\nEDGE_SE2_XY 90000000000 4 1 2 1 0 1\n"
    )
    graph = piazzi.read_g2o("in.g2o")
    assert graph.ids.tolist() == [-7, 90000000000]
    assert graph.information[0].tolist() == [[4, 2, 0], [2, 3, 0], [0, 0, 1]]
    result = piazzi.solve_pose_graph(graph)
    assert result.poses == pytest.approx(np.array([[4, 0, 0], [5, 0, 0]]), abs=1e-6)
    assert result.landmarks == pytest.approx(np.array([[6, 2]]))
    assert result.covariances()[1] == pytest.approx(np.eye(2)[None])
    assert "edge -7 -> 90000000000" in html.unescape(result.to_html())


def test_a_false_closure_is_rejected():
    graph, truth = ring_graph()
    graph.edges[70] = 3, 50
    result = piazzi.solve_pose_graph(graph, reject_outliers=True)
    assert result.rejected_edges.tolist() == [70]
    assert np.abs(result.poses - truth)[:, :2].max() < 1
    assert "Edges rejected as false" in result.to_html()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_matter(layout):
    graph, _ = ring_graph()
    other = piazzi.PoseGraph(*map(LAYOUTS[layout], dataclasses.astuple(graph)[:4]))
    assert np.array_equal(
        piazzi.solve_pose_graph(graph).poses, piazzi.solve_pose_graph(other).poses
    )


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("poses", lambda a: a[:, :2]),
        ("poses", lambda a: a * [1, np.nan, 1]),
        ("edges", lambda a: a + 1),
        ("edges", lambda a: a - 1),
        ("edges", lambda a: a * 1.0),
        ("edges", lambda a: a.T),
        ("measurements", lambda a: a[1:]),
        ("measurements", lambda a: a * np.inf),
        ("information", lambda a: np.eye(6)),
        ("information", lambda a: np.triu(a + 1)),
        ("fixed", lambda a: [60]),
        ("ids", lambda a: [1, 2]),
        ("sightings", lambda a: [[0, 0]]),
    ],
)
def test_a_bad_array_is_named(name, spoil):
    graph, _ = ring_graph()
    setattr(graph, name, spoil(getattr(graph, name)))
    with pytest.raises((TypeError, ValueError), match="landmarks" if name == "sightings" else name):
        piazzi.solve_pose_graph(graph)
