"""Bundle adjustment of COLMAP's sparse models."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _checks, _core
from ._checks import Array, PathLike
from ._results import Result, Summary, make_summary
from ._running import Loss, SolverOptions, Watcher

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ColmapResult(Result):
    """An adjusted model. The arrays are copies, in the order of the files."""

    image_names: list[str]
    poses: Array  # (images, 7): x, y, z, qx, qy, qz, qw, from the world to the camera
    point_ids: Array
    points: Array  # (points, 3)

    def __init__(
        self, name: str, start: _core.ColmapModel, model: _core.ColmapModel, summary: Summary
    ) -> None:
        self._name, self._start, self._model = name, start, model
        self.summary = summary
        self.image_names, poses, self.point_ids, points = model.arrays()
        self.poses, self.points = poses.reshape(-1, 7), points.reshape(-1, 3)

    def write(self, folder: PathLike) -> None:
        """Writes the model, in the format that it was read in."""
        self._model.write(_checks.file_name("folder", folder))

    def _describe(self, page: _core.Page, summary: dict[str, Any]) -> tuple[str, str]:
        self._start.describe(page, False)
        self._model.describe(page, True)
        return self._name, f"{len(self.poses)} images, {len(self.points)} points"


def adjust_colmap(
    folder: PathLike,
    *,
    loss: Loss = "squared",
    loss_scale: float = 1.0,
    refine_poses: bool = True,
    refine_points: bool = True,
    refine_focal_length: bool = True,
    refine_distortion: bool = True,
    refine_principal_point: bool = False,
    refine_rigs: bool = False,
    position_priors: Mapping[str, Array] | None = None,
    prior_sigma: float = 1.0,
    max_error: float | None = None,
    **options: Unpack[SolverOptions],
) -> ColmapResult:
    """Reads a model and adjusts it. The files stay as they are; `ColmapResult.write` saves it.

    `position_priors` gives the known centres of cameras by their images' names. With `max_error`,
    observations that end more pixels off than that are removed, and the rest is solved again.
    """
    name = _checks.file_name("folder", folder, exists=True)
    sigma = _checks.number("prior_sigma", prior_sigma)
    if position_priors is not None:
        _checks.instance("position_priors", position_priors, Mapping)
    priors = [
        (str(image), *_checks.reals(f"position_priors[{image!r}]", centre, (3,)), sigma)
        for image, centre in (position_priors or {}).items()
    ]
    settings = {
        **options,
        "loss": loss,
        "loss_scale": loss_scale,
        "refine_poses": refine_poses,
        "refine_points": refine_points,
        "refine_focal_length": refine_focal_length,
        "refine_distortion": refine_distortion,
        "refine_principal_point": refine_principal_point,
        "refine_rigs": refine_rigs,
        "max_error": max_error,
    }
    start = _core.read_colmap(name)
    with Watcher(settings) as watcher:
        model, summary = start.solve(priors, settings, watcher)
    return ColmapResult(name, start, model, make_summary(summary))
