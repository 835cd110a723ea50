"""`piazzi deconvolve` and `piazzi tune`, on files that other programs write and read."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import png
import pytest
import tifffile
from scipy import ndimage
from support import PROGRAM, ROOT, data_path, piazzi

LUCY = ("--method", "richardson-lucy")


def save(name, pixels):
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    if name.endswith(".png"):
        mode = ["L", "LA", "RGB", "RGBA"][channels - 1] + f";{8 * pixels.itemsize}"
        png.from_array(pixels.reshape(len(pixels), -1), mode).save(name)
    else:
        tifffile.imwrite(
            name,
            pixels,
            photometric="rgb" if channels > 2 else "minisblack",
            extrasamples=["unassalpha"] * (1 - channels % 2),
            planarconfig="contig" if channels > 1 else None,
        )


def load(name):
    if not str(name).endswith(".png"):
        return tifffile.imread(name)
    width, height, rows, info = png.Reader(bytes=Path(name).read_bytes()).read()
    shape = (height, width) if info["planes"] == 1 else (height, width, -1)
    return np.array(list(rows), f"uint{info['bitdepth']}").reshape(shape)


def deconvolve(name, *arguments):
    output = "out" + Path(name).suffix
    piazzi("deconvolve", name, "--output", output, "--report", "report.json", *arguments)
    return load(output)


def report():
    return json.loads(Path("report.json").read_text())


def blocks(*shape):
    """Squares of 8 pixels with random levels."""
    levels = np.random.default_rng(1).uniform(0.2, 0.8, (shape[0] // 8, shape[1] // 8, *shape[2:]))
    return levels.repeat(8, 0).repeat(8, 1)


def noisy(image, deviation):
    return (image + np.random.default_rng(2).normal(0, deviation, image.shape)).astype(np.float32)


def decibels(image, truth):
    return -10 * np.log10(np.mean((image - truth) ** 2))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("name", "depth"),
    [("a.png", "u1"), ("a.png", "u2"), ("a.tif", "u1"), ("a.tif", "u2"), ("a.tif", "f4")],
)
def test_keeps_depth_and_alpha_and_sharpens_each_colour(name, depth, channels):
    white = 1 if depth == "f4" else np.iinfo(depth).max
    truth = blocks(40, 56, channels)
    observed = (white * noisy(ndimage.gaussian_filter(truth, (1.5, 1.5, 0)), 0.003)).astype(depth)
    save(name, observed.squeeze())
    restored = np.atleast_3d(deconvolve(name, "--sigma", 1.5))
    assert (restored.dtype, restored.shape) == (observed.dtype, observed.shape)
    colours = 3 if channels > 2 else 1
    assert np.array_equal(restored[..., colours:], observed[..., colours:])
    for k in range(colours):
        before, after = (decibels(x[..., k] / white, truth[..., k]) for x in (observed, restored))
        assert after > before + 5


@pytest.mark.parametrize(("edge", "mode"), [("replicate", "nearest"), ("reflect", "reflect")])
def test_richardson_lucy_matches_scipy(edge, mode):
    observed = noisy(blocks(48, 64), 0.01)
    save("a.tif", observed)
    psf = np.random.default_rng(3).random((5, 7))
    np.save("psf.npy", psf)
    psf /= psf.sum()
    gaussian = lambda x: ndimage.gaussian_filter(x, 1.3, mode=mode)  # noqa: E731
    for flags, blur, mirrored in [
        (("--sigma", 1.3), gaussian, gaussian),
        (
            ("--psf", "psf.npy"),
            lambda x: ndimage.convolve(x, psf, mode=mode),
            lambda x: ndimage.correlate(x, psf, mode=mode),
        ),
    ]:
        x = observed.astype(float)
        for _ in range(10):
            x *= mirrored(observed / blur(x))
        restored = deconvolve("a.tif", *flags, *LUCY, "--edge", edge, "--max-iterations", 10)
        assert np.abs(restored - x).max() < 1e-5


def test_undoes_a_motion_given_as_a_picture():
    truth, psf = blocks(64, 64), np.zeros((7, 9, 3), np.uint8)
    psf[3, 4:], psf[:4, 4] = 255, 128
    save("psf.png", psf)
    observed = noisy(ndimage.convolve(truth, psf[..., 0] / psf[..., 0].sum()), 0.002)
    save("a.tif", observed)
    assert decibels(deconvolve("a.tif", "--psf", "psf.png"), truth) > decibels(observed, truth) + 12


def test_estimates_sigma_and_the_noise():
    truth = load(data_path("images/camera.png")) / 255
    observed = noisy(ndimage.gaussian_filter(truth, 2), 0.01)
    save("a.tif", observed)
    assert decibels(deconvolve("a.tif", "--sigma", "auto"), truth) > decibels(observed, truth) + 1.5
    assert report()["sigma"] == pytest.approx(2, rel=0.12)
    assert report()["noise"] == pytest.approx(0.01, rel=0.05)


def test_a_tiff_whose_zero_is_white_stays_so():
    tifffile.imwrite("a.tif", np.full((9, 9), 40, np.uint8), photometric="miniswhite")
    assert (deconvolve("a.tif", "--sigma", 1) == 40).all()
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE


def test_the_manual_is_true():
    manual = (ROOT / "docs" / "images.md").read_text()
    save("photo.png", (255 * ndimage.gaussian_filter(blocks(48, 48), 2)).astype(np.uint8))
    save("shake.png", 255 * np.eye(3, dtype=np.uint8))
    for line in re.findall(r"^piazzi (.*)", manual, re.MULTILINE):
        piazzi(*line.split())
    assert report()["sigma"] > 0
    flags = re.findall(r"--[a-z-]+", piazzi("deconvolve", "--help").stdout)
    common = piazzi("solve", "--help").stdout
    assert [flag for flag in flags if flag not in manual + common] == []
    example = " ".join((ROOT / "examples/imaging/deconvolution.cc").read_text().split())
    for block in re.findall(r"```cpp\n(.*?)```", manual, re.DOTALL):
        assert " ".join(block.split()) in example
    output = subprocess.check_output(PROGRAM.with_name("example_deconvolution"), text=True)
    noise, mean, before, after = map(float, re.findall(r"\d\.\d+", output))
    assert (noise, mean) == pytest.approx((0.01, 0.5), rel=0.05)
    assert after < before / 2


def test_pages_do_not_mix():
    pages = noisy(np.moveaxis(blocks(24, 32, 5), 2, 0), 0.01)
    tifffile.imwrite("stack.tif", pages, photometric="minisblack")
    save("page.tif", pages[3])
    flags = ("--sigma", 1, *LUCY)
    assert np.array_equal(deconvolve("stack.tif", *flags)[3], deconvolve("page.tif", *flags))


@pytest.mark.parametrize("method", [(), LUCY])
def test_nan_does_not_spread(method):
    image = blocks(32, 32).astype(np.float32)
    image[5, 5], image[20, 31] = np.nan, np.inf
    save("a.tif", image)
    assert np.isfinite(deconvolve("a.tif", "--sigma", 1, *method)).all()
    assert report()["unusable_pixels"] == 2


@pytest.mark.parametrize("method", [(), LUCY])
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (1, 1, 4), (50, 1, 3)])
def test_one_pixel_row_or_column(shape, method):
    image = np.full(shape, 77, np.uint8)
    save("a.png", image)
    assert np.array_equal(deconvolve("a.png", "--sigma", 2, *method), image)


@pytest.mark.parametrize("channels", [3, 4])
def test_an_array_with_its_colours_last_is_a_colour_image(channels):
    image = (255 * blocks(24, 32, channels)).astype(np.uint8)
    save("a.png", image)
    np.save("a.npy", image)
    piazzi("deconvolve", "a.npy", "--sigma", 1, "--output", "out.npy")
    assert np.array_equal(np.load("out.npy"), deconvolve("a.png", "--sigma", 1))


@pytest.mark.parametrize("byteorder", "<>")
def test_imagej_stack_without_pages_keeps_its_images_and_spacing(byteorder):
    stack = (1000 * blocks(24, 32, 5)).astype(np.uint16).transpose(2, 0, 1)
    tifffile.imwrite("paged.tif", stack)
    expected = deconvolve("paged.tif", "--sigma", 1)
    fields = {"axes": "ZYX", "unit": "um", "spacing": 0.3}
    options = {"imagej": True, "truncate": True, "resolution": (10, 5), "metadata": fields}
    tifffile.imwrite("a.tif", stack, byteorder=byteorder, **options)
    assert np.array_equal(deconvolve("a.tif", "--sigma", 1), expected)
    with tifffile.TiffFile("out.tif") as tiff:
        assert tiff.imagej_metadata["unit"] == "mm"
        assert tiff.imagej_metadata["spacing"] == pytest.approx(3e-4)
        assert tiff.pages[0].resolution == pytest.approx((1e4, 5e3))

    Path("cut.tif").write_bytes(Path("a.tif").read_bytes()[:-1000])
    refused = piazzi("deconvolve", "cut.tif", "--sigma", 1, "-o", "out.tif", status=2)
    assert "cut short" in refused.stderr
    tifffile.imwrite("one.tif", stack[0], description="ImageJ=1.54\nimages=5\n", metadata=None)
    assert deconvolve("one.tif", "--sigma", 1).shape == (24, 32)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.png --sigma 0", "above 0"),
        ("a.png --sigma=-1", "above 0"),
        ("a.png --sigma nan", "above 0"),
        ("a.png --sigma 1000", "at most 200"),
        ("a.png --sigma auto", "16 x 16"),
        ("a.png", "one of --sigma"),
        ("a.png --sigma 1 --psf a.png", "one of --sigma"),
        ("a.png --psf zero.npy", "sums to zero"),
        ("a.png --psf large.npy", "(9 x 3) exceeds the image (8 x 8)"),
        ("a.png --psf stack.npy", "not a stack"),
        ("a.png --psf out.png", "would replace the point-spread function"),
        ("a.png --psf missing.png", "missing.png"),
        ("a.png --sigma 1 --damping 1", "--damping is for --method richardson_lucy"),
        ("float.tif --sigma 1", "PNG holds no floats"),
        ("missing.png --sigma 1", "missing.png"),
        ("cut.png --sigma 1", "cut.png"),
        ("cut.tif --sigma 1", "cut.tif"),
        ("flipped.png --sigma 1", "flipped.png"),
        ("empty.png --sigma 1", "empty.png"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_output(arguments, cause):
    image = np.random.default_rng(1).random((8, 8), np.float32)
    save("a.png", (255 * image).astype(np.uint8))
    save("float.tif", image)
    np.save("zero.npy", [[1.0, -1.0]])
    np.save("large.npy", np.ones((3, 9)))
    np.save("stack.npy", np.ones((2, 2, 2)))
    whole = Path("a.png").read_bytes()
    Path("cut.png").write_bytes(whole[:-40])
    Path("cut.tif").write_bytes(Path("float.tif").read_bytes()[:-40])
    Path("flipped.png").write_bytes(whole[:70] + bytes([whole[70] ^ 1]) + whole[71:])
    Path("empty.png").touch()
    Path("out.png").write_bytes(whole)
    assert cause in piazzi("deconvolve", *arguments.split(), "-o", "out.png", status=2).stderr
    assert Path("out.png").read_bytes() == whole


@pytest.mark.parametrize("kind", ["png", "plain", "deflated", "tiled", "unknown codec"])
def test_a_header_that_claims_more_than_its_file_holds_is_refused(kind):
    name, side = "a.png" if kind == "png" else "a.tif", 1 << 19
    blank = np.zeros((2048, 2048), np.uint8)  # Nothing packs better, and it must still be read.
    if kind == "png":
        save(name, blank)
    else:
        compression, tile = None if kind == "plain" else "zlib", (16, 16) * (kind == "tiled")
        tifffile.imwrite(name, blank, compression=compression, tile=tile or None, metadata=None)
    assert not deconvolve(name, "--sigma", 1, *LUCY, "--max-iterations", 1).any()
    if kind == "png":
        chunks = list(png.Reader(bytes=Path(name).read_bytes()).chunks())
        chunks[0] = (b"IHDR", 2 * side.to_bytes(4, "big") + chunks[0][1][8:])
        with Path(name).open("wb") as file:
            png.write_chunks(file, chunks)
    else:
        with tifffile.TiffFile(name, mode="r+") as file:
            if kind == "unknown codec":
                file.pages[0].tags["Compression"].overwrite(256)
            tags = ["TileWidth", "TileLength"] if kind == "tiled" else ["ImageWidth"]
            for tag in tags:
                file.pages[0].tags[tag].overwrite(side if kind == "tiled" else side << 8, dtype=4)
    error = piazzi("deconvolve", name, "--sigma", 1, "-o", "b.tif", status=2).stderr
    assert "that its header claims" in error


def test_tune_needs_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("PIAZZI_CACHE", "cache")
    assert "tune needs a GPU" in piazzi("tune", status=2).stderr
    assert not Path("cache").exists()


def test_tune_keeps_shapes_that_later_runs_use(monkeypatch):
    if "GPU: none" in piazzi("info").stdout:
        pytest.skip("no GPU")
    monkeypatch.setenv("PIAZZI_CACHE", "cache")
    save("a.tif", noisy(blocks(200, 304), 0.01))
    flags = ("--sigma", 1, "--device", "gpu")
    untuned = deconvolve("a.tif", *flags)
    print(piazzi("tune").stdout)
    [cache] = Path("cache").iterdir()
    for kernel in ["schur_product", "project", "back_project", "tv", "narrow_blur", "wide_blur"]:
        assert f"kernel {kernel} " in cache.read_text()
    assert np.array_equal(deconvolve("a.tif", *flags), untuned)
    assert report()["warnings"] == []
    cache.write_text(cache.read_text()[:30])
    assert np.array_equal(deconvolve("a.tif", *flags), untuned)
    assert "the tuning cache is ignored" in report()["warnings"][0]
