"""Ordinary imperfections of a scan need no flag, and clean scans are left as they are."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from launch import report_of
from scans import describe, fbp, reconstruct
from support import data_path

FAN = {"beam": "fan", "degrees": np.arange(180) * 2.0}
CONE = {"beam": "cone", "degrees": np.arange(120) * 3.0, "rows": 4}
BEAMS = pytest.mark.parametrize("beam", [{}, FAN, CONE], ids=["parallel", "fan", "cone"])


def rock(radius, darkest=2.0):
    """Upright rods (x, y, radius, attenuation): a body with a spiral of pores and grains."""
    body = darkest / (2 * radius)
    k = np.arange(1, 11)
    place = 0.24 * radius * np.sqrt(k) * np.exp(2.4j * k)
    inner = [place.real, place.imag, radius * (0.05 + 0.02 * (k % 3)), body * (k % 2 * 1.5 - 1)]
    return np.vstack([(0.02 * radius, 0.03 * radius, radius, body), np.transpose(inner)])


@dataclass
class Bench:
    """Lengths are in pixels at the axis."""

    beam: str = "parallel"
    degrees: np.ndarray = field(default_factory=lambda: np.arange(180.0))
    rows: int = 1
    columns: int = 128
    centre: float = 66.2

    def shadows(self, rods):
        turn = np.exp(1j * np.radians(self.degrees))[:, None]
        across = (np.arange(3 * self.columns) - 1) / 3 - self.centre
        ray = 1j + (0 if self.beam == "parallel" else across / (5 * self.columns))
        total = 0
        for x, y, radius, value in rods:
            miss = ((complex(x, y) / turn - across) * abs(ray) / ray).imag
            total = total + 2 * value * np.sqrt(np.maximum(radius**2 - miss**2, 0))
        total = total.reshape(len(turn), 1, self.columns, 3).mean(-1)
        return np.repeat(total, self.rows, axis=1)

    def scan(self, rods, response=1.0, **keys):
        """`response` multiplies the views, but not the flat field."""
        counts = np.random.default_rng(7).poisson(5e4 * np.exp(-self.shadows(rods)))
        np.save("views.npy", (counts * response).astype(np.float32))
        np.save("angles.npy", self.degrees)
        if self.beam != "parallel":
            keys |= {"source_to_axis": 5 * self.columns, "source_to_detector": 5 * self.columns}
        keys |= {"white_level": 5e4, "beam": self.beam, "pixel_size": 1}
        return describe(projections="views.npy", angles="angles.npy", **keys)

    def axis_error(self, rods, response=1.0):
        report = reconstruct(self.scan(rods, response), "--method", "fbp", "--voxel-size", 8)[1]
        return abs(report["geometry"]["centre_column"] - self.centre)

    def fading(self, first, last):
        return np.linspace(first, last, len(self.degrees))[:, None, None]


def distance(volume, expected):
    return np.linalg.norm(volume - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(("last", "views"), [(179.8, 1200), (179, 360), (177, 178), (173, 174)])
def test_axis_of_an_arc_short_of_a_half_turn(last, views):
    bench = Bench(degrees=np.linspace(0, last, views))
    assert bench.axis_error(rock(30) + np.array([5, 22, 0, 0])) < 0.25


@BEAMS
def test_axis_of_a_wide_sample_in_a_fading_beam(beam):
    bench = Bench(**beam)
    assert bench.axis_error(rock(150), bench.fading(1, 0.9)) < 0.4


@pytest.mark.parametrize("beam", [{"degrees": FAN["degrees"]}, FAN, CONE])
@pytest.mark.parametrize("centre", [16.4, 502.3])
def test_axis_of_a_half_acquisition(beam, centre):
    assert Bench(**beam, columns=512, centre=centre).axis_error(rock(400)) < 0.3


@BEAMS
def test_air_is_levelled(beam):
    bench, weak = Bench(**beam), rock(45, 0.2)
    expected = fbp(bench.scan(weak))
    flicker = np.random.default_rng(1).normal(1, 0.02, (len(bench.degrees), 1, 1))
    for response in 1.03, 0.96, bench.fading(1, 0.9), flicker:
        assert distance(fbp(bench.scan(weak, response)), expected) < 0.03
    assert distance(fbp(bench.scan(weak, 1.03), "--no-air"), expected) > 0.06


def test_air_is_read_beside_a_sample_that_leaves_the_field():
    bench, rods = Bench(), rock(35, 0.3) + np.array([38, 0, 0, 0])
    assert distance(fbp(bench.scan(rods, 0.95)), fbp(bench.scan(rods), "--no-air")) < 0.03


@pytest.mark.parametrize(
    "rods",
    [
        rock(68, 0.2),
        rock(200, 0.1),
        [(0, 0, 190, 2e-4)],
        [(0, 0, 150, 1e-3), (5, 9, 20, 0.03)],
        [(0, 0, 90, 2e-3), (0, 0, 80, -2e-3), (5, 9, 20, 0.01)],
    ],
    ids=["touching", "wide", "uniform", "pin in resin", "in a wide tube"],
)
def test_a_sample_at_the_sides_is_not_air(rods):
    scan = Bench().scan(rods, centre_column=66.2)
    np.testing.assert_array_equal(fbp(scan), fbp(scan, "--no-air"))


@BEAMS
def test_gain_errors_are_removed(beam):
    bench = Bench(**beam)
    expected = fbp(bench.scan(rock(55), centre_column=bench.centre))
    gains = np.random.default_rng(2).normal(1, 0.02, (bench.rows, 128))
    scan = bench.scan(rock(55), gains, centre_column=bench.centre)
    assert distance(fbp(scan), expected) < 0.5 * distance(fbp(scan, "--ring-width", 0), expected)


def test_lone_and_partial_stripes_are_removed():
    bench = Bench(columns=256, centre=125.3)
    expected = fbp(bench.scan(rock(110)))
    lone, partial = np.ones((2, 180, 1, 256))
    lone[..., 90:94], lone[..., 200] = 0.9, 1.06
    partial[40:110, :, 55], partial[100:, :, 185:187] = 0.8, 1.2
    for response in lone, partial:
        scan = bench.scan(rock(110), response)
        before = distance(fbp(scan, "--ring-width", 0), expected)
        assert distance(fbp(scan), expected) < 0.3 * before


@pytest.mark.parametrize("beam", [{}, FAN])
@pytest.mark.parametrize("offset", [0, 0.7, 3])
@pytest.mark.parametrize("wall", [1.5, 4, 50])
def test_tubes_and_cylinders_are_no_stripes(beam, offset, wall):
    scan = Bench(**beam).scan(
        [(offset, 0, 50, 0.1 / wall**0.5), (offset, 0, 50 - wall, -0.1 / wall**0.5)]
    )
    assert distance(fbp(scan), fbp(scan, "--ring-width", 0, "--no-air")) < 0.005


def test_a_tube_on_the_axis_outlasts_the_rings_around_it():
    bench, tube = Bench(), [(0, 0, 40, 0.06), (0, 0, 38, -0.06)]
    expected = fbp(bench.scan(tube))
    scan = bench.scan(tube, np.random.default_rng(3).normal(1, 0.01, 128))
    assert distance(fbp(scan), expected) < 0.7 * distance(fbp(scan, "--ring-width", 0), expected)


def test_partial_rings_of_the_neutron_scan():
    path = str(data_path("tomography/neutron_sinogram.tif"))
    scan = describe(projections=path, angles="{first = 0, last = 360}")
    volume, report = reconstruct(scan, "--method", "fbp")
    assert report["geometry"]["centre_column"] == pytest.approx(244.9, abs=0.3)
    place = np.arange(503) - 251
    radius = np.hypot(place, place[:, None])
    image, untreated = volume[0], fbp(scan, "--ring-width", 0)[0]
    # Where each ring crosses plain matrix.
    above, beside = (
        (place[:, None] < 0) & (abs(place) < 25),
        (place[:, None] > 0) & (abs(place - 48) < 12),
    )
    for column, part in (314, above), (346, above), (139, beside):
        arc = part & (abs(radius - abs(column - 244.9)) < 2)
        assert image[arc].std() < 0.6 * untreated[arc].std()


def test_ranks_correct_as_one_process_does():
    bench = replace(Bench(**CONE), columns=64, centre=33.1)
    gains = np.random.default_rng(4).normal(1, 0.02, (4, 64))
    for radius in 22, 90:
        scan = bench.scan(rock(radius, 0.5), gains * bench.fading(1.05, 1))
        volumes = []
        for ranks in 0, 3:
            flags = "--device", "cpu", "--max-iterations", 1, "-o", "out.npy"
            report_of(ranks, "reconstruct", scan, *flags)
            volumes.append(np.load("out.npy"))
        assert distance(*volumes) < 3e-4


def test_x_runs_along_the_first_view_and_y_along_the_one_at_90_degrees():
    image = fbp(Bench(centre=63.5).scan([(20.5, 35.5, 1, 0.5)], centre_column=63.5))[0]
    assert np.unravel_index(image.argmax(), image.shape) == (63.5 + 35.5, 63.5 + 20.5)
