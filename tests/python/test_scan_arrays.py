"""Scans come from any sliceable array, and volumes go to one."""

import dataclasses

import h5py
import numpy as np
import pytest

import piazzi
from piazzi import tomography

ANGLES = np.radians(np.arange(0, 180, 2))
GEOMETRY = tomography.orbit(ANGLES, 48, 10)
SHIFTED = tomography.orbit(ANGLES, 48, 10, centre_column=22)


def counts(geometry=GEOMETRY):
    scan, _ = tomography.simulate_scan(geometry, attenuation=0.1)
    return np.round(100 + 30000 * np.exp(-scan.projections)).astype(np.uint16), scan


def raw(views, geometry=GEOMETRY):
    flats, darks = np.full((3, 10, 48), 30100, np.uint16), np.full((10, 48), 100)
    return tomography.RawScan(views, geometry, flats=flats, darks=darks)


def test_arrays_are_corrected():
    views, scan = counts()
    corrected = tomography.read_scan(raw(views), ring_width=0, find_air=False)
    np.testing.assert_allclose(corrected.projections, scan.projections, atol=1e-3)


def test_the_axis_is_found_in_an_array():
    scan = counts(SHIFTED)[1]
    assert tomography.find_centre(scan.projections, GEOMETRY) == pytest.approx(22, abs=0.2)
    trials = tomography.try_centres(tomography.Scan(scan.projections, GEOMETRY), [19, 22, 25])
    assert np.argmax([np.minimum(one, 0).sum() for one in trials]) == 1


def test_hdf5_streams_to_hdf5_and_to_a_file(tmp_path):
    views, _ = counts()
    whole = piazzi.reconstruct(tomography.read_scan(raw(views)), method="fbp").volume
    with h5py.File(tmp_path / "both.h5", "w") as file:
        source = raw(file.create_dataset("views", data=views))
        out = file.create_dataset("volume", GEOMETRY.volume_shape, "f4")
        tomography.reconstruct_into(out, source, method="fbp", slab_slices=3)
        np.testing.assert_allclose(out[...], whole, atol=1e-6)
        path = tmp_path / "volume.npy"
        result = tomography.reconstruct_into(path, source, method="fbp", dtype="uint16")
    low, high = result.value_range
    np.testing.assert_allclose(low + np.load(path) / 65535 * (high - low), whole, atol=1e-3)


def test_an_error_of_the_source_reaches_the_caller():
    class Broken:
        shape, dtype = (90, 10, 48), np.uint16

        def __getitem__(self, index):
            raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        tomography.read_scan(raw(Broken()))
    with pytest.raises(ValueError, match="out"):
        tomography.reconstruct_into(np.zeros((2, 2, 2)), raw(counts()[0]))


def test_a_curved_detector_sees_a_disc_at_even_angles():
    distances = {"source_to_axis": 60, "source_to_detector": 120}
    fan = tomography.orbit([0.3], 128, beam="fan", curved=True, **distances)
    fan = dataclasses.replace(fan, volume_shape=(1, 256, 256), voxel_size=(1, 0.25, 0.25))
    disc = np.hypot(*np.mgrid[:256, :256] - 127.5) < 112
    miss = 60 * np.sin((np.arange(128) - 63.5) / 120)
    seen = piazzi.Projector(fan)(disc[None].astype(np.float32)).ravel()
    inside = np.abs(miss) < 26
    np.testing.assert_allclose(seen[inside], 2 * np.sqrt(28**2 - miss[inside] ** 2), rtol=0.02)
