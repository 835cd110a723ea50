"""What the headers of image files say of axes, sizes and grey values."""

import gzip
import json
import zlib
from pathlib import Path

import numpy as np
import png
import pydicom
import pytest
import tifffile
from PIL import Image, ImageCms
from scans import GOOD, PARALLEL, describe, fbp, refusal
from support import piazzi

STACK = np.random.default_rng(0).integers(100, 200, (5, 2, 8, 12)).astype("u2")


def copy(name, output, *flags):
    """Deconvolves with a point, which changes no value."""
    np.save("point.npy", [[1.0]])
    flags = ("--psf", "point.npy", "--method", "richardson_lucy", "--max-iterations", 1, *flags)
    piazzi("deconvolve", name, "--output", output, *flags)
    return output


def refused(name):
    return piazzi("deconvolve", name, "--sigma", 1, "--output", "out.tif", status=2).stderr


@pytest.mark.parametrize("axes", ["ZCYX", "TZYX", "TCYX"])
def test_an_imagej_hyperstack_keeps_its_axes_and_sizes(axes):
    fields = {"axes": axes, "unit": "um", "zunit": "nm", "spacing": 300, "xorigin": 4}
    tifffile.imwrite("a.tif", STACK, imagej=True, resolution=(10, 5), metadata=fields)
    with tifffile.TiffFile(copy("a.tif", "out.tif")) as file:
        assert file.series[0].axes == axes
        np.testing.assert_array_equal(file.asarray(), STACK)
        assert file.imagej_metadata["spacing"] == pytest.approx(3e-4)
        assert file.imagej_metadata["xorigin"] == 4
        assert file.pages[0].resolution == pytest.approx((1e4, 5e3))
    np.testing.assert_array_equal(np.load(copy("a.tif", "out.npy")), STACK)


@pytest.mark.parametrize(("axes", "output"), [("CZYX", "out.tif"), ("ZCYX", "out.ome.tif")])
def test_ome_keeps_its_axes_and_sizes(axes, output):
    sizes = {
        "PhysicalSizeX": 0.1,
        "PhysicalSizeY": 0.2,
        "PhysicalSizeZ": 500,
        "PhysicalSizeZUnit": "nm",
    }
    tifffile.imwrite("a.ome.tif", STACK, metadata={"axes": axes, **sizes})
    with tifffile.TiffFile(copy("a.ome.tif", output)) as file:
        assert file.series[0].axes == axes
        np.testing.assert_array_equal(file.asarray(), STACK)
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert [pixels[f"PhysicalSize{axis}"] for axis in "XYZ"] == pytest.approx([0.1, 0.2, 0.5])


def test_ome_sizes_reach_imagej_and_unnamed_axes_survive():
    tifffile.imwrite(
        "a.ome.tif", STACK[0, 0], metadata={"PhysicalSizeX": 0.1, "PhysicalSizeY": 0.2}
    )
    with tifffile.TiffFile(copy("a.ome.tif", "out.tif")) as file:
        assert file.pages[0].resolution == pytest.approx((1e4, 5e3))
    tifffile.imwrite("b.tif", STACK)
    np.testing.assert_array_equal(tifffile.imread(copy("b.tif", "out.tif")), STACK)


def test_imagej_calibrates_values():
    tifffile.imwrite("a.tif", STACK[0, 0], imagej=True, metadata={"cf": 0, "c0": -50, "c1": 2})
    np.testing.assert_allclose(np.load(copy("a.tif", "out.npy")), 2.0 * STACK[0, 0] - 50, rtol=1e-5)
    tifffile.imwrite("a.tif", STACK[0, 0], imagej=True, metadata={"cf": 4, "c0": 1, "c1": 2})
    assert "cf=4" in refused("a.tif")


def test_tiff_samples_that_are_no_grey_values():
    tifffile.imwrite("a.tif", STACK[0, 0].astype("c8"))
    assert "SampleFormat" in refused("a.tif")
    tifffile.imwrite("a.tif", STACK[0], photometric="minisblack", planarconfig="separate")
    assert "ExtraSamples" in refused("a.tif")
    tifffile.imwrite(
        "a.tif",
        np.full((8, 8, 4), (20, 30, 40, 51), "u1"),
        photometric="rgb",
        extrasamples=["assocalpha"],
    )
    assert list(tifffile.imread(copy("a.tif", "out.tif"))[0, 0]) == [100, 150, 200, 51]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_shown_as_before(orientation):
    tifffile.imwrite("a.tif", STACK[0, 0].astype("u1"), extratags=[(274, "H", 1, orientation)])
    turns = [
        None,
        None,
        "FLIP_LEFT_RIGHT",
        "ROTATE_180",
        "FLIP_TOP_BOTTOM",
        "TRANSPOSE",
        "ROTATE_270",
        "TRANSVERSE",
        "ROTATE_90",
    ]
    shown = Image.fromarray(STACK[0, 0].astype("u1"))
    shown = shown.transpose(Image.Transpose[turns[orientation]]) if orientation > 1 else shown
    np.testing.assert_array_equal(Image.open(copy("a.tif", "out.png")), shown)
    with tifffile.TiffFile(copy("a.tif", "out.tif")) as file:
        assert file.pages[0].tags.valueof("Orientation", 1) == orientation


def test_monochrome1_stays_white_at_zero():
    data = pydicom.Dataset()
    data.SOPClassUID, data.PixelSpacing = pydicom.uid.SecondaryCaptureImageStorage, [0.2, 0.1]
    data.set_pixel_data(STACK[0, 0], "MONOCHROME1", 16)
    data.save_as("a.dcm", enforce_file_format=True)
    with tifffile.TiffFile(copy("a.dcm", "out.tif")) as file:
        assert file.pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE
        assert file.pages[0].resolution == pytest.approx((10, 5))
        np.testing.assert_array_equal(file.asarray(), STACK[0, 0])
    np.testing.assert_array_equal(Image.open(copy("a.dcm", "out.png")), 65535 - STACK[0, 0])


def test_a_png_keeps_its_gamma_and_its_pixel_size():
    with Path("a.png").open("wb") as file:
        options = {
            "gamma": 0.5,
            "x_pixels_per_unit": 900,
            "y_pixels_per_unit": 800,
            "unit_is_meter": True,
        }
        png.Writer(12, 8, greyscale=True, bitdepth=16, **options).write(file, STACK[0, 0].tolist())
    info = png.Reader(bytes=Path(copy("a.png", "out.png")).read_bytes()).read()[3]
    assert (info["gamma"], tuple(info["physical"])) == (0.5, (900, 800, True))
    assert "gAMA" in refusal("a.png")


@pytest.mark.parametrize("source", ["a.png", "a.tif"])
@pytest.mark.parametrize("target", ["out.png", "out.tif"])
def test_a_colour_profile_is_kept(source, target):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGB", (12, 8), "teal").save(source, icc_profile=profile)
    assert Image.open(copy(source, target)).info["icc_profile"] == profile


VOLUME = STACK[:, 0]
TEXT = " ".join(map(str, VOLUME.ravel())).encode()


def write_meta(samples, name="a.mha", data="LOCAL", **fields):
    fields = {"NDims": 3, "DimSize": "12 8 5", "ElementType": "MET_USHORT", **fields}
    header = "".join(f"{key} = {value}\n" for key, value in fields.items())
    Path(name).write_bytes(f"{header}ElementDataFile = {data}\n".encode() + samples)
    return name


def write_nrrd(samples, *lines, sizes="12 8 5"):
    header = [
        "NRRD0004",
        "type: ushort",
        "dimension: 3",
        f"sizes: {sizes}",
        "endian: little",
        *lines,
    ]
    Path("a.nrrd").write_bytes("\n".join([*header, "", ""]).encode() + samples)
    return "a.nrrd"


@pytest.mark.parametrize(
    "write",
    [
        lambda: write_meta(TEXT, BinaryData=False),
        lambda: write_meta(zlib.compress(VOLUME.tobytes()), CompressedData=True),
        lambda: write_meta(b"", "a.mhd", "Samples.raw", HeaderSize=3),
        lambda: write_meta(b"", "a.mhd", "Samples.raw", HeaderSize=-1),
        lambda: write_meta(
            (2 * VOLUME - 20).tobytes(),
            ElementToIntensityFunctionSlope=0.5,
            ElementToIntensityFunctionOffset=10,
        ),
        lambda: write_nrrd(TEXT, "encoding: ascii"),
        lambda: write_nrrd(gzip.compress(VOLUME.tobytes()), "encoding: gzip"),
    ],
)
def test_ways_to_store_a_volume(write):
    Path("Samples.raw").write_bytes(b"abc" + VOLUME.tobytes())
    np.testing.assert_allclose(np.load(copy(write(), "out.npy")), VOLUME, rtol=1e-5)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda: write_meta(TEXT[:-8], BinaryData=False), "cut short"),
        (lambda: write_meta(VOLUME.tobytes(), BinaryData=False), "numbers in text"),
        (lambda: write_meta(zlib.compress(VOLUME.tobytes())[:-2], CompressedData=True), "damaged"),
        (lambda: write_meta(b"", data="LIST"), "ElementDataFile"),
        (lambda: write_meta(VOLUME.tobytes(), DistanceUnits="ell"), "DistanceUnits"),
        (lambda: write_nrrd(b"", "encoding: hex"), "encoding"),
        (
            lambda: write_nrrd(VOLUME.tobytes(), "encoding: raw", "kinds: list domain domain"),
            "kinds",
        ),
        (lambda: np.save("a.npy", VOLUME.astype("c8")) or "a.npy", "descr"),
    ],
)
def test_volumes_that_cannot_be_read(write, cause):
    assert cause in refused(write())


def test_a_volume_keeps_its_place_and_its_directions():
    place = {"Position": "1 2 3", "ElementSize": "2 3 4", "TransformMatrix": "0 1 0 -1 0 0 0 0 1"}
    copy(copy(write_meta(VOLUME.tobytes(), **place), "between.nrrd"), "out.nrrd")
    header = Path("out.nrrd").read_bytes().split(b"\n\n")[0].decode()
    assert "space: left-posterior-superior" in header
    assert "directions: (0,2,0) (-3,0,0) (0,0,4)\nspace origin: (1,2,3)" in header


def test_plain_views_give_their_pixel_size_and_orientation():
    views = PARALLEL.line_integrals().astype("f4")
    options = {"resolution": (20, 20), "resolutionunit": "centimeter", "photometric": "minisblack"}
    tifffile.imwrite(
        "views.tif", np.rot90(views, 1, (1, 2)), extratags=[(274, "H", 1, 6)], **options
    )
    assert PARALLEL.error(fbp("views.tif")) < GOOD
    assert fbp(describe(projections="views.tif", angles="{step = 3}", voxel_size=2)).shape == (
        6,
        24,
        24,
    )
    fields = {"DimSize": "48 12 60", "ElementType": "MET_FLOAT", "ElementSpacing": "0.5 0.5 1"}
    assert (
        PARALLEL.error(
            fbp(
                write_meta(views[:, ::-1].tobytes(), TransformMatrix="1 0 0 0 -1 0 0 0 1", **fields)
            )
        )
        < GOOD
    )
    np.save("views.npy", views[:, :, ::-1])
    assert (
        PARALLEL.error(
            fbp(
                describe(
                    projections="views.npy", angles="{step = 3}", pixel_size=0.5, flip="columns"
                )
            )
        )
        < GOOD
    )
    np.save("views.npy", views.reshape(30, 2, 12, 48))
    assert "more than one axis of frames" in refusal("views.npy")


def test_clipped_pixels_are_counted_and_floats_keep_them():
    image = np.zeros((16, 16), "u1")
    image[4:12, 4:12] = 250
    tifffile.imwrite("a.tif", image)
    flags = (
        "deconvolve",
        "a.tif",
        "--sigma",
        1,
        "--method",
        "richardson_lucy",
        "--report",
        "report.json",
    )
    piazzi(*flags, "--output", "floats.tif", "--float")
    assert json.loads(Path("report.json").read_text())["clipped_pixels"] == 0
    floats = tifffile.imread("floats.tif")
    result = piazzi(*flags, "--output", "bytes.tif")
    assert (
        json.loads(Path("report.json").read_text())["clipped_pixels"] == (floats >= 255.5).sum() > 0
    )
    assert "--float" in result.stdout + result.stderr
    np.testing.assert_array_equal(tifffile.imread("bytes.tif"), np.clip(np.rint(floats), 0, 255))
    assert "PNG holds no floats" in piazzi(*flags, "-o", "a.png", "--float", status=2).stderr
