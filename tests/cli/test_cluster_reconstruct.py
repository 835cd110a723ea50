"""`mpirun piazzi reconstruct`, and its checkpoints."""

from pathlib import Path

import numpy as np
import pytest
from launch import mpirun, report_of
from support import PROGRAM, data_path, piazzi


def generate(geometry, *flags):
    piazzi("generate", "scan", "--geometry", geometry, "--size", 24, *flags, "-o", "scan.toml")


def volume(ranks, *flags, scan="scan.toml"):
    report = report_of(ranks, "reconstruct", scan, "--device", "cpu", *flags, "-o", "out.npy")
    return np.load("out.npy"), report


def expect_same(result, expected):
    assert result.shape == expected.shape
    assert np.linalg.norm(result - expected) <= 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("geometry", ["parallel", "cone"])
def test_any_number_of_ranks_gives_the_volume_of_one_process(geometry):
    generate(geometry, "--photons", 1e4, "--centre-error", 1.3)
    expected, alone = volume(0)
    for ranks in (1, 2, 3, 4):
        result, shared = volume(ranks)
        expect_same(result, expected)
        assert shared["final_cost"] == pytest.approx(alone["final_cost"], rel=1e-5)
        assert shared["geometry"] == alone["geometry"]


def test_ranks_may_own_nothing():
    generate("parallel", "--slices", 2)
    expect_same(volume(4)[0], volume(0)[0])


def test_a_real_scan_is_corrected_alike():
    flags = ["--bin", 2, "--max-iterations", 2]
    tooth = data_path("tomography/tooth.h5")
    expect_same(volume(3, *flags, scan=tooth)[0], volume(0, *flags, scan=tooth)[0])


@pytest.mark.parametrize("name", ["out.tif", "out.h5", "out.nrrd"])
def test_one_file_holds_the_volume(name):
    generate("parallel", "--slices", 7)
    command = ["reconstruct", "scan.toml", "--method", "sirt", "--max-iterations", 2, "-o", name]
    piazzi(*command, "--preview", "alone.png")
    size = Path(name).stat().st_size
    # `generate` reads a volume, and writes it again.
    convert = ["generate", "scan", "--views", 1, "--volume", name, "-o", "unused.toml", "--truth"]
    piazzi(*convert, "alone.npy")
    Path(name).unlink()
    mpirun(3, PROGRAM, *command, "--preview", "shared.png")
    piazzi(*convert, "shared.npy")
    expect_same(np.load("shared.npy"), np.load("alone.npy"))
    assert Path(name).stat().st_size == size
    assert Path("shared.png").read_bytes() == Path("alone.png").read_bytes()


def test_what_ranks_cannot_do_is_refused_once():
    generate("cone")
    command = [PROGRAM, "reconstruct", "scan.toml", "-o", "out.npy", "--calibrate", "centre"]
    assert mpirun(2, *command, status=2).stderr.count("calibration needs one process") == 1


@pytest.mark.parametrize("method", ["least_squares", "sart_tv"])
def test_other_ranks_resume_a_checkpoint(method):
    generate("cone", "--photons", 1e4)
    flags = ["--method", method, "--function-tolerance", 0, "--max-iterations"]
    saved = ["--checkpoint", "saved", "--resume", *flags]
    volume(2, *saved, 2)
    result, report = volume(3, *saved, 4)
    assert report["first_iteration"] == 2
    expect_same(result, volume(0, *flags, 4)[0])
    other = ["reconstruct", "scan.toml", "-o", "out.npy", "--regularization", 2, *saved, 4]
    assert "another problem" in piazzi(*other, status=2).stderr
