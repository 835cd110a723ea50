"""Scanners' files, written by other libraries, and what is wrong with them."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytest
import tifffile
from scans import (
    CONE,
    GAIN,
    GOOD,
    PARALLEL,
    Array,
    Scanner,
    describe,
    fbp,
    reconstruct,
    refusal,
    write_tiffs,
)
from support import piazzi


def write_exchange(
    scanner: Scanner = PARALLEL, counts: Array | None = None, flat: Array = GAIN
) -> str:
    with h5py.File("scan.h5", "w") as file:
        counts = scanner.counts(GAIN, 100) if counts is None else counts
        file.create_dataset("exchange/data", data=counts, compression="gzip")
        file["exchange/data_white"] = np.stack([flat - 50, flat + 50]).astype(np.float32)
        file["exchange/data_dark"] = np.full((2, *flat.shape), 100, np.uint16)
        file["exchange/theta"] = scanner.degrees
        file["measurement/instrument/detector/actual_pixel_size_x"] = 500.0
        file["measurement/instrument/detector/actual_pixel_size_x"].attrs["units"] = "microns"
    return "scan.h5"


def test_data_exchange_with_an_unknown_centre() -> None:
    scanner = Scanner(centre=26.2)
    volume, report = reconstruct(write_exchange(scanner))
    assert scanner.error(volume) < GOOD
    assert report["geometry"]["centre_column"] == pytest.approx(26.2, abs=0.15)
    assert report["geometry"]["length_unit"] == "mm"


def test_data_exchange_stored_as_sinograms() -> None:
    expected = fbp(write_exchange())
    with h5py.File("scan.h5", "a") as file:
        for name in ("exchange/data", "exchange/data_white", "exchange/data_dark"):
            values = file.pop(name)[:]
            file[name] = values.transpose(1, 0, 2)
            file[name].attrs["axes"] = "y:theta:x"
    np.testing.assert_array_equal(fbp("scan.h5"), expected)


def test_data_exchange_sees_its_camera_through_binning_and_an_objective() -> None:
    with h5py.File(write_exchange(), "a") as file:
        instrument = file["measurement/instrument"]
        del instrument["detector/actual_pixel_size_x"], file["exchange/theta"]
        instrument["detector/pixel_size"] = 2.5
        instrument["detector/pixel_size"].attrs["units"] = "mm"
        instrument["detector/binning_x"] = instrument["detector/binning_y"] = 2
        instrument["objective/magnification"] = "10"
        file["process/acquisition/rotation/rotation_start"] = 0
        file["process/acquisition/rotation/rotation_step"] = 3
    assert PARALLEL.error(fbp("scan.h5")) < GOOD


def test_data_exchange_flats_at_both_ends_of_a_fading_beam() -> None:
    fading = np.linspace(1, 0.6, 60)[:, None, None]
    with h5py.File(write_exchange(counts=PARALLEL.counts(100 + fading * GAIN, 100)), "a") as file:
        file["exchange/data_white"][:] = [100 + GAIN, 100 + 0.6 * GAIN]
        file["exchange/theta_white"] = [0, 180]
    assert PARALLEL.error(fbp(describe(projections="scan.h5", air=False))) < GOOD


def test_data_exchange_shifts_and_axes() -> None:
    shifts = np.random.default_rng(3).integers(-3, 4, 60)
    shifts[-1] -= shifts.sum()
    views = [Scanner(np.array([3.0 * v]), centre=23.5 + shifts[v]) for v in range(60)]
    counts = np.concatenate([view.counts(GAIN, 100) for view in views])
    with h5py.File(write_exchange(counts=counts), "a") as file:
        file["exchange/data_shift_x"] = shifts
    assert PARALLEL.error(fbp("scan.h5")) < 1.2 * GOOD
    with h5py.File("scan.h5", "a") as file:
        file["exchange/theta"].attrs["units"] = "gon"
        file.flush()
    assert "units of /exchange/theta" in refusal("scan.h5")
    with h5py.File("scan.h5", "a") as file:
        file["exchange/data"].attrs["axes"] = "theta:x:y"
    assert "the axes of /exchange/data" in refusal("scan.h5")


@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">"}, {"bigtiff": True}, {"compression": "zlib", "tile": (16, 16)}],
)
def test_tiff_stacks_in_numerical_order(options: dict[str, Any]) -> None:
    write_tiffs(PARALLEL.counts(GAIN, 100), **options)
    tifffile.imwrite("flats.tif", np.stack([GAIN, GAIN]).astype(np.float32), **options)
    tifffile.imwrite("dark.tif", np.full((12, 48), 100, np.uint8), **options)
    scan = describe(
        projections="views/*.tif",
        flats="flats.tif",
        darks="dark.tif",
        angles="{range = 180}",
        pixel_size=0.5,
    )
    assert PARALLEL.error(fbp(scan)) < GOOD


def test_missing_frames_and_angles_give_both_counts() -> None:
    write_tiffs(PARALLEL.counts(40000))
    np.savetxt("angles.txt", PARALLEL.degrees[:-1])
    assert "60 views, but 59 angles" in refusal(describe(projections="views", angles="angles.txt"))
    Path("views/p17.tif").unlink()
    assert "60 files, but there are 59; the first that is missing is number 17" in refusal("views")
    Path("views/p17.tif").write_bytes(Path("views/p16.tif").read_bytes()[:400])
    assert "p17.tif" in refusal("views")
    tifffile.imwrite("views/p17.tif", np.ones((12, 47), np.uint16))
    assert "12 x 47" in refusal("views")


def test_a_stack_of_sinograms_is_named_so() -> None:
    np.save("views.npy", PARALLEL.line_integrals().transpose(1, 0, 2))
    message = refusal(describe(projections="views.npy", angles=list(PARALLEL.degrees)))
    assert "12 views, but 60 angles; if the images are sinograms" in message


@pytest.mark.parametrize("sample", ["", "white_oak_", "flatworm_"])
def test_fields_in_the_folder_of_the_views_are_known_by_their_names(sample):
    write_tiffs(PARALLEL.counts(GAIN, 3000), f"views/{sample}p{{}}.tif")
    write_tiffs(np.full((2, 12, 48), 3000, np.uint16), f"views/{sample}Dark_{{}}.tif")
    write_tiffs(np.stack([GAIN] * 3).astype(np.uint16), f"views/{sample}flat_{{}}.tif")
    volume, report = reconstruct("views", "--method", "fbp")
    assert PARALLEL.error(volume / PARALLEL.voxel) < GOOD
    assert "3 of the 65 files are taken as flat fields, and 2 as dark" in report["warnings"][0]
    scan = describe(projections="views", angles="{range = 180}", pixel_size=0.5)
    assert PARALLEL.error(fbp(scan)) < GOOD
    Path(f"views/{sample}p7.tif").unlink()
    assert "missing is number 7" in refusal("views")
    tifffile.imwrite(f"views/{sample}flats.tif", np.ones((5, 12, 48), np.uint16))
    assert "some hold several images" in refusal("views")


@pytest.mark.parametrize("arc", [180, 360])
@pytest.mark.parametrize("photons", [2e3, 1e7])
def test_views_without_angles_show_their_arc(arc, photons):
    scanner = Scanner(degrees=np.arange(120) * arc / 120, centre=22.2)
    counts = np.random.default_rng(0).poisson(photons * np.exp(-scanner.line_integrals()))
    np.save("views.npy", -np.log(counts / photons))
    volume, report = reconstruct("views.npy")
    assert f"divide {arc} degrees" in report["warnings"][0]
    assert scanner.error(volume / scanner.voxel) < 2 * GOOD


@pytest.mark.parametrize("level", [1, 30000])
def test_floats_that_are_brightest_at_the_sides_are_intensities(level):
    np.save("views.npy", level * np.exp(-PARALLEL.line_integrals()))
    keys = {"projections": "views.npy", "angles": "{range = 180}", "pixel_size": 0.5}
    assert PARALLEL.error(fbp(describe(**keys))) < GOOD
    np.save("views.npy", level * np.exp(-PARALLEL.line_integrals()).transpose(0, 2, 1))
    assert PARALLEL.error(fbp(describe(**keys, axis="horizontal"))) < GOOD
    np.save("views.npy", -PARALLEL.line_integrals())
    assert PARALLEL.error(-fbp(describe(**keys))) < GOOD


def test_half_a_turn_in_radians_is_not_taken_for_three_degrees():
    np.save("views.npy", PARALLEL.line_integrals())
    np.savetxt("angles.txt", np.radians(PARALLEL.degrees))
    keys = {"projections": "views.npy", "angles": "angles.txt", "pixel_size": 0.5}
    assert PARALLEL.error(fbp(describe(**keys))) < GOOD
    report = reconstruct(describe(**keys, angle_unit="degrees"), "--method", "sirt")[1]
    assert "are they in radians?" in report["warnings"][0]
    np.savetxt("angles.txt", np.radians(PARALLEL.degrees), header="angle (deg)", comments="")
    report = reconstruct(describe(**keys), "--method", "sirt")[1]
    assert "are they in radians?" in report["warnings"][0]


def test_a_broken_link_whose_name_is_a_pattern() -> None:
    write_tiffs(PARALLEL.counts(60000)[:1], "a!{}.tif")
    Path("a*.tif").symlink_to("nowhere")
    assert "a*.tif" in refusal("a?*.tif")


def test_arrays_in_any_order_and_astra_vectors() -> None:
    values = CONE.line_integrals()
    np.save("views.npy", np.asfortranarray(values.transpose(0, 2, 1).astype(">f8")))
    orbit = {"pixel_size": 1, "source_to_axis": 60, "source_to_detector": 120}
    common = {"projections": "views.npy", "beam": "cone", "axis": "horizontal"}
    volume = fbp(describe(**common, **orbit, angles="{step = 4}", centre_column=23.5))
    assert CONE.error(volume) < GOOD
    s, c, z = np.sin(np.radians(CONE.degrees)), np.cos(np.radians(CONE.degrees)), np.zeros(90)
    np.savetxt("vectors.txt", np.c_[60 * s, -60 * c, z, -60 * s, 60 * c, z, c, s, z, z, z, z + 1])
    scan = describe(**common, vectors="vectors.txt", grid_size=[48, 48, 12], voxel_size=0.5)
    np.testing.assert_allclose(fbp(scan), volume, atol=1e-4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pixelsize": 1}, "scan.toml:3: there is no key"),
        ({"pixel_size": -1}, "pixel_size must be above 0"),
        ({"pixel_size": "0,5"}, "pixel_size must be"),
        ({"source_to_axis": 100}, 'needs beam = "cone"'),
        ({"beam": "cone", "pixel_size": 1}, "source_to_axis is 0"),
        ({"flats": "views.npy", "values": "line_integrals"}, "need intensities"),
        ({"darks": "nowhere.tif"}, "nowhere.tif: there is no such file"),
        ({"angles": "{first = 0}"}, "exactly one of step, last and range"),
        ({"angles": "comma.txt"}, "decimals"),
        ({"format_version": 2}, "format_version"),
    ],
)
def test_bad_descriptions(keys: dict[str, object], message: str) -> None:
    np.save("views.npy", PARALLEL.line_integrals())
    Path("comma.txt").write_text("0\n0,5\n1\n")
    keys = {"projections": "views.npy", "angles": "{range = 180}", **keys}
    assert message in refusal(describe(**keys))


def test_unusable_counts_get_weight_zero() -> None:
    counts, flat = PARALLEL.counts(GAIN, 100), GAIN.copy()
    counts[3, 5, 20], counts[9, 6, 21], counts[20, 4, 30] = 0, 40, 65535
    flat[7, 25] = 100  # As the dark field.
    for method in ("least_squares", "fbp", "mlem"):
        volume, report = reconstruct(write_exchange(counts=counts, flat=flat), "--method", method)
        assert report["unusable_pixels"] == 63
        assert "63 of 34560 pixels" in report["warnings"][0]
        assert np.isfinite(volume).all()
        assert PARALLEL.error(volume) < 2 * GOOD
    assert "every pixel is dark" in refusal(write_exchange(flat=0 * GAIN + 100))


def test_rings_are_removed_when_they_show() -> None:
    response = np.random.default_rng(1).normal(1, 0.003, (12, 48))
    response[:, [18, 27]] = 0.93
    scan = write_exchange(counts=PARALLEL.counts(GAIN * response, 100))
    assert PARALLEL.error(fbp(scan)) < 0.5 * PARALLEL.error(fbp(scan, "--ring-width", 0))


def spoiled(values: Array, **keys: object) -> tuple[float, float]:
    """The errors without and with a correction."""
    np.save("views.npy", values)
    plain: dict[str, object] = {
        "projections": "views.npy",
        "angles": "{range = 180}",
        "pixel_size": 0.5,
    }
    plain |= {"centre_column": 23.5, "air": False, "ring_width": 0}
    if values[0, 0, 0] > 100:
        plain["white_level"] = 40000
    return PARALLEL.error(fbp(describe(**plain))), PARALLEL.error(fbp(describe(**plain | keys)))


def test_beam_hardening() -> None:
    hardened = (np.sqrt(1 + 1.2 * PARALLEL.line_integrals()) - 1) / 0.6
    before, after = spoiled(hardened, beam_hardening=[0, 1, 0.3])
    assert after < GOOD < before / 4


def test_flicker_is_levelled_on_air() -> None:
    flicker = np.random.default_rng(2).uniform(0.5, 1, (60, 1, 1))
    before, after = spoiled(PARALLEL.counts(40000 * flicker), air=[0, 4, 0, 12])
    assert after < GOOD < before / 2


def test_zingers_and_masked_pixels() -> None:
    counts = PARALLEL.counts(40000)
    counts[::2, 5, 22] = 60000
    np.save("mask.npy", np.arange(12 * 48).reshape(12, 48) == 5 * 48 + 22)
    for keys in ({"outliers": 0.4}, {"bad_pixels": "mask.npy"}):
        before, after = spoiled(counts, **keys)
        assert after < GOOD < before / 2


def test_paganin_undoes_the_transport_of_intensity() -> None:
    area = 1.239842e-6 / 20 * 5000 * 8000 / (4 * np.pi) / 0.5**2
    contact = np.exp(-PARALLEL.line_integrals())
    mirrored = np.concatenate([contact, contact[:, ::-1]], axis=1)
    square = (2 * np.pi) ** 2 * (np.fft.fftfreq(24)[:, None] ** 2 + np.fft.fftfreq(48) ** 2)
    fringed = np.fft.ifft2(np.fft.fft2(mirrored) * (1 + area * square)).real[:, :12]
    paganin = "{energy = 20, distance = 5000, delta_over_beta = 8000}"
    before, after = spoiled(40000 * fringed, paganin=paganin)
    assert after < GOOD < before / 2


def test_every_output_holds_the_volume_and_its_voxel_size() -> None:
    expected = fbp(write_exchange())
    for name in ("v.tif", "v.h5", "v.nrrd"):
        piazzi("reconstruct", "scan.h5", "--method", "fbp", "--output", name)
    with tifffile.TiffFile("v.tif") as tiff:
        np.testing.assert_array_equal(tiff.asarray(), expected)
        assert (tiff.imagej_metadata or {})["spacing"] == 0.5
    with h5py.File("v.h5") as file:
        np.testing.assert_array_equal(file["volume"], expected)
        assert list(file["volume"].attrs["origin_xyz"]) == [-11.75, -11.75, -2.75]
    header, samples = Path("v.nrrd").read_bytes().split(b"\n\n", 1)
    assert b"sizes: 48 48 12" in header
    assert b"(0.5,0,0) (0,0.5,0) (0,0,0.5)" in header
    assert samples == expected.tobytes()


def test_the_scan_is_never_overwritten() -> None:
    before = Path(write_exchange()).read_bytes()
    message = piazzi("reconstruct", "scan.h5", "--output", "scan.h5", status=2).stderr
    assert "part of the scan" in message
    assert Path("scan.h5").read_bytes() == before
    Path("scan.h5").write_bytes(before[: len(before) // 2])
    assert "scan.h5: cannot open" in refusal("scan.h5")
