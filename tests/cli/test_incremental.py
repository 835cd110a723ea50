"""`piazzi solve --incremental`, and the graph files of other programs."""

import lzma
import random
from pathlib import Path

import pytest
from support import data_path, piazzi, solve
from test_g2o import BEST_KNOWN, score


@pytest.mark.parametrize(
    ("name", "poses"), [("intel", 1728), ("CSAIL", 1045), ("smallGrid3D", 125)]
)
def test_a_replay_ends_at_the_optimum(name: str, poses: int) -> None:
    graph = str(data_path(f"pose_graphs/{name}.g2o.xz"))
    report = solve(graph, "--incremental", "--output", "out.g2o")
    assert len(report["update_seconds"]) == poses
    assert score("out.g2o", "out.g2o") == pytest.approx(BEST_KNOWN[name], rel=1e-3)


def test_a_replay_drops_false_closures() -> None:
    clean = lzma.decompress(data_path("pose_graphs/CSAIL.g2o.xz").read_bytes()).decode()
    Path("clean.g2o").write_text(clean)
    lines = clean.splitlines()
    information = " ".join(lines[-1].split()[6:])
    false = [
        f"EDGE_SE2 {a} {a + 317} 0.3 -0.2 {a / 200 - 2} {information}" for a in range(11, 700, 47)
    ]
    Path("a.g2o").write_text("\n".join(lines + false))
    report = solve("a.g2o", "--incremental", "--reject-outliers", "--output", "out.g2o")
    rejected = [edge["line"] for edge in report["rejected_edges"]]
    assert rejected == list(range(len(lines) + 1, len(lines) + len(false) + 1))
    assert score("out.g2o", "clean.g2o") == pytest.approx(BEST_KNOWN["CSAIL"], rel=1e-3)


def test_a_replay_changes_its_mind() -> None:
    """A road out and back with poor odometry. The first closure is false, but is predicted well."""
    loose, firm = "0.25 0 0 0.25 0 1000", "400 0 0 400 0 4000"
    lines = [f"EDGE_SE2 {i} {i + 1} {1 if i < 60 else -1} 0 0 {loose}" for i in range(120)]
    lines += [f"EDGE_SE2 40 70 0 0 0 {firm}"]
    lines += [
        f"EDGE_SE2 {i} {i + 2} {2 if i < 60 else -2} 0 0 {firm}"
        for i in [*range(0, 60, 2), *range(70, 119, 2)]
    ]
    lines += [f"EDGE_SE2 {120 - i} {i} 0 0 0 {firm}" for i in range(82, 121, 2)]
    lines += [f"EDGE_SE2 {i} {i + 3} -3 0 0 {firm}" for i in range(70, 117)]
    lines += [f"EDGE_SE2 {i} {i + 3} 3 0 0 {firm}" for i in range(57)]
    noise = random.Random(0)
    for k, line in enumerate(lines):
        words = line.split()
        for at, sigma in (3, 0.05), (4, 0.05), (5, 0.015):
            words[at] = str(float(words[at]) + noise.gauss(0, sigma))
        lines[k] = " ".join(words)
    Path("a.g2o").write_text("\n".join(lines))
    report = solve("a.g2o", "--incremental", "--reject-outliers")
    assert [(edge["from"], edge["to"]) for edge in report["rejected_edges"]] == [(40, 70)]


def test_offsets_and_cameras_are_written_back() -> None:
    lines = [
        "PARAMS_SE3OFFSET 3 0.5 0 0 0 0 0 1",
        "VERTEX_SE3:QUAT 0 0 0 0 0 0 0 1",
        "EDGE_SE3_TRACKXYZ 0 1 3 1 2 4 1 0 0 2 0 3",
        "VERTEX_SIM3:EXPMAP 5 0 0 0 1 2 3 0 500 510 320 240",
    ]
    Path("graph.txt").write_text("\n".join(lines))
    piazzi("solve", "graph.txt", "--output", "out.g2o", "--report", "page.html")
    assert Path("out.g2o").read_text().splitlines() == ["VERTEX_TRACKXYZ 1 1.5 2 4", *lines]


def test_false_factors_are_rejected() -> None:
    information = " ".join(
        "100" if row == column else "0" for row in range(7) for column in range(row, 7)
    )
    pairs = [(i, i + step) for step in (1, 3) for i in range(30 - step)]
    lines = [f"EDGE_SIM3:EXPMAP {a} {b} 0 0 0 {b - a} 0 0 0 {information}" for a, b in pairs]
    Path("a.g2o").write_text(
        "\n".join([*lines, f"EDGE_SIM3:EXPMAP 2 25 0 0 1 0 0 0 0.3 {information}"])
    )
    for more in [], ["--incremental"]:
        report = solve("a.g2o", "--reject-outliers", *more)
        assert report["rejected_edges"] == [{"from": 2, "to": 25, "line": len(lines) + 1}]
