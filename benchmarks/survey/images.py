"""Blur, deconvolution and the DCT. A score is the RMS error of the restored image."""

import importlib
from typing import Any

import numpy as np
import scipy.fft
import scipy.ndimage
from job import CORES, PIAZZI, Call, Job, floor, from_cpp, ours, output, peer

import piazzi

Array = Any
SIGMA, LUCY_ITERATIONS = 2.0, 30


class Image(Job):
    """Overlapping patches of grey, blurred and with noise."""

    power = 2

    def prepare(self) -> None:
        def write_truth(path: Any) -> None:
            levels = np.random.default_rng(77).random((2, self.size // 13 + 1, self.size // 13 + 1))
            rows, columns = np.ogrid[: self.size, : self.size]
            patches = levels[0][rows // 13, columns // 31] + levels[1][rows // 47, columns // 17]
            np.save(path, (0.1 + patches).astype(np.float32))

        def write_observed(path: Any) -> None:
            noise = np.random.default_rng(78).standard_normal(self.truth.shape, np.float32)
            np.save(path, scipy.ndimage.gaussian_filter(self.truth, SIGMA) + 0.01 * noise)

        self.truth = np.load(self.file("sharp.npy", write_truth), "r")
        self.path = self.file("blurred.npy", write_observed)
        self.observed = np.load(self.path)

    def blurs(self, library: str) -> tuple[Any, Any]:
        """A library's arrays and its Gaussian blur."""
        if library == "OpenCV":
            cv2 = importlib.import_module("cv2")
            return np, lambda x: cv2.GaussianBlur(x, (0, 0), SIGMA, borderType=cv2.BORDER_REFLECT)
        ndimage = importlib.import_module("cupyx.scipy.ndimage")
        return importlib.import_module("cupy"), lambda x: ndimage.gaussian_filter(x, SIGMA)


class Restoration(Image):
    method: Any = "least_squares"

    def score(self, result: Any) -> float | None:
        if isinstance(result, str):
            result = np.load(self.folder / "restored.npy")
        return float(np.sqrt(np.mean((result - self.truth) ** 2))) if np.ndim(result) else None

    @ours("Command")
    def command(self) -> Call:
        flags = "--sigma", SIGMA, "--method", self.method.replace("_", "-"), "-q"
        restored = self.folder / "restored.npy"
        return lambda: output(PIAZZI, "deconvolve", self.path, *flags, "-o", restored)

    @ours("Python")
    def python(self) -> Call:
        return lambda: piazzi.deconvolve(self.observed, SIGMA, method=self.method).image


class RichardsonLucy(Restoration):
    """Richardson-Lucy: {}² pixels"""

    sizes = 300, 3000
    method = "richardson_lucy"

    def iterate(self, library: str) -> Call:
        arrays, blur = self.blurs(library)

        def call() -> Array:
            observed = arrays.asarray(self.observed)
            x = observed.copy()
            for _ in range(LUCY_ITERATIONS):
                x *= blur(observed / blur(x))
            return x if arrays is np else x.get()

        return call

    @peer("OpenCV")
    def opencv(self) -> Call:
        return self.iterate("OpenCV")

    @peer("CuPy")
    def cupy(self) -> Call:
        return self.iterate("CuPy")


class Deconvolution(Restoration):
    """Deconvolution by least squares: {}² pixels"""

    sizes = 300, 1500

    @ours("C++")
    def cpp(self) -> Call:
        return from_cpp("image", self.path)

    @floor("one Wiener filter, in scikit-image")
    def wiener(self) -> Call:
        wiener = importlib.import_module("skimage.restoration").wiener
        taps = np.exp(-0.5 * (np.arange(-8, 9) / SIGMA) ** 2)
        return lambda: wiener(
            self.observed, np.outer(taps, taps) / taps.sum() ** 2, 0.003, clip=False
        )


class Blur(Image):
    """Gaussian blur: {}² pixels"""

    sizes = 300, 3000

    @ours("Python")
    def python(self) -> Call:
        return lambda: piazzi.imaging.blur(self.observed, SIGMA)

    @peer("OpenCV")
    def opencv(self) -> Call:
        blur = self.blurs("OpenCV")[1]
        return lambda: blur(self.observed)


class Dct(Image):
    """DCT of each row: {}² pixels"""

    sizes = 300, 3000

    @ours("Python")
    def python(self) -> Call:
        return lambda: piazzi.dct(self.observed)

    @peer("SciPy")
    def scipy(self) -> Call:
        return lambda: scipy.fft.dct(self.observed, workers=CORES)
