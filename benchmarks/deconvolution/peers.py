"""Times CuPy, or scikit-image and SciPy, on the tasks of benchmark_deconvolution_speed.

python benchmarks/deconvolution/peers.py cpu|gpu [lucy|dct]
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.fft
import scipy.ndimage
import skimage.restoration

PHOTO = (2848, 4256)
DCT_VALUES = 1 << 26


class Peer:
    """NumPy and SciPy, or their counterparts in CuPy."""

    def __init__(self, gpu: bool) -> None:
        self.gpu = gpu
        self.arrays: Any = np
        self.fft: Any = scipy.fft
        self.ndimage: Any = scipy.ndimage
        if gpu:
            import cupy
            import cupyx.scipy.fft
            import cupyx.scipy.ndimage

            self.arrays, self.fft, self.ndimage = cupy, cupyx.scipy.fft, cupyx.scipy.ndimage

    def noise(self, *shape: int) -> Any:
        block = self.arrays.asarray(np.random.default_rng(1).random(1 << 20, np.float32) + 0.1)
        count = int(np.prod(shape))
        return self.arrays.tile(block, count // block.size + 1)[:count].reshape(shape)

    def milliseconds(self, call: Callable[[], object]) -> float:
        """The median of three rounds of calls; on the GPU, after one call to warm up."""
        calls = 5 if self.gpu else 1
        times = []
        for _ in range(4 if self.gpu else 3):
            start = time.perf_counter()
            for _ in range(calls):
                call()
            if self.gpu:
                self.arrays.cuda.Device().synchronize()
            times.append(1e3 * (time.perf_counter() - start) / calls)
        return statistics.median(times[-3:])


def time_richardson_lucy(peer: Peer) -> None:
    observed = peer.noise(*PHOTO)
    x, model, factor = observed.copy(), observed.copy(), observed.copy()

    def separable_iteration(sigma: float) -> None:
        peer.ndimage.gaussian_filter(x, sigma, mode="nearest", output=model)
        peer.arrays.divide(observed, model, out=model)
        peer.ndimage.gaussian_filter(model, sigma, mode="nearest", output=factor)
        peer.arrays.multiply(x, factor, out=x)

    print("Richardson-Lucy on 4256 x 2848, ms an iteration")
    for sigma in (1, 8):
        separable = peer.milliseconds(partial(separable_iteration, sigma))
        line = f"sigma {sigma}: ndimage {separable:.3f}"
        if not peer.gpu:
            taps = np.exp(-0.5 * (np.arange(-4 * sigma, 4 * sigma + 1) / sigma) ** 2)
            psf = (np.outer(taps, taps) / taps.sum() ** 2).astype(np.float32)
            run = partial(skimage.restoration.richardson_lucy, observed, psf, 3, clip=False)
            line += f", scikit-image {peer.milliseconds(run) / 3:.1f}"
        print(line, flush=True)


def cosines(peer: Peer, length: int, outputs: int) -> Any:
    angles = np.pi / length * np.outer(np.arange(length) + 0.5, np.arange(outputs))
    return peer.arrays.asarray(np.cos(angles).astype(np.float32))


def dense_dct(peer: Peer, table: Any, inner: bool, x: Any, y: Any) -> None:
    peer.arrays.matmul(*((x, table) if inner else (table.T, x)), out=y)


def time_dct(peer: Peer) -> None:
    print("DCT-II of 2^26 floats, ms")
    values = peer.noise(DCT_VALUES)
    for length in (64, 4096):
        for inner in (True, False):
            x = values.reshape((-1, length) if inner else (length, -1))
            by_fft = peer.milliseconds(partial(peer.fft.dct, x, axis=int(inner)))
            line = f"length {length}, {'inner' if inner else 'outer'}: dct {by_fft:.3f}"
            if peer.gpu or length == 64:
                table = cosines(peer, length, length)
                dense = partial(dense_dct, peer, table, inner, x, peer.arrays.empty_like(x))
                line += f", dense product {peer.milliseconds(dense):.3f}"
            print(line, flush=True)


def time_dali_batch(peer: Peer) -> None:
    """Each sample is one matrix product, with its table already there."""
    frames, outputs, lengths = 20000, 64, [60 + i % 10 for i in range(128)]
    inputs = peer.arrays.split(peer.noise(frames * sum(lengths)), frames * np.cumsum(lengths[:-1]))
    results = peer.noise(len(lengths), frames * outputs)
    for inner in (True, False):
        shape = (frames, -1) if inner else (-1, frames)
        products = [
            partial(
                dense_dct,
                peer,
                cosines(peer, n, outputs),
                inner,
                x.reshape(shape),
                y.reshape(shape),
            )
            for n, x, y in zip(lengths, inputs, results, strict=True)
        ]
        total = peer.milliseconds(partial(call_each, products))
        print(f"DALI's batch, {'inner' if inner else 'outer'}: dense products {total:.3f}")


def call_each(calls: list[partial[None]]) -> None:
    for call in calls:
        call()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "gpu"])
    parser.add_argument("part", nargs="?", choices=["lucy", "dct"])
    arguments = parser.parse_args()
    peer = Peer(arguments.device == "gpu")
    print(*(f"{module.__name__} {module.__version__}" for module in (peer.arrays, scipy, skimage)))
    with scipy.fft.set_workers(len(os.sched_getaffinity(0))):
        if arguments.part != "dct":
            time_richardson_lucy(peer)
        if arguments.part != "lucy":
            time_dct(peer)
            time_dali_batch(peer)


if __name__ == "__main__":
    main()
