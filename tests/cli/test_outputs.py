"""No output replaces another, or a file that holds more than the input."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from scans import Scanner, describe
from support import piazzi

FBP = "--method fbp"


@pytest.mark.parametrize(
    ("command", "clash"),
    [
        (f"reconstruct views.npy {FBP} -o v.tif --preview ./v.tif", "the output would replace the"),
        (f"reconstruct views.npy {FBP} -o v.npy --report v_preview.png", "replace the preview"),
        (f"reconstruct linked.h5:/data {FBP} -o frames.h5", "part of the scan"),
        (f"reconstruct virtual.h5:/data {FBP} -o frames.h5", "part of the scan"),
        (f"reconstruct scan.toml {FBP} -o frames.h5", "part of the scan"),
        (f"reconstruct scan.toml {FBP} -o v.npy --report angles.txt", "part of the scan"),
        ("deconvolve frames.h5:/data --sigma 1 -o frames.h5", "a source of the image"),
        ("deconvolve frames.h5:/data --sigma 1 -o v.npy --report frames.h5", "a source of"),
        ("deconvolve views.npy --psf frames.h5:/spread -o frames.h5", "point-spread function"),
        ("deconvolve v*.npy --sigma 1 -o views.npy", "a source of the image"),
        ("solve . --position-priors angles.txt --report angles.txt", "the position priors"),
    ],
)
def test_a_clash_is_refused(command: str, clash: str) -> None:
    scanner = Scanner()
    views = scanner.line_integrals()
    np.save("views.npy", views)
    np.savetxt("angles.txt", scanner.degrees)
    with h5py.File("frames.h5", "w") as file:
        file["data"], file["spread"] = views, np.ones((3, 3))
    with h5py.File("linked.h5", "w") as file:
        file["data"] = h5py.ExternalLink("frames.h5", "/data")
    with h5py.File("virtual.h5", "w") as file:
        layout = h5py.VirtualLayout(views.shape, views.dtype)
        layout[:] = h5py.VirtualSource("frames.h5", "data", views.shape)
        file.create_virtual_dataset("data", layout)
    describe(projections="linked.h5:/data", angles="angles.txt")

    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert clash in piazzi(*command.split(), status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_image_may_be_restored_in_place() -> None:
    image = np.random.default_rng(1).random((16, 16), np.float32)
    np.save("image.npy", image)
    piazzi("deconvolve", "image.npy", "--sigma", 1, "--output", "image.npy")
    assert not np.array_equal(np.load("image.npy"), image)
