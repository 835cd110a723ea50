"""PyTorch's gradients through the solve of a Problem."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from .. import _checks, lie
from .._array_libraries import library_of, moved
from .._checks import Array
from .._problem import Problem, Residuals
from .._problem_result import ProblemResult
from .._variables import Variables
from ..residuals import BuiltIn
from .second_derivatives import Curvature, as_tensor, replayed, weighted_cost

# For each array of variables that is not all constant, a row for each variable.
Vector = dict[Variables, Any]

_GROUPS: dict[str | None, Any] = {"se2": lie.SE2, "so3": lie.SO3, "se3": lie.SE3}


def _moved_by(variables: Variables, values: Array, step: Array) -> Array:
    """It need only stay on the manifold, and agree with the solver's step to first order."""

    def plus(step: Array) -> Array:
        if variables.manifold != "sim3":
            group = _GROUPS[variables.manifold]
            return group.compose(values, group.exp(step))
        return lie.Sim3.compose(
            values, np.concatenate([step[:3], lie.SO3.exp(step[3:6]), 1 + step[6:]])
        )

    if variables.manifold not in (None, "so2"):
        return values + (plus(step) - plus(0 * step))  # A quaternion keeps its length.
    return values + np.delete(np.eye(variables.size), variables._fixed_columns, axis=1) @ step


def _constant(variables: Variables) -> Any:
    return variables._notes.get("constant", np.zeros(len(variables), bool))


def _free(variables: Variables, values: Any) -> Any:
    """Which tangents can move, as 1 or 0: neither those of constants, nor values on a bound."""
    free = as_tensor(~_constant(variables), values.device)[:, None]
    for side in "lower", "upper":
        if side in variables._notes:
            free = free * (values != as_tensor(variables._notes[side], values.device))
    return free


class _Batch:
    """The cost of a batch of residuals, with its inputs as they were at the solve."""

    def __init__(self, residuals: Residuals, values: Vector, free: Vector, device: Any) -> None:
        function, settings, self.count = residuals._function, residuals._settings, len(residuals)
        self.slots = [
            (each.variables, as_tensor(each.indices, device, torch.int32))
            for each in residuals._slots
        ]
        self.moving = [slot for slot in self.slots if slot[0] in free]
        recording = None if isinstance(function, BuiltIn) else function.recording
        if not isinstance(function, BuiltIn) and recording is None:
            cause = function.cause or "it has trace=False"
            raise ValueError(f"gradients need a trace of {residuals.name}, but {cause}")
        self.data = as_tensor(
            residuals._data if isinstance(function, BuiltIn) else function.table, device
        )
        extras = {
            name: settings[name]
            for name in ("weights", "sqrt_information")
            if settings[name] is not None
        }
        self.arrays = [(values[variables], indices) for variables, indices in self.slots] + [
            (self.data, None)
        ]
        self.arrays += [
            (as_tensor(each, device).reshape(self.count, -1), None) for each in extras.values()
        ]
        self.weights = settings["weights"]

        def cost(steps: list[Array], *arrays: Array) -> Array:
            step, (data, *rest) = iter(steps), arrays[len(self.slots) :]
            given = dict(zip(extras, rest, strict=True))
            at = [
                _moved_by(variables, own, next(step)) if variables in free else own
                for (variables, _), own in zip(self.slots, arrays, strict=False)
            ]
            if isinstance(function, BuiltIn):
                form = function._form_for(
                    tuple(each.manifold or each.size for each, _ in self.slots)
                )
                rows = function._formula(form, at, data).reshape(-1)
            else:
                rows = replayed(recording, *at, data)  # type: ignore[arg-type]
            if "sqrt_information" in given:
                rows = given["sqrt_information"].reshape(len(rows), len(rows)) @ rows
            return weighted_cost(
                rows @ rows, given.get("weights", 1.0), settings["loss"], settings["loss_scale"]
            )

        tangents = [variables.tangent_size for variables, _ in self.moving]
        self._curvature = Curvature(cost, tangents, [array.shape[1] for array, _ in self.arrays])

    def derivatives(self, direction: Vector, by: list[int] | None = None) -> list[Any]:
        directions = [(direction[variables], indices) for variables, indices in self.moving]
        return self._curvature(self.count, directions + self.arrays, by)


def _dot(a: Vector, b: Vector) -> Any:
    return sum(torch.vdot(a[each].ravel(), b[each].ravel()) for each in a)


def _conjugate_gradients(
    multiply: Callable[[Vector], Vector],
    precondition: Callable[[Vector], Vector],
    residual: Vector,
    tolerance: float,
) -> Vector:
    """In the flexible form, since the preconditioner may be an iteration that stops early."""
    solution = {each: torch.zeros_like(rows) for each, rows in residual.items()}
    direction, product, curvature, energy = solution, solution, 1.0, 0.0
    for _ in range(200):
        step = precondition(residual)
        remaining, overlap = float(_dot(step, residual)), float(_dot(step, product))
        if remaining <= tolerance**2 * energy:
            return solution
        direction = {
            each: step[each].add(direction[each], alpha=-overlap / curvature) for each in step
        }
        product = multiply(direction)
        curvature, slope = float(_dot(direction, product)), float(_dot(direction, residual))
        # What is left lies along a free gauge, where it is an error of the forward solve.
        if curvature < 0.1 * slope and remaining <= 1e-8 * energy:
            return solution
        if not curvature > 0:
            break
        length = slope / curvature
        energy += length * slope
        solution = {each: solution[each].add(direction[each], alpha=length) for each in step}
        residual = {each: residual[each].add(product[each], alpha=-length) for each in step}
    warnings.warn(
        "the gradient is inexact, since the solve did not end at an isolated minimum", stacklevel=2
    )
    return solution


def _write(target: Array, source: Any) -> None:
    target[...] = moved(source.detach().to(torch.float64).contiguous(), library_of(target))


class _Minimum:
    """All that the backward pass needs, since the problem may change before that."""

    def __init__(
        self, problem: Problem, result: ProblemResult, device: Any, settings: dict[str, Any]
    ) -> None:
        self.problem, self.device = problem, device
        self.values = {each: as_tensor(each._rows, device) for each in problem._variables.values()}
        self.constant = {each: _constant(each).copy() for each in self.values}
        self.free = {
            each: _free(each, rows)
            for each, rows in self.values.items()
            if not self.constant[each].all()
        }
        reach = (each for each in problem._residuals.values() if len(each) > 0)
        self.batches = {
            each: _Batch(each, self.values, self.free, device)
            for each in reach
            if any(slot.variables in self.free for slot in each._slots)
        }
        self._structure = problem._structure()
        kept = (
            "threads",
            "memory_limit",
            "gpu_index",
            "many_solves",
            "evaluate",
            "ordering",
            "linear_solver",
        )
        self._settings = {name: settings[name] for name in kept if name in settings}
        self._settings["device"] = result.summary.plan.device

    @contextmanager
    def _problem_as_it_was(self) -> Iterator[dict[str, Any]]:
        """Its J'J preconditions the Hessian, so its values and weights should be those of then."""
        problem = self.problem
        if problem._structure() != self._structure:
            raise RuntimeError(
                "the problem has other residuals, constants or bounds than at its solve"
            )
        with problem._use(), problem._library.queue() as queue:
            present = problem._snapshot()
            changed = [
                each
                for each, batch in self.batches.items()
                if each._settings["weights"] is not batch.weights
            ]
            try:
                for variables, rows in self.values.items():
                    _write(variables._rows, rows)
                for each in changed:
                    then = self.batches[each].weights
                    problem._core.set_weights(
                        each._number, np.ones(len(each)) if then is None else then
                    )
                yield queue
            finally:
                problem._restore(present)
                for each in changed:
                    problem._core.set_weights(each._number, each._settings["weights"])

    def _along_tangents(self, variables: Variables, gradient: Any) -> Any:
        if variables.manifold in (None, "so2"):
            columns = np.delete(np.arange(variables.size), variables._fixed_columns)
            return gradient[:, columns] * self.free[variables]

        # Along d = 1, the derivative of this by its step is v . x, as a function of the tangent.
        def product(steps: list[Array], tangent: Array, values: Array, v: Array) -> Array:
            return steps[0][0] * (v @ _moved_by(variables, values, tangent))

        count, size = gradient.shape
        curvature = Curvature(product, [1], [variables.tangent_size, size, size])
        arrays = gradient.new_ones(count), gradient.new_zeros(count, variables.tangent_size)
        inputs = [(each, None) for each in (*arrays, self.values[variables], gradient)]
        return curvature(count, inputs, [0])[0] * self.free[variables]

    def solve(self, gradients: Vector, tolerance: float) -> Vector:
        """The direction d with H d = -v."""
        rhs = {each: -self._along_tangents(each, gradients[each]) for each in self.free}
        found: Vector = {}

        def multiply(direction: Vector) -> Vector:
            product = {each: torch.zeros_like(rows) for each, rows in direction.items()}
            for batch in self.batches.values():
                for (variables, indices), rows in zip(
                    batch.moving, batch.derivatives(direction), strict=True
                ):
                    product[variables].index_add_(0, indices.long(), rows)
            return product

        def iterate(solve: Callable[[dict[int, Any]], None]) -> None:
            def precondition(residual: Vector) -> Vector:
                step = {
                    each: (rows * self.free[each]).contiguous() for each, rows in residual.items()
                }
                solve({each._number: library_of(rows).lend(rows) for each, rows in step.items()})
                return {each: rows * self.free[each] for each, rows in step.items()}

            found.update(_conjugate_gradients(multiply, precondition, rhs, tolerance))

        if self.batches:
            with (
                self._problem_as_it_was() as queue,
                library_of(next(iter(rhs.values()))).queue() as own,
            ):
                self.problem._core.with_normal_equations(self._settings | (queue or own), iterate)
        return found


class _Solution(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, minimum: _Minimum, tolerance: float, keys: list[tuple[str, Any]], *inputs: Any
    ) -> Any:
        context.minimum, context.tolerance, context.keys = minimum, tolerance, keys
        context.forms = [(each.shape, each.device, each.dtype) for each in inputs]
        return tuple(
            rows.reshape(tuple(each._shown.shape)).clone() for each, rows in minimum.values.items()
        )

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *given: Any) -> tuple[Any, ...]:
        minimum = context.minimum
        gradients = {
            each: v.reshape(rows.shape)
            for (each, rows), v in zip(minimum.values.items(), given, strict=True)
        }
        direction = minimum.solve(gradients, context.tolerance)

        def gradient_by(kind: str, key: Any, shape: Any) -> Any:
            if kind == "constants":
                total = gradients[key].clone()
                for batch in minimum.batches.values():
                    places = [k for k, (variables, _) in enumerate(batch.slots) if variables is key]
                    for k, rows in zip(
                        places, batch.derivatives(direction, places) if places else (), strict=True
                    ):
                        total.index_add_(0, batch.slots[k][1].long(), rows)
                return torch.where(
                    as_tensor(minimum.constant[key], total.device, torch.bool)[:, None], total, 0
                )
            if (batch := minimum.batches.get(key)) is None:
                return torch.zeros(shape)
            (rows,) = batch.derivatives(direction, [len(batch.slots) + (kind == "weights")])
            return rows[:, : shape.numel() // batch.count]

        inputs = zip(context.keys, context.forms, context.needs_input_grad[3:], strict=True)
        return (
            None,
            None,
            None,
            *(
                gradient_by(key[0], key[1], shape).reshape(shape).to(device, dtype)
                if need
                else None
                for key, (shape, device, dtype), need in inputs
            ),
        )


def _set_inputs(problem: Problem, inputs: dict[tuple[str, Any], Any]) -> None:
    for (kind, key), tensor in inputs.items():
        _checks.instance(f"each value of {kind}", tensor, torch.Tensor)
        if kind == "constants":
            if (
                not any(each is key for each in problem._variables.values())
                or not _constant(key).any()
            ):
                raise ValueError(
                    "the keys of constants must be variables of this problem, "
                    "of which some are constant"
                )
            shape = tuple(key._shown.shape)
        elif kind == "data":
            problem._number_of(key)
            shape = () if key._data is None else tuple(key._data.shape)
            if shape[:1] != (len(key),):
                raise ValueError(f"{key.name} has no data with a row for each residual")
        else:
            problem._number_of(key)
            shape = (len(key),)
        _checks.check_shape(f"{kind}[{key.name}]", tuple(tensor.shape), shape)
    for (kind, key), tensor in inputs.items():
        if kind == "weights":
            problem.set_weights(key, tensor)
        elif kind == "data":
            _write(key._data, tensor)
        else:
            constant = as_tensor(_constant(key), tensor.device, torch.bool)[:, None]
            present = as_tensor(key._rows, tensor.device)
            _write(key._rows, torch.where(constant, tensor.reshape(present.shape), present))


def solve(
    problem: Problem,
    data: Mapping[Residuals, Array],
    weights: Mapping[Residuals, Array],
    constants: Mapping[Variables, Array],
    tolerance: float,
    settings: dict[str, Any],
) -> tuple[dict[Variables, Array], ProblemResult]:
    if not 0 <= _checks.number("backward_tolerance", tolerance) < 1:
        raise ValueError(f"backward_tolerance must be at least 0 and below 1, not {tolerance}")
    groups: dict[str, Mapping[Any, Array]] = {
        "data": data,
        "weights": weights,
        "constants": constants,
    }
    inputs = {
        (kind, key): tensor for kind, group in groups.items() for key, tensor in group.items()
    }
    arrays = problem._variables.values()
    if problem._has_single_residuals or any(each._number < 0 for each in arrays):
        raise ValueError("gradients need a problem of add_variables and add_residuals alone")
    if problem._present_constraints() or any(
        each.manifold and "lower" in each._notes for each in arrays
    ):
        raise ValueError("gradients allow no constraints, and no bounds on a manifold")
    _set_inputs(problem, inputs)
    result = problem.solve(**settings)
    if result.summary.termination != "converged":
        warnings.warn(f"gradients will be inexact: {result.summary.message}", stacklevel=3)
    gpu = problem._library.gpu
    devices = [each.device for each in inputs.values() if each.is_cuda]
    device = torch.device("cuda", gpu) if gpu is not None else devices[0] if devices else "cpu"
    minimum = _Minimum(problem, result, device, settings)
    solution = _Solution.apply(minimum, tolerance, list(inputs), *inputs.values())
    return dict(zip(minimum.values, solution, strict=True)), result
