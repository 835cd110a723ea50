"""The HTML report, from the command and from Python, in headless Chromium."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from recipes import reprojection_errors, ring_graph, small_geometry, small_scene
from support import data_path, solve
from support import piazzi as command

import piazzi

# The number of pixels of each canvas that are brighter than its background, and their sum.
INK = """selector => [...document.querySelectorAll(selector)].map(canvas => {
  const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let count = 0, sum = 0;
  for (let i = 0; i < data.length; i += 4) {
    count += data[i + 1] > 60;
    sum += data[i + 1] * (i % 1009);
  }
  return {count, sum};
})"""
MARKUP = "<img src=x onerror=alert(1)>\"'&amp;<!--<script>${x}"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if shutil.which("chromium") is None:
        pytest.skip("no chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser):
    """Opens a file. Any error, dialog or request for another file fails the test."""
    page = browser.new_page(offline=True, viewport={"width": 1100, "height": 900})
    faults = []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog), dialog.dismiss()))
    page.on("console", lambda message: message.type != "error" or faults.append(message))
    page.on("request", lambda request: request.url.endswith(".html") or faults.append(request))

    def open_page(source):
        if isinstance(source, piazzi.Result):
            source.save_report("report.html")
        path = Path(source if isinstance(source, str) else "report.html")
        assert b"nan," not in path.read_bytes().split(b"<style>")[1].split(b"<script>")[0]
        page.goto(path.resolve().as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def rows(page, section):
    return [row.split("\t") for row in page.locator(f"#{section} > table tr").all_inner_texts()]


def test_a_scene(show):
    scene = small_scene()
    scene.pixels[77] += 300
    piazzi.write_bal(scene, "scene.txt")
    expected = solve("scene.txt", "--loss", "cauchy:2", "--output", "solved.txt")
    command("solve", "scene.txt", "--loss", "cauchy:2", "--report", "scene.html")
    page = show("scene.html")

    assert f"{expected['final_cost']:.5g}" in page.inner_text("header")
    assert page.locator("#cost circle").count() == len(expected["iterations"])
    assert dict(rows(page, "plan"))["Reason"] == expected["plan"]["reason"]
    assert sum(int(row[-1][:-1]) for row in rows(page, "time")) == pytest.approx(100, abs=3)
    assert "Free gauge" in page.inner_text("#warnings")
    errors = np.linalg.norm(reprojection_errors(*piazzi.read_bal("solved.txt")), axis=1)
    worst = [
        [f"point {scene.point_indices[i]} in camera {scene.camera_indices[i]}", f"{errors[i]:.4g}"]
        for i in np.argsort(-errors)[:10]
    ]
    assert rows(page, "worst") == worst
    before, after = (
        page.locator(f"#histogram path.{name}").bounding_box() for name in ("before", "after")
    )
    assert min(before["height"], after["height"]) > 50

    drawn = page.evaluate(INK, ".scene")
    assert min(panel["count"] for panel in drawn) > 500
    assert drawn[0] != drawn[1]
    page.locator(".scene").first.drag_to(
        page.locator(".scene").first, target_position={"x": 40, "y": 40}
    )
    page.wait_for_function(f"({INK})('.scene')[1].sum !== {drawn[1]['sum']}")
    page.locator(".scene").first.dblclick()
    assert page.evaluate(INK, ".scene") == drawn

    page = show(piazzi.bundle_adjust(*scene, loss="cauchy", loss_scale=2))
    assert (rows(page, "worst"), page.evaluate(INK, ".scene")) == (worst, drawn)
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_weak_geometry_is_explained():
    camera = [0.01, 0, 0, 0, 0, 0, 500, 0, 0]
    cameras = np.array([camera] * 4)
    cameras[1, 3] = 0.01
    points = [[0, 0, -5], [1, 0, 5], [0, 1, -5], [9, 9, 9]]
    page = piazzi.bundle_adjust(
        cameras, points, [0, 1, 0, 1, 2], [0, 0, 1, 1, 2], np.zeros((5, 2)), max_iterations=0
    ).to_html()
    for words in (
        "stopped before any tolerance was met",
        "2 groups that share no point",
        "behind their cameras, which cannot be right: 2 of 5, such as point 1 in camera 0",
        "stay as they are: 1 of 4, such as camera 3",
        "depth is arbitrary: 1 of 4, such as point 2",
        "depth is uncertain: 2 of 4, such as point 0",
    ):
        assert words in page


def test_gauge_and_conditioning_are_explained():
    matrix = np.array([[1, 1, 0, 0, 0], [1, 1 + 1e-5, 0, 0, 0], [0, 0, 1, -1, 0], [0, 0, 0, 0, 1]])
    page = piazzi.least_squares(lambda x: matrix @ x - 1, np.zeros(5), lambda x: matrix).to_html()
    gauge, conditioning = page.split("Free gauge: in 1 direction ")[1].split("Poor conditioning")
    assert "affects x[2], x[3]." in gauge
    assert "affects x[0], x[1]." in conditioning
    assert "Warnings" not in piazzi.least_squares(lambda x: x - 1, [0, 0]).to_html()


def test_a_trajectory(show):
    Path("parts.g2o").write_text("EDGE_SE2 0 1 1 0 0 1 0 0 1 0 1\nEDGE_SE2 5 6 1 0 0 5 0 0 5 0 0\n")
    command("solve", "parts.g2o", "--report", "parts.html")
    page = show("parts.html")
    assert "the graph is in pieces" in page.inner_text("#warnings")
    assert "affects vertex 6" in page.inner_text("#warnings")
    assert rows(page, "worst")[0][0].endswith("(line 1)")
    page = show(piazzi.solve_pose_graph(ring_graph()[0]))
    assert page.locator("#warnings").count() == 0
    assert min(panel["count"] for panel in page.evaluate(INK, ".scene")) > 1000


def test_a_volume(show):
    command("generate", "scan", "--size", 24, "--views", 20, "--output", "scan.toml")
    command(
        "reconstruct", "scan.toml", "-o", "volume.npy", "--method", "fbp", "--report", "scan.html"
    )
    page = show("scan.html")
    drawn = page.evaluate(INK, ".stack")
    assert len(drawn) == 3
    assert min(panel["count"] for panel in drawn) > 20
    page.locator("input").first.fill("6")
    assert page.evaluate(INK, ".stack")[0] != drawn[0]
    assert "z = 6 of" in page.inner_text("#pictures")

    scan, _ = piazzi.tomography.simulate_scan(small_geometry())
    scan.projections[11, 3, 5] += 50
    page = show(piazzi.reconstruct(scan, method="sirt", max_iterations=3))
    assert rows(page, "worst")[0][0] == "view 11, row 3, column 5"


def test_an_image(show):
    image = np.kron(np.random.default_rng(1).random((4, 60, 3)), np.ones((10, 10, 1)))
    np.save("image.npy", image[..., 0].astype(np.float32))
    command("deconvolve", "image.npy", "--sigma", 1, "-o", "sharp.npy", "--report", "image.html")
    for source in "image.html", piazzi.deconvolve(image, 1, method="richardson_lucy"):
        before, after = show(source).evaluate(INK, ".stack")
        assert before != after
        assert after["count"] > 2000


def test_names_stay_text(show):
    folder = Path(MARKUP + "\n" + os.fsdecode(b"caf\xe9 \xe2\x82\xac"))
    shutil.copytree(data_path("colmap/crane_mast"), folder, copy_function=shutil.copyfile)
    images = folder / "images.txt"
    name = "</td></script>" + MARKUP.replace(" ", "/")
    images.write_text(images.read_text().replace(".jpg", name).replace(".JPG", name))
    command("solve", folder, "--report", "model.html")
    for source in "model.html", piazzi.adjust_colmap(folder):
        page = show(source)
        assert page.inner_text("h1") == page.title() == MARKUP + " caf\ufffd \N{EURO SIGN}"
        assert all(row[0].endswith(name) for row in rows(page, "worst"))
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
        assert page.evaluate(INK, ".scene")[1]["count"] > 500


def test_a_notebook_shows_the_same_page(show):
    problem = piazzi.Problem()
    poses = problem.add_variables(ring_graph()[0].poses, manifold="se2", name=MARKUP)
    problem.add_residuals(piazzi.residuals.Between(), poses[:-1], poses[1:], data=[1, 0, 0.1])
    result = problem.solve()
    alone = show(result)
    text, drawn = alone.inner_text("main"), alone.evaluate(INK, ".scene")
    assert MARKUP + "[0]" in text
    assert drawn[1]["count"] > 500
    Path("notebook.html").write_text(f"<style></style><h1>Notes</h1>{result._repr_html_() * 2}")
    notebook = show("notebook.html")
    assert notebook.locator("h1").count() == 1
    for frame in notebook.frames[1:]:
        frame.frame_element().scroll_into_view_if_needed()
        assert frame.inner_text("main") == text
        frame.wait_for_function(f"({INK})('.scene')[1].count > 500")


@pytest.mark.parametrize("count", [0, 1])
def test_next_to_nothing_still_makes_a_page(show, count):
    cameras = [[0, 0, 0, 0, 0, 0, 1, 0, 0]]
    result = piazzi.bundle_adjust(
        cameras, [[0, 0, -1]], [0] * count, [0] * count, np.zeros((count, 2))
    )
    assert len(rows(show(result), "worst")) == count


def test_the_size_is_bounded():
    scene = piazzi.generate_scene(cameras=60, points=150000, observations=320000)
    page = piazzi.bundle_adjust(*scene, max_iterations=0).to_html()
    assert "An even sample is shown" in page
    assert len(page) < 2.5e6


def test_a_report_that_cannot_be_written():
    piazzi.write_bal(small_scene(), "scene.txt")
    assert "missing" in command("solve", "scene.txt", "--report", "missing/a.html", status=2).stderr
    with pytest.raises(ValueError, match="missing"):
        piazzi.bundle_adjust(*small_scene()).save_report("missing/a.html")
