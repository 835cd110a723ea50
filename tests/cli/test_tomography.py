"""`piazzi reconstruct` and `piazzi generate scan`, on generated and on real scans."""

import re
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from scans import Array, Scanner, describe, fbp, reconstruct, refusal
from support import PROGRAM, ROOT, data_path, piazzi


def generate(*flags: object) -> Array:
    piazzi("generate", "scan", "--output", "head.toml", "--truth", "truth.npy", *flags)
    return np.asarray(np.load("truth.npy"))


def error(volume: Array, truth: Array) -> float:
    return float(np.linalg.norm(volume - truth) / np.linalg.norm(truth))


@pytest.mark.parametrize("geometry", ["parallel", "fan", "cone", "helical"])
def test_generated_scans_come_back(geometry: str) -> None:
    truth = generate("--geometry", geometry, "--size", 32, "--photons", 1e5)
    volume, report = reconstruct("head.toml")
    assert error(volume, truth) < 0.25
    assert report["final_cost"] < report["initial_cost"]
    assert volume.min() >= 0


@pytest.mark.parametrize("machine", ["ge", "hologic"])
def test_tomosynthesis_fits_its_views(machine: str) -> None:
    truth = generate("--geometry", machine, "--size", 80, "--slices", 12)
    volume, report = reconstruct("head.toml", "--method", "sart")
    assert report["final_cost"] < 0.01 * report["initial_cost"]
    assert error(volume.sum(axis=0), truth.sum(axis=0)) < 0.25


def test_a_given_volume_is_projected() -> None:
    head = data_path("tomography/head.mha")
    truth = generate("--volume", head, "--scale", 2e-5)
    assert error(fbp("head.toml"), truth) < 0.15


@pytest.mark.parametrize("name", ["truth.tif", "truth.h5", "truth.nrrd"])
def test_a_given_volume_keeps_its_voxel_size(name: str) -> None:
    piazzi("generate", "scan", "--size", 8, "--output", "first.toml", "--truth", name)
    if name.endswith(".nrrd"):
        Path(name).write_bytes(Path(name).read_bytes().replace(b'"mm"', b'"cm"'))
    generate("--volume", name)
    geometry = reconstruct("head.toml", "--method", "fbp")[1]["geometry"]
    assert geometry["voxel_size"] == pytest.approx([250 if name.endswith(".nrrd") else 25] * 3)


def test_a_description_may_have_any_name() -> None:
    name = "caf\xe9 \"a\" 'b'\r.toml"
    piazzi("generate", "scan", "--size", 8, "--output", name)
    assert fbp(name).shape == (8, 8, 8)


def test_slips_are_warned_of() -> None:
    def warnings(*flags: object, **keys: object) -> str:
        scan = describe(projections="views.npy", angles="{range = 180}", pixel_size=1, **keys)
        return " ".join(reconstruct(scan, "--method", "fbp", *flags)[1]["warnings"])

    np.save("views.npy", Scanner().line_integrals())
    assert warnings("--filter", "hann") == ""
    assert "--subsets is for --method sart|mlem|sart_tv" in warnings("--subsets", 3)
    assert "outside the detector's 48" in warnings("--centre", 235)
    assert "from the source" in warnings(beam="fan", source_to_axis=400, source_to_detector=150)
    assert "dark fields have no effect" in warnings(darks="views.npy", values="line_integrals")
    np.save("views.npy", -Scanner().line_integrals())
    assert "line integrals are negative" in warnings()
    np.save("views.npy", Scanner().counts(40000))
    assert "brighter than the open beam" in warnings(white_level=4000)


def test_hidden_misalignment_is_reported() -> None:
    generate("--size", 40, "--views", 24, "--photons", 1e5, "--centre-error", 3, "--tilt", 2)
    geometry = reconstruct("head.toml", "--calibrate", "centre,tilt")[1]["geometry"]
    assert geometry["centre_column"] == pytest.approx((geometry["columns"] - 1) / 2 + 3, abs=0.1)
    assert geometry["tilt_degrees"] == pytest.approx(2, abs=0.25)


def test_flags_that_choose_the_voxels() -> None:
    scanner = Scanner(degrees=np.arange(90) * 4.0, source_to_axis=60, centre=25)
    np.save("views.npy", scanner.line_integrals())
    scan = describe(
        projections="views.npy",
        beam="cone",
        angles="{range = 360}",
        pixel_size=1,
        source_to_axis=60,
        source_to_detector=120,
    )
    whole = fbp(scan, "--centre", 25)
    assert Image.open("volume_preview.png").size == (3 * 48 + 8, 48)
    np.testing.assert_allclose(fbp(scan, "--centre", 25, "--slice", 4), whole[4:5], atol=1e-5)
    part = fbp(scan, "--centre", 25, "--roi", "10:30,20:,3:-3")
    np.testing.assert_allclose(part, whole[3:-3, 20:, 10:30], atol=1e-5)
    coarse = whole.reshape(6, 2, 24, 2, 24, 2).mean(axis=(1, 3, 5))
    assert error(fbp(scan, "--voxel-size", 1), coarse) < 0.03
    binned, report = reconstruct(scan, "--method", "fbp", "--bin", 2)
    assert error(binned, coarse) < 0.1
    assert report["geometry"]["centre_column"] == pytest.approx(25, abs=0.2)
    assert "not among the 12" in refusal(scan, "--slice", 12)
    assert "--roi" in refusal(scan, "--roi", "1-5")


def test_regularization_smooths_and_a_memory_limit_changes_nothing() -> None:
    generate("--size", 32, "--photons", 2000)
    weak, strong = (reconstruct("head.toml", "--regularization", x)[0] for x in (0.1, 5))
    assert np.abs(np.diff(strong)).sum() < 0.8 * np.abs(np.diff(weak)).sum()
    whole = reconstruct("head.toml", "--method", "sart")[0]
    split, report = reconstruct("head.toml", "--method", "sart", "--memory-limit", "100KiB")
    assert "slabs" in report["plan"]["reason"]
    assert error(split, whole) < 1e-5


def test_tooth() -> None:
    path = data_path("tomography/tooth.h5")
    volume, report = reconstruct(path, "--slice", 0, "--max-iterations", 3)
    assert report["geometry"]["centre_column"] == pytest.approx(295.9, abs=0.4)
    assert report["geometry"]["length_unit"] == "pixel"
    with h5py.File(path) as file:
        dark, flat = (file[f"exchange/data_{name}"][:].mean(axis=0) for name in ("dark", "white"))
        mass = -np.log((file["exchange/data"][:] - dark) / (flat - dark)).sum(axis=2).mean(axis=0)
    place = np.arange(volume.shape[1]) - (volume.shape[1] - 1) / 2
    inside = np.hypot(place, place[:, None]) <= 295
    np.testing.assert_allclose(volume[:, inside].sum(), mass[0], rtol=0.02)


def test_example_and_manual() -> None:
    lines = subprocess.check_output([PROGRAM.with_name("example_tomography")], text=True)
    filtered, fitted = (float(line.split()[-1]) for line in lines.splitlines())
    assert fitted < 0.5 * filtered
    usage = piazzi("reconstruct", "--help").stdout + piazzi("generate", "scan", "--help").stdout
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    assert [flag for flag in re.findall(r"--[a-z-]+", usage) if flag not in manual] == []
