"""Sparse nonlinear least squares on the CPU and the GPU."""

from . import imaging, lie, residuals, tomography
from ._batch import BatchResult, least_squares_batch
from ._bundle_adjustment import (
    BalScene,
    BundleResult,
    bundle_adjust,
    generate_scene,
    read_bal,
    write_bal,
)
from ._colmap import ColmapCovariances, ColmapResult, ControlPoint, adjust_colmap
from ._colmap_sources import ColmapScene
from ._core import NumericalError, Residual
from ._core import version as __version__
from ._covariance import Covariance
from ._curve_fit import curve_fit
from ._imu import ImuModel, ImuPreintegration
from ._interpolation import interpolate
from ._least_squares import OptimizeResult, least_squares
from ._online import UpdateSummary
from ._pose_graph import Factor, PoseGraph, PoseGraphResult, read_g2o, solve_pose_graph, write_g2o
from ._problem import Problem, Residuals
from ._problem_result import ProblemResult
from ._results import Iteration, Plan, Result, Summary
from ._running import gpu_name, release_resources
from ._variables import Selection, Variables
from .imaging import dct, deconvolve
from .tomography import Projector, reconstruct

__all__ = [
    "BalScene",
    "BatchResult",
    "BundleResult",
    "ColmapCovariances",
    "ColmapResult",
    "ColmapScene",
    "ControlPoint",
    "Covariance",
    "Factor",
    "ImuModel",
    "ImuPreintegration",
    "Iteration",
    "NumericalError",
    "OptimizeResult",
    "Plan",
    "PoseGraph",
    "PoseGraphResult",
    "Problem",
    "ProblemResult",
    "Projector",
    "Residual",
    "Residuals",
    "Result",
    "Selection",
    "Summary",
    "UpdateSummary",
    "Variables",
    "__version__",
    "adjust_colmap",
    "bundle_adjust",
    "curve_fit",
    "dct",
    "deconvolve",
    "generate_scene",
    "gpu_name",
    "imaging",
    "interpolate",
    "least_squares",
    "least_squares_batch",
    "lie",
    "read_bal",
    "read_g2o",
    "reconstruct",
    "release_resources",
    "residuals",
    "solve_pose_graph",
    "tomography",
    "write_bal",
    "write_g2o",
]
