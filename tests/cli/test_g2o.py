"""`piazzi solve` on g2o files."""

import lzma
import subprocess
import sys
from pathlib import Path

import pytest
from support import data_path, piazzi, solve

BEST_KNOWN = {
    "intel": 22.502348,
    "MIT": 20.581634,
    "CSAIL": 20.277564,
    "manhattan": 1774.5184,
    "city10000": 255.99258,
    "M3500": 68.956475,
    "dlr": 28430.176,
    "sphere2500": 363.57483,
    "parking-garage": 0.61934529,
    "torus3D": 7287.3732,
    "cubicle": 1189.9575,
    "smallGrid3D": 229.07689,
}
UNIT = "1 0 0 1 0 1"


def score(graph: str, edges: str) -> float:
    """The cost by a scorer that shares no code with the solver."""
    scorer = data_path("../tools/g2o_cost")
    return float(subprocess.check_output([sys.executable, scorer, graph, edges]))


def edges_of(path: str) -> list[list[float]]:
    rows = (line.split() for line in Path(path).read_text().splitlines())
    return [[float(word) for word in row[1:]] for row in rows if row and row[0].startswith("EDGE")]


@pytest.mark.parametrize("name", BEST_KNOWN)
def test_reaches_the_best_known_cost(name: str) -> None:
    source = data_path(f"pose_graphs/{name}.g2o.xz")
    report = solve(source, "--output", "out.g2o")
    assert report["termination"] == "converged"
    assert report["final_cost"] == pytest.approx(BEST_KNOWN[name], rel=1e-4)

    Path("in.g2o").write_bytes(lzma.decompress(source.read_bytes()))
    assert edges_of("out.g2o") == edges_of("in.g2o")
    if name == "cubicle":  # The scorer does not clamp.
        assert "5021 edges is indefinite" in report["warnings"][0]
    else:
        assert score("out.g2o", "in.g2o") == pytest.approx(report["final_cost"], rel=1e-8)


def test_knows_a_graph_by_its_contents() -> None:
    Path("graph.txt").write_text(f"# no vertices\nEDGE_SE2 0 1 1 0 0 {UNIT}\n")
    assert "2 planar poses, 1 edges" in piazzi("info", "graph.txt").stdout
    assert solve("graph.txt", "--start", "file")["start"] == "file"


def test_reports_the_rejected_edges() -> None:
    lines = [f"EDGE_SE2 {i} {i + 1} 1 0 0 900 0 0 900 0 900" for i in range(10, 15)]
    lines += [f"EDGE_SE2 10 13 3 0 0 {UNIT}", "EDGE_SE2 15 11 4 3 1 900 0 0 900 0 900"]
    Path("a.g2o").write_text("\n".join(lines))
    report = solve("a.g2o", "--reject-outliers")
    assert report["rejected_edges"] == [{"from": 15, "to": 11, "line": 7}]
    assert report["final_cost"] < 1e-12


def test_warns_of_a_vertex_that_no_line_defines() -> None:
    Path("a.g2o").write_text(f"VERTEX_SE2 0 0 0 0\nEDGE_SE2 0 17 1 0 0 {UNIT}\n")
    assert "vertex 17" in piazzi("solve", "a.g2o").stderr


def test_a_bad_file_is_named_and_leaves_no_output() -> None:
    Path("a.g2o").write_text("VERTEX_SE2 0 0 0 0\nVERTEX_CAM 1 0 0 0\n")
    message = piazzi("solve", "a.g2o", "--output", "out.g2o", status=2).stderr
    assert "a.g2o:2: unknown tag" in message
    assert "VERTEX_CAM" in message
    assert not Path("out.g2o").exists()
