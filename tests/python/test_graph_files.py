"""Priors, offsets, similarities and other formats of graphs, against errors computed here."""

from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm, logm
from scipy.spatial.transform import Rotation

import piazzi

RANDOM = np.random.default_rng(1)


def read(*lines):
    Path("a.g2o").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    return piazzi.read_g2o("a.g2o")


def cost_of(graph):
    return piazzi.solve_pose_graph(graph, start="given", max_iterations=0).summary.initial_cost


def definite(size):
    root = RANDOM.normal(size=(size, size)) + 3 * np.eye(size)
    return root.T @ root


def upper(matrix):
    return matrix[np.triu_indices(len(matrix))].tolist()


def random_pose(space):
    """Its numbers in a file, and its matrix."""
    matrix = np.eye(space + 1)
    matrix[:-1, -1] = RANDOM.normal(size=space)
    vector = RANDOM.normal(size=3) * ([0, 0, 0.5] if space == 2 else 0.5)
    turn = Rotation.from_rotvec(vector)
    matrix[:-1, :-1] = turn.as_matrix()[:space, :space]
    return [*matrix[:-1, -1], *([vector[2]] if space == 2 else turn.as_quat())], matrix


def error_of(matrix):
    if len(matrix) == 3:
        return np.r_[matrix[:2, 2], np.arctan2(matrix[1, 0], matrix[0, 0])]
    return np.r_[matrix[:3, 3], Rotation.from_matrix(matrix[:3, :3]).as_quat(canonical=True)[:3]]


def records(space):
    """The vertices and offsets, and for each measurement its record's head and its error."""
    inv = np.linalg.inv
    (a, first), (b, second), (z, motion), (p, near), (q, far) = (
        random_pose(space) for _ in range(5)
    )
    point, other, seen = RANDOM.normal(size=(3, space))
    pose, dot = (
        ("VERTEX_SE2", "VERTEX_XY") if space == 2 else ("VERTEX_SE3:QUAT", "VERTEX_TRACKXYZ")
    )
    offset = f"PARAMS_SE{space}OFFSET"
    common = [
        (pose, 0, *a),
        (pose, 1, *b),
        (dot, 2, *point),
        (dot, 3, *other),
        (offset, 4, *p),
        (offset, 5, *q),
    ]
    sighted = (inv(first @ near) @ [*point, 1])[:-1] - seen
    cases = [
        (
            (f"EDGE_SE{space}_OFFSET", 0, 1, 4, 5, *z),
            error_of(inv(motion) @ inv(first @ near) @ second @ far),
        )
    ]
    if space == 3:
        return common, [
            *cases,
            (("EDGE_SE3_PRIOR", 1, 5, *z), error_of(inv(motion) @ second @ far)),
            (("EDGE_SE3_XYZ_PRIOR", 1, 5, *seen), second[:3, 3] - seen),
            (("EDGE_SE3_TRACKXYZ", 0, 2, 4, *seen), sighted),
            (("EDGE_POINTXYZ_PRIOR", 2, *seen), point - seen),
            (("EDGE_POINTXYZ", 2, 3, *seen), other - point - seen),
        ]
    x, y, _ = inv(first) @ [*point, 1]
    return common, [
        *cases,
        (("EDGE_PRIOR_SE2", 1, *z), error_of(inv(motion) @ second)),
        (("EDGE_PRIOR_SE2_XY", 1, *seen), second[:2, 2] - seen),
        (("EDGE_SE2_POINTXY_OFFSET", 0, 2, 4, *seen), sighted),
        (("EDGE_PRIOR_XY", 2, *seen), point - seen),
        (("EDGE_POINTXY", 2, 3, *seen), other - point - seen),
        (("EDGE_BEARING_SE2_XY", 0, 2, np.arctan2(y, x) + 0.3), np.array([-0.3])),
    ]


@pytest.mark.parametrize("space", [2, 3])
def test_each_record_has_its_cost_and_survives_writing(space):
    common, cases = records(space)
    for head, error in cases:
        information = definite(len(error))
        graph = read((*head, *upper(information)), *common)
        assert cost_of(graph) == pytest.approx(error @ information @ error / 2), head[0]
        piazzi.write_g2o(graph, "b.g2o")
        assert cost_of(piazzi.read_g2o("b.g2o")) == pytest.approx(cost_of(graph)), head[0]
        for incremental in False, True:
            assert (
                piazzi.solve_pose_graph(graph, incremental=incremental).summary.final_cost < 1e-9
            ), head[0]


def test_similarities_are_logarithms_with_the_rotation_first():
    def matrix(v):
        turn = np.cross(np.eye(3), v[:3]) + v[6] * np.eye(3)
        return expm(np.block([[turn, v[3:6, None]], [np.zeros((1, 4))]]))

    (a, b, z), information = 0.4 * RANDOM.normal(size=(3, 7)), definite(7)
    log = logm(np.linalg.inv(matrix(a) @ matrix(z)) @ matrix(b)).real
    error = np.r_[log[2, 1], log[0, 2], log[1, 0], log[:3, 3], log[0, 0]]
    tag = "VERTEX_SIM3:EXPMAP"
    graph = read(
        (tag, 0, *a, 1, 1, 0, 0),
        (tag, 1, *b, 1, 1, 0, 0),
        ("EDGE_SIM3:EXPMAP", 0, 1, *z, *upper(information)),
    )
    assert cost_of(graph) == pytest.approx(error @ information @ error / 2)
    result = piazzi.solve_pose_graph(graph)
    assert result.poses[1, 7] == pytest.approx(np.exp(a[6] + z[6]))
    assert result.covariances()[0].shape == (2, 7, 7)
    piazzi.write_g2o(graph, "b.g2o")
    assert cost_of(piazzi.read_g2o("b.g2o")) == pytest.approx(cost_of(graph))


def test_toro_and_victoria_park_have_their_own_conventions():
    m = definite(3)
    toro = read(
        ("EDGE2", 0, 1, 1, 2, 0.3, m[0, 0], m[0, 1], m[1, 1], m[2, 2], m[0, 2], m[1, 2]),
        ("EQUIV", 0, 1),
    )
    np.testing.assert_array_equal(toro.information[0], m)
    in_g2o_order = read(("EDGE2", 0, 1, 1, 2, 0.3, 4, 0, 0, 5, 0, 6))
    np.testing.assert_array_equal(in_g2o_order.information[0], np.diag([4, 5, 6]))

    park = read(("ODOMETRY", 0, 1, 1, 2, 0.3, *upper(m)), ("LANDMARK", 0, 1, 3, 4, 0.5, 0, 0.25))
    np.testing.assert_allclose(park.information[0], np.linalg.inv(m))
    np.testing.assert_allclose(park.sighting_information[0], np.diag([2, 4]))
    assert park.landmark_ids.tolist() == [11]

    angles = [0.3, -0.5, 1.1]
    space = read(
        ("VERTEX3", 0, 1, 2, 3, *angles),
        ("VERTEX3", 1, 1, 2, 3, *angles),
        ("EDGE3", 0, 1, 0, 0, 0, 1e-3, 0, 0, *upper(np.diag([1, 1, 1, 8e6, 1, 1]))),
    )
    np.testing.assert_allclose(space.poses[0, 3:], Rotation.from_euler("xyz", angles).as_quat())
    assert cost_of(space) == pytest.approx(4, rel=1e-6)

    bearing_range = read(("VERTEX2", 0, 1, 0, 0.5), ("BR", 0, 7, 0.25, 2, 0.1, 0.2))
    np.testing.assert_allclose(
        piazzi.solve_pose_graph(bearing_range).landmarks, [[1 + 2 * np.cos(0.75), 2 * np.sin(0.75)]]
    )


def test_landmarks_in_space_may_be_numbered_apart():
    origin = (0, 0, 0, 0, 0, 0, 1)
    graph = read(
        ("VERTEX_SE3:QUAT", 0, *origin),
        ("VERTEX_TRACKXYZ", 0, 1, 1, 1),
        ("PARAMS_SE3OFFSET", 0, *origin),
        ("EDGE_SE3_TRACKXYZ", 0, 0, 0, 1, 2, 3, *upper(np.eye(3))),
    )
    assert graph.landmark_ids.tolist() == [10]
    np.testing.assert_allclose(piazzi.solve_pose_graph(graph).landmarks, [[1, 2, 3]])


def test_loops_that_only_landmarks_close_are_found():
    """Three laps past trees, with odometry that turns too little and so ends a lap far off."""
    count, lap, lines = 900, 300, []
    turn = 2 * np.pi / lap
    places = np.cumsum(np.exp(1j * turn * np.arange(count)))
    for i in range(count - 1):
        lines.append(("ODOMETRY", i, i + 1, 1, 0, 0.7 * turn, 1e-4, 0, 0, 1e-4, 0, 1e-4))
        tree = (i + 3) % lap // 6
        seen = (
            1.1 * (places[6 * tree] - places[:lap].mean()) + places[:lap].mean() - places[i - 1]
        ) / np.exp(1j * turn * i)
        lines += [("LANDMARK", i, 1000 + tree, seen.real, seen.imag, 0.01, 0, 0.01)] * (i > 0)
    poses = piazzi.solve_pose_graph(read(*lines)).poses
    assert np.linalg.norm(poses[lap + 1 :, :2] - poses[1:-lap, :2], axis=1).max() < 0.5


@pytest.mark.parametrize("incremental", [False, True])
def test_position_priors_carry_a_graph_to_their_frame(incremental):
    east, north = 5e5, 4e6
    steps = [("EDGE_SE2", i, i + 1, 1, 0, 0, 100, 0, 0, 100, 0, 1000) for i in range(60)]
    fixes = [
        ("EDGE_PRIOR_SE2_XY", i, east - 0.6 * i, north - 0.8 * i, 1, 0, 1) for i in range(0, 61, 20)
    ]
    poses = piazzi.solve_pose_graph(read(*steps, *fixes), incremental=incremental).poses
    np.testing.assert_allclose(
        poses[50], [east - 30, north - 40, np.arctan2(-0.8, -0.6)], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("EDGE_SE3_TRACKXYZ 0 1 7 1 2 3 1 0 0 1 0 1", "1: no PARAMS_SE3OFFSET defines offset 7"),
        ("ODOMETRY 0 1 1 0 0 1 0 0 -1 0 1", "1: the covariance matrix is not positive definite"),
        ("BR 0 1 0.1 2 0 1", "1: a standard deviation"),
        ("EDGE_PRIOR_SE2 0 1 2 3 1 0 0 1 0", "1: .*information"),
    ],
)
def test_a_bad_record_gives_its_line_and_cause(line, cause):
    with pytest.raises(ValueError, match=cause):
        read([line])
