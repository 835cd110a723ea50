"""Tells PyTorch that a projector is linear. It is imported only once a tensor has been seen."""

from typing import Any

import torch


class Projection(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(array: Any, projector: Any, transposed: bool) -> Any:
        return projector._apply(array, transposed)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, Any, bool], _output: Any) -> None:
        _, context.projector, context.transposed = inputs

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None, None]:
        return Projection.apply(gradient, context.projector, not context.transposed), None, None

    @staticmethod
    def jvp(context: Any, tangent: Any, *_: None) -> Any:
        return Projection.apply(tangent, context.projector, context.transposed)

    @staticmethod
    def vmap(
        _info: Any, axes: tuple[Any, ...], array: Any, projector: Any, transposed: bool
    ) -> tuple[Any, int]:
        return Projection.apply(array.movedim(axes[0], 0), projector, transposed), 0
