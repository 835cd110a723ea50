"""The projector of a geometry, and its exact transpose."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from . import _checks, _core
from ._array_libraries import Torch, library_of
from ._checks import Array
from ._geometry import Geometry
from ._running import Resources

if TYPE_CHECKING:
    from typing_extensions import Unpack

ProjectorKind: TypeAlias = Literal["auto", "direct", "fourier"]


class Projector:
    """A linear map from volumes to line integrals, in float32.

    Arrays of CuPy and PyTorch are used where they are, on the library's current stream, and the
    call does not wait for the GPU. With PyTorch both directions are differentiable. SciPy's solvers
    take a projector as they do a `LinearOperator`. Large parallel scans take the Fourier projector,
    unless `projector` says otherwise.
    """

    dtype = np.dtype(np.float32)

    def __init__(
        self, geometry: Geometry, *, projector: ProjectorKind = "auto", **options: Unpack[Resources]
    ) -> None:
        _checks.instance("geometry", geometry, Geometry)
        self.geometry = geometry
        self._options = {**options, "projector": projector}

    @property
    def shape(self) -> tuple[int, int]:
        """As a matrix: the numbers of pixels and of voxels."""
        return int(np.prod(self.geometry.projection_shape)), int(
            np.prod(self.geometry.volume_shape)
        )

    def forward(self, volume: Array) -> Array:
        """Projects a volume [z, y, x] to [view, row, column]. Further leading axes are a batch."""
        return self._differentiable(volume, transposed=False)

    __call__ = forward

    def back(self, projections: Array) -> Array:
        """The transpose of `forward`."""
        return self._differentiable(projections, transposed=True)

    def matvec(self, x: Array) -> Array:
        """`forward` of a flat vector."""
        return self.forward(self._folded(x, self.shape[1], self.geometry.volume_shape)).reshape(-1)

    def rmatvec(self, x: Array) -> Array:
        """`back` of a flat vector."""
        return self.back(self._folded(x, self.shape[0], self.geometry.projection_shape)).reshape(-1)

    def as_linear_operator(self) -> Any:
        """A `scipy.sparse.linalg.LinearOperator`, for SciPy's sums and products of operators."""
        return importlib.import_module("scipy.sparse.linalg").aslinearoperator(self)

    @staticmethod
    def _folded(x: Array, size: int, shape: tuple[int, ...]) -> Array:
        library = library_of(x)
        vector = library.adopt("x", x)
        _checks.check_shape("x", vector.shape, (size,), (size, 1))
        return (x if isinstance(library, Torch) else vector).reshape(shape)

    def _differentiable(self, array: Array, *, transposed: bool) -> Array:
        if isinstance(library_of(array), Torch):
            from ._autograd import Projection

            return Projection.apply(array, self, transposed)
        return self._apply(array, transposed)

    def _apply(self, array: Array, transposed: bool) -> Array:
        name = "projections" if transposed else "volume"
        shapes = self.geometry.volume_shape, self.geometry.projection_shape
        inner, outer = shapes[::-1] if transposed else shapes
        library = library_of(array)
        source = library.adopt(name, array)
        batch = tuple(source.shape[:-3])
        _checks.check_shape(name, source.shape, (*batch, *inner))
        source, target = (
            library.contiguous(source, "float32"),
            library.empty((*batch, *outer), "float32"),
        )
        with library.queue() as queue:
            for index in np.ndindex(batch):
                arrays = library.lend(source[index]), library.lend(target[index])
                _core.project(vars(self.geometry), transposed, *arrays, {**self._options, **queue})
        return target
