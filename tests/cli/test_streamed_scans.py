"""Scans pass through memory in slabs, to any kind of output."""

import json
import resource
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from launch import mpirun
from scans import CONE, GAIN, GOOD, PARALLEL, Scanner, describe, fbp, reconstruct, refusal
from support import PROGRAM, piazzi

FBP = "--method", "fbp"


def write_scan(scanner=PARALLEL, **keys):
    flat = np.resize(GAIN, (scanner.rows, scanner.columns))
    np.save("views.npy", scanner.counts(flat))
    np.save("flat.npy", flat.astype(np.float32))
    if scanner.source_to_axis:
        keys |= {"beam": "cone", "source_to_axis": 60, "source_to_detector": 120}
    return describe(
        projections="views.npy",
        flats="flat.npy",
        angles=scanner.degrees.tolist(),
        pixel_size=scanner.pixel,
        **keys,
    )


def gap(volume, other):
    return np.linalg.norm(volume - other) / np.linalg.norm(other)


@pytest.mark.parametrize("scanner", [PARALLEL, CONE])
def test_slabs_and_regions_give_the_slices_of_the_whole(scanner):
    scan = write_scan(scanner)
    whole = fbp(scan)
    assert scanner.error(whole) < GOOD
    assert gap(fbp(scan, "--slab-slices", 5), whole) < 1e-5
    assert gap(fbp(scan, "--slice", 7), whole[7:8]) < 1e-3


@pytest.mark.parametrize("name", ["volume.tif", "volume.h5", "volume.nrrd", "slices/"])
@pytest.mark.parametrize("kind", ["float32", "uint16", "uint8"])
def test_every_output_takes_slabs(name, kind):
    scan = write_scan()
    whole = fbp(scan)
    flags = "--type", kind, "--slab-slices", 5, "--report", "report.json"
    piazzi("reconstruct", scan, "-o", name, *FBP, *flags)
    if name.endswith("/"):
        volume = np.stack([tifffile.imread(path) for path in sorted(Path(name).glob("*.tif"))])
    elif name.endswith(".h5"):
        with h5py.File(name) as file:
            volume = next(iter(file.values()))[...]
    elif name.endswith(".nrrd"):
        volume = np.frombuffer(Path(name).read_bytes().split(b"\n\n", 1)[1], kind)
    else:
        volume = tifffile.imread(name)
    assert volume.dtype == kind
    if kind != "float32":
        low, high = json.loads(Path("report.json").read_text())["range"]
        volume = low + volume * (high - low) / np.iinfo(kind).max
    assert gap(volume.reshape(whole.shape), whole) < (0.01 if kind == "uint8" else 1e-3)


def test_values_beyond_a_given_range_are_clipped_with_a_warning():
    volume, report = reconstruct(write_scan(), *FBP, "--type", "uint8", "--range", "0:0.1")
    assert volume.max() == 255
    assert np.median(volume[6, 20:24, 16:20]) == pytest.approx(153, abs=4)
    assert "clipped" in " ".join(report["warnings"])
    assert "--type" in refusal("scan.toml", "--range", "0:1")


def test_a_folder_with_files_is_left_alone():
    Path("slices").mkdir()
    Path("slices/mine.txt").touch()
    assert "empty" in piazzi("reconstruct", write_scan(), "-o", "slices/", status=2).stderr


def test_the_true_centre_is_the_best_of_the_trials():
    scanner = Scanner(centre=21.5)
    flags = "--try-centres", "17.5:25.5:2"
    piazzi("reconstruct", write_scan(scanner), "-o", "trials.npy", *flags)
    assert np.argmin([scanner.error(one[None]) for one in np.load("trials.npy")]) == 2
    piazzi("reconstruct", "scan.toml", "-o", "sheet.png", *flags)


@pytest.mark.parametrize("method", ["fbp", "sirt"])
def test_ranks_share_the_slabs(method):
    flags = "--method", method, "--slab-slices", 3
    alone = reconstruct(write_scan(), *flags)[0]
    mpirun(3, PROGRAM, "reconstruct", "scan.toml", "-o", "ranks.npy", *flags)
    assert gap(np.load("ranks.npy"), alone) < 1e-5


def test_a_run_that_cannot_write_leaves_nothing():
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000))

    command = [PROGRAM, "reconstruct", write_scan(), "-o", "volume.npy"]
    result = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, check=False)
    assert "cannot write" in result.stderr
    assert not list(Path().glob("*volume*"))


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is counted as on Linux")
def test_the_memory_limit_holds_for_the_whole_process():
    np.save("views.npy", np.random.default_rng(0).integers(9000, 9100, (300, 256, 512), np.uint16))
    scan = describe(projections="views.npy", angles="{range = 180}", white_level=10000)
    # A child starts with its parent's peak, so the parent must be small.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    flags = "-o", "volume.npy", *FBP, "--device", "cpu", "--memory-limit", "64MiB", "--quiet"
    peak = subprocess.check_output(
        [sys.executable, "-c", measure, PROGRAM, "reconstruct", scan, *flags]
    )
    assert int(peak.split()[-1]) < (64 + 100) * 1024
    assert np.load("volume.npy", mmap_mode="r").shape == (256, 512, 512)
