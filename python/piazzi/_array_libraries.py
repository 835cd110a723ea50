"""Array libraries, each on one device. Results go to the library and device of the input.

Neither CuPy nor PyTorch is ever imported here. Whoever has one of their arrays has done that.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DLPACK_HOST = (1, 3)  # Plain memory, and pinned memory.
_LEGACY_STREAM = 1  # CUDA's own name for the stream that these libraries call 0.
_NO_QUEUE: AbstractContextManager[dict[str, Any]] = nullcontext({})


def _not_real(name: str, dtype: object) -> TypeError:
    return TypeError(f"{name} must be an array of real numbers, not of {dtype}")


@dataclass(frozen=True)
class ArrayLibrary:
    """NumPy, and the base of the others."""

    gpu: int | None = None  # The number of the GPU, for arrays that are on one.

    @property
    def module(self) -> Any:
        return np

    def adopt(self, name: str, value: Any) -> Any:
        """The value as this library's array of real numbers, without a copy."""
        if type(value) is not np.ndarray:
            value = self._convert(name, value)
        if value.dtype.kind not in "biuf":
            raise _not_real(name, value.dtype)
        return value

    def _convert(self, name: str, value: Any) -> NDArray[Any]:
        if value is None:
            raise TypeError(f"{name} must be an array, not None")
        if hasattr(value, "mask") and np.ma.is_masked(value):
            raise ValueError(f"{name} has masked values; fill them or leave them out")
        if hasattr(value, "__dlpack_device__") and not isinstance(value, np.ndarray):
            if value.__dlpack_device__()[0] not in _DLPACK_HOST:
                raise TypeError(f"{name} is on a GPU; pass it through cupy.from_dlpack first")
            return np.from_dlpack(value)
        try:
            return np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is not a regular array: {error}") from None

    def contiguous(self, array: Any, dtype: str) -> Any:
        return np.require(array, dtype, ("C", "A"))

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype)

    def copy(self, array: Any) -> Any:
        return array.copy()

    def is_integer(self, array: Any) -> bool:
        return array.dtype.kind in "iu"

    def is_plain(self, array: Any) -> bool:
        """Whether a solve can write float64 straight to the array."""
        return type(array) is np.ndarray and array.dtype == np.float64 and array.flags.carray

    def to_host(self, array: Any) -> NDArray[Any]:
        result: NDArray[Any] = array
        return result

    def from_host(self, array: NDArray[Any]) -> Any:
        return array

    def lend(self, array: Any) -> Any:
        """What the extension takes to use a contiguous array in place, once."""
        return array

    def queue(self) -> AbstractContextManager[dict[str, Any]]:
        """The options that put work on the library's current stream, in order with its own."""
        return _NO_QUEUE


@dataclass(frozen=True)
class _CuPy(ArrayLibrary):
    @property
    def module(self) -> Any:
        return sys.modules["cupy"]

    def adopt(self, name: str, value: Any) -> Any:
        if value.dtype.kind not in "biuf":
            raise _not_real(name, value.dtype)
        return value

    def contiguous(self, array: Any, dtype: str) -> Any:
        with self.module.cuda.Device(self.gpu):
            return self.module.ascontiguousarray(array, dtype)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        with self.module.cuda.Device(self.gpu):
            return self.module.empty(shape, dtype)

    def is_plain(self, array: Any) -> bool:
        return bool(array.dtype == np.float64 and array.flags.c_contiguous)

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(array.get())

    def from_host(self, array: NDArray[Any]) -> Any:
        with self.module.cuda.Device(self.gpu):
            return self.module.asarray(array)

    def lend(self, array: Any) -> Any:
        return array.__dlpack__(stream=-1)  # No wait is needed, since the stream is the same.

    @contextmanager
    def queue(self) -> Iterator[dict[str, Any]]:
        with self.module.cuda.Device(self.gpu):
            stream = self.module.cuda.get_current_stream()
            yield {"gpu_index": self.gpu, "_stream": (stream.ptr or _LEGACY_STREAM, stream)}


@dataclass(frozen=True)
class Torch(ArrayLibrary):
    device: Any = None

    @property
    def module(self) -> Any:
        return sys.modules["torch"]

    def adopt(self, name: str, value: Any) -> Any:
        if value.is_complex():
            raise _not_real(name, value.dtype)
        if self.device.type not in ("cpu", "cuda") or value.layout != self.module.strided:
            raise TypeError(f"{name} must be a dense tensor on the CPU or a CUDA device")
        return value.detach().resolve_neg()

    def contiguous(self, array: Any, dtype: str) -> Any:
        return array.to(getattr(self.module, dtype)).contiguous()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self.module.empty(shape, dtype=getattr(self.module, dtype), device=self.device)

    def copy(self, array: Any) -> Any:
        return array.clone()

    def is_integer(self, array: Any) -> bool:
        return not array.is_floating_point() and array.dtype != self.module.bool

    def is_plain(self, array: Any) -> bool:
        dense = array.dtype == self.module.float64 and array.is_contiguous()
        return dense and not array.requires_grad and not array.is_neg()

    def to_host(self, array: Any) -> NDArray[Any]:
        narrow = array.is_floating_point() and array.element_size() < 4
        return np.asarray((array.float() if narrow else array).numpy(force=True))

    def from_host(self, array: NDArray[Any]) -> Any:
        return self.module.from_numpy(np.require(array, None, "W")).to(self.device)

    def lend(self, array: Any) -> Any:
        return self.module.utils.dlpack.to_dlpack(array)

    @contextmanager
    def queue(self) -> Iterator[dict[str, Any]]:
        if self.gpu is None:
            yield {}
            return
        with self.module.cuda.device(self.device):
            stream = self.module.cuda.current_stream()
            handle = stream.cuda_stream or _LEGACY_STREAM
            yield {"gpu_index": self.gpu, "_stream": (handle, stream)}


NUMPY = ArrayLibrary()


def library_of(value: object) -> ArrayLibrary:
    if type(value) is np.ndarray:
        return NUMPY
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return Torch(value.device.index if value.is_cuda else None, value.device)
    if (cupy := sys.modules.get("cupy")) and isinstance(value, cupy.ndarray):
        return _CuPy(value.device.id)
    return NUMPY


def library_for_solve(*values: object) -> ArrayLibrary:
    """Where arrays are to be read together: that of the first on a GPU, or else NumPy."""
    for value in values:
        if type(value) is not np.ndarray and (library := library_of(value)).gpu is not None:
            return library
    return NUMPY


def moved(array: Any, target: ArrayLibrary) -> Any:
    """A contiguous array as one of `target`. It is copied only if that is on another device."""
    source = library_of(array)
    if source is target or source == target:
        return array
    if source.gpu is not None and source.gpu == target.gpu:
        return target.module.from_dlpack(array)  # This makes the one stream wait for the other.
    return target.from_host(source.to_host(array))
