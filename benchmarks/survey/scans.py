"""Tomography. A score is the relative error of the volume."""

import importlib
from typing import Any

import numpy as np
from job import PIAZZI, Call, Job, floor, ours, output, peer

import piazzi
from piazzi import tomography

Array = Any


class Scan(Job):
    """A noisy scan of the head phantom."""

    method: Any = "least_squares"
    rows, power = 4, 2

    def orbit(self) -> tomography.Geometry:
        self.angles = np.linspace(0, np.pi, self.size, endpoint=False)
        return tomography.orbit(self.angles, self.size, self.rows)

    def prepare(self) -> None:
        self.geometry = self.orbit()

        def write(path: Any) -> None:
            noise: dict[str, Any] = {"attenuation": 5 / self.size, "photons": 3e4, "seed": 77}
            scan, truth = tomography.simulate_scan(self.geometry, **noise)
            np.savez(path, views=scan.projections, truth=truth)

        arrays = np.load(self.file(f"{self.geometry.beam}-{self.rows}.npz", write))
        self.views, self.truth = arrays["views"], arrays["truth"]

    def score(self, result: Any) -> float | None:
        if np.shape(result) != self.truth.shape:
            return None
        return float(np.linalg.norm(result - self.truth) / np.linalg.norm(self.truth))

    def astra(self, algorithm: str, iterations: int) -> Call:
        astra = importlib.import_module("astra")
        grid = astra.create_vol_geom(self.size, self.size)
        rays = astra.create_proj_geom("parallel", 1, self.size, self.angles)
        projector = astra.create_projector("linear", rays, grid)
        slices = self.views.swapaxes(0, 1)
        return lambda: [
            astra.create_reconstruction(algorithm, projector, each, iterations)[1][::-1]
            for each in slices
        ]


class Reconstruction(Scan):
    @ours("Python")
    def python(self) -> Call:
        return lambda: piazzi.reconstruct(self.views, self.geometry, method=self.method).volume


class ParallelFbp(Reconstruction):
    """FBP: 4 parallel slices, {} wide"""

    sizes = 150, 1300
    method = "fbp"

    @ours("Command")
    def command(self) -> Call:
        views = self.file("views.npy", lambda path: np.save(path, self.views))
        text = f'projections = "{views.name}"\nangles = {{range = 180}}\n'
        scan = self.file("scan.toml", lambda path: path.write_text(text))
        flags = "--method", self.method.replace("_", "-"), "-q", "-o", self.folder / "volume.npy"
        return lambda: output(PIAZZI, "reconstruct", scan, *flags)

    @peer("ASTRA")
    def with_astra(self) -> Call:
        return self.astra("FBP", 1)

    @peer("algotom's Fourier method")
    def algotom(self) -> Call:
        library = importlib.import_module("algotom.rec.reconstruction")
        settings = {"angles": self.angles, "apply_log": False, "filter_name": None}
        return lambda: library.dfi_reconstruction(self.views, (self.size - 1) / 2, **settings)


class ParallelLeastSquares(Reconstruction):
    """Least squares: 4 parallel slices, {} wide"""

    sizes = 150, 500
    command = ParallelFbp.command

    @peer("ASTRA, 10 steps of CGLS")
    def with_astra(self) -> Call:
        return self.astra("CGLS", 10)


class ConeFdk(Reconstruction):
    """FDK: a cone beam, {}³"""

    sizes = 48, 280
    power = 3
    method = "fbp"

    def orbit(self) -> tomography.Geometry:
        distances: Any = {"source_to_axis": 4 * self.size, "source_to_detector": 6 * self.size}
        angles = np.linspace(0, 2 * np.pi, self.size, endpoint=False)
        return tomography.orbit(angles, self.size, self.size, beam="cone", **distances)

    @floor("one back-projection")
    def back(self) -> Call:
        return lambda: piazzi.Projector(self.geometry).back(self.views).size


class ConeLeastSquares(ConeFdk):
    """Least squares: a cone beam, {}³"""

    sizes = 48, 140
    method = "least_squares"


class Projection(Scan):
    """Projection and its transpose: 4 parallel slices, {} wide"""

    sizes = 150, 700

    @ours("Python")
    def python(self) -> Call:
        def call() -> None:
            projector = piazzi.Projector(self.geometry)
            projector.back(projector(self.truth))

        return call

    @peer("ASTRA")
    def with_astra(self) -> Call:
        astra = importlib.import_module("astra")
        grid = astra.create_vol_geom(self.size, self.size)
        rays = astra.create_proj_geom("parallel", 1, self.size, self.angles)
        matrix = astra.OpTomo(astra.create_projector("linear", rays, grid))
        return lambda: [matrix.T @ (matrix @ each.ravel()) for each in self.truth]


class Axis(Scan):
    """Finding the axis: {} wide. The score is the error in pixels"""

    sizes = 150, 1300

    def score(self, result: Any) -> float:
        return abs(float(result) - (self.size - 1) / 2)

    @ours("Python")
    def python(self) -> Call:
        return lambda: tomography.find_centre(self.views, self.geometry)

    @peer("algotom")
    def algotom(self) -> Call:
        library = importlib.import_module("algotom.prep.calculation")
        return lambda: library.find_center_vo(self.views[:, self.rows // 2])


class Denoising(Job):
    """Total-variation denoising: 50 iterations, {}³"""

    sizes = 32, 200
    power = 3

    def prepare(self) -> None:
        self.volume = np.random.default_rng(77).random((self.size,) * 3, np.float32)

    @ours("Python")
    def python(self) -> Call:
        return lambda: tomography.denoise_tv(self.volume, 0.2)

    @peer("scikit-image")
    def skimage(self) -> Call:
        denoise = importlib.import_module("skimage.restoration").denoise_tv_chambolle
        return lambda: denoise(self.volume, 0.2, eps=0, max_num_iter=50)
