"""What the solve of a Problem returns, and how it fills in a report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _checks, _core
from ._checks import Array
from ._results import Result, Summary

if TYPE_CHECKING:
    from ._problem import Problem, Residuals
    from ._variables import Variables


@dataclass(repr=False, eq=False)
class ProblemResult(Result):
    """The solution itself is in the variables' `values`."""

    summary: Summary
    _problem: Problem
    _edition: int
    _before: list[Array] | None  # A problem in place keeps neither, and shows its present values.
    _after: list[Array] | None

    def _describe(self, page: _core.Page, summary: dict[str, Any]) -> tuple[str, str]:
        problem = self._problem
        if problem._edition != self._edition:
            return "Problem", "It has changed since this solve, so its residuals are not shown."
        with problem._evaluating() as queue:
            present = None if self._after is None else problem._snapshot()
            stages = [] if self._before is None else [(False, self._before)]
            try:
                for after, values in [*stages, (True, self._after)]:
                    problem._restore(values)
                    self._add_residuals(page, after, queue)
                    self._add_figure(page, after)
                problem._core.add_conditioning(page, summary, problem._label_at, queue)
            finally:
                problem._restore(present)
        parts: list[Variables | Residuals] = [
            *problem._variables.values(),
            *problem._residuals.values(),
        ]
        return "Problem", ", ".join(f"{part.name} ({len(part)})" for part in parts[:12])

    def _add_residuals(self, page: _core.Page, after: bool, queue: dict[str, Any]) -> None:
        batches = list(self._problem._residuals.values())
        squares = self._problem._core.squared_norms([batch._number for batch in batches], queue)

        def label(index: int) -> str:
            for batch in batches:
                if index < len(batch):
                    break
                index -= len(batch)
            return batch._label(index)

        page.add_residuals(after, np.sqrt(np.concatenate([[], *squares])), label)

    def _add_figure(self, page: _core.Page, after: bool) -> None:
        """Draws each array of poses as a path, and arrays of 2 or 3 plain values as points."""
        points, steps = [np.empty((0, 3))], [np.empty((0, 2, 3))]
        for variables in self._problem._variables.values():
            plain = variables.manifold is None and variables.size in (2, 3)
            if len(variables) < 2 or not (plain or variables.manifold in ("se2", "se3", "sim3")):
                continue
            places = np.zeros((len(variables), 3))
            width = 2 if variables.manifold == "se2" or variables.size == 2 else 3
            places[:, :width] = _checks.on_host("values", variables._rows)[:, :width]
            if plain:
                points.append(places)
            else:
                steps.append(np.stack([places[:-1], places[1:]], axis=1))
        if len(points) + len(steps) > 2:
            page.add_figure(after, np.concatenate(points), np.concatenate(steps))
