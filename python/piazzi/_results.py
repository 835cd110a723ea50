"""What every solve returns: a summary, and a report of it."""

from __future__ import annotations

import dataclasses
import html
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from . import _checks, _core


class Iteration(NamedTuple):
    """Iteration 0 is the starting point."""

    number: int
    cost: float  # Of the best point so far.
    seconds: float  # Since the solve began.
    accepted: bool
    linear_iterations: int
    gradient_norm: float
    step_norm: float
    gain: float  # The fall in cost over the predicted fall.
    radius: float


@dataclass
class Plan:
    """What ran, and why."""

    device: str
    evaluate: str
    linear_solver: str
    precision: str
    reason: str


@dataclass
class Summary:
    """How a solve went. Costs are half the sum of the losses of the squared residuals."""

    initial_cost: float
    final_cost: float
    termination: Literal[
        "converged", "max_iterations", "time_limit", "interrupted", "stalled", "infeasible"
    ]
    message: str
    plan: Plan
    iterations: list[Iteration] = field(repr=False)
    warnings: list[str]
    variables: int
    parameters: int
    residuals: int
    residual_rows: int
    total_seconds: float
    setup_seconds: float
    linearize_seconds: float
    linear_solver_seconds: float
    step_seconds: float
    context_seconds: float  # Starting threads and the GPU, which the total leaves out.
    peak_device_bytes: int
    peak_host_bytes: int
    violation: float = 0.0  # The largest distance of a constraint from its limits.
    # For each batch of constraints by its name, an (n, rows) array.
    multipliers: dict[str, _checks.Floats] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        steps = self.iterations[-1].number if self.iterations else 0
        return (
            f"{self.termination}: cost {self.initial_cost:.6g} -> {self.final_cost:.6g} in {steps} "
            f"iterations and {self.total_seconds:.3g} s ({self.plan.device}, "
            f"{self.plan.linear_solver})"
        )


def make_summary(fields: tuple[Any, ...]) -> Summary:
    (initial, final, *numbers), termination, message, plan, steps, warnings = fields
    iterations = [tuple.__new__(Iteration, step) for step in steps]
    return Summary(
        initial, final, termination, message, Plan(*plan), iterations, warnings, *numbers
    )


class Result:
    """The base of all results. A notebook shows one as its report.

    The report is made when it is asked for, from the result's arrays and those that went in.
    """

    summary: Summary

    def to_html(self, title: str | None = None) -> str:
        """The report, as one self-contained page."""
        page = _core.Page()
        summary = dataclasses.asdict(self.summary)
        kind, size = self._describe(page, summary)
        return page.render(kind if title is None else str(title), size, summary)

    def save_report(self, path: _checks.PathLike, title: str | None = None) -> None:
        """Writes the page that `piazzi --report FILE.html` does."""
        _core.write_file(_checks.file_name("path", path), self.to_html(title).encode())

    def _describe(self, page: _core.Page, summary: dict[str, Any]) -> tuple[str, str]:
        """Fills in the page, and returns its title and subtitle."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        # In a frame, the page's style and script cannot touch the notebook.
        return (
            '<iframe title="Piazzi report" sandbox="allow-scripts" '
            'style="width: 100%; height: 900px; border: 0; resize: vertical" '
            f'srcdoc="{html.escape(self.to_html())}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.summary}>"
