"""Pose graphs in the plane and in space, with the errors that g2o defines."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from . import _checks, _core
from ._array_libraries import library_of
from ._checks import Array, Floats, PathLike, Shape
from ._results import Result, Summary, make_summary
from ._running import Loss, SolverOptions, Watcher

if TYPE_CHECKING:
    from typing_extensions import Unpack

_TANGENTS = {2: 2, 3: 3, 7: 6, 8: 7}
_KINDS = ("prior", "position", "relative", "bearing", "bearing_range")


@dataclass(eq=False)
class Factor:
    """A measurement of a `PoseGraph` that is no plain edge or sighting.

    A "prior" measures one pose, and a "position" where one pose or landmark is. "relative" is an
    edge between sensors on two poses, or the difference of two landmarks. A "bearing" is the angle
    at which a planar pose sees a landmark, and a "bearing_range" has the distance too.
    """

    kind: Literal["prior", "position", "relative", "bearing", "bearing_range"]
    ids: Sequence[int]  # Of its one or two vertices. Landmarks count on from the poses by default.
    measurement: Array
    information: Array  # A square matrix.
    offsets: Sequence[Array] = ()  # For each vertex, None or the sensor's pose in its frame.

    def _packed(self) -> tuple[Any, ...]:
        _checks.choice("a factor's kind", self.kind, *_KINDS)
        ids = _checks.integers("a factor's ids", self.ids, (1,), (2,)).tolist()
        matrix = np.atleast_2d(
            _checks.reals("a factor's information", self.information, ("n", "n"), ())
        )
        if (
            matrix.shape != matrix.T.shape
            or abs(matrix - matrix.T).sum() > 1e-5 * abs(matrix).sum()
        ):
            raise ValueError("a factor's information must be square and symmetric")
        if len(self.offsets) not in (0, len(ids)):
            raise ValueError("a factor's offsets must be none, or one for each of its ids")
        offsets = [
            None if each is None else _checks.reals("an offset", each, (3,), (7,))
            for each in self.offsets
        ]
        measurement = _checks.reals("a factor's measurement", self.measurement).ravel()
        return (
            _KINDS.index(self.kind),
            ids,
            measurement,
            matrix[np.triu_indices(len(matrix))],
            offsets or [None] * len(ids),
        )


def _unpacked(kind: int, ids: list[int], z: Floats, upper: Floats, offsets: list[Any]) -> Factor:
    matrix = np.empty((math.isqrt(2 * len(upper)),) * 2)
    matrix[np.triu_indices(len(matrix))] = matrix.T[np.triu_indices(len(matrix))] = upper
    return Factor(_KINDS[kind], tuple(ids), z, matrix, tuple(offsets))  # type: ignore[arg-type]


@dataclass(eq=False)
class PoseGraph:
    """Poses and landmarks, joined by measurements.

    A pose is (x, y, angle) or (x, y, z, qx, qy, qz, qw), or for a similarity that and a scale.
    A row of NaN is placed from the edges.
    """

    poses: Array  # (n, 3), (n, 7) or (n, 8)
    edges: Array  # (m, 2): the rows in `poses` of A and B
    measurements: Array  # Rows like those of `poses`: B as seen from A
    information: Array = (
        None  # (m, k, k) for k = 3, 6 or 7, or one for all; by default the identity
    )
    fixed: Array = ()  # Rows of `poses`. Without any, the pose of lowest id stays where it is.
    ids: Array = None  # For files and messages; by default the rows' numbers

    landmarks: Array = None  # (l, 2), or (l, 3) in space
    sightings: Array = None  # (s, 2): a row of `poses` and a row of `landmarks`
    sighting_measurements: Array = None  # The landmark in the pose's frame
    sighting_information: Array = None
    fixed_landmarks: Array = ()
    landmark_ids: Array = None

    factors: Sequence[Factor] = ()  # Priors and other measurements.


class _Part(NamedTuple):
    """The poses or the landmarks, with the edges that end at them."""

    values: Any
    ids: Any
    fixed: Any
    ends: Any
    measurements: Any
    information: Any
    factors: Any = ()


_POSES = _Part("poses", "ids", "fixed", "edges", "measurements", "information")
_LANDMARKS = _Part(
    "landmarks",
    "landmark_ids",
    "fixed_landmarks",
    "sightings",
    "sighting_measurements",
    "sighting_information",
)


def _part(graph: PoseGraph, names: _Part, shapes: tuple[Shape, ...], first_id: int = 0) -> _Part:
    """Plain arrays of the right shapes. It makes no pass over those that already are."""
    values, ids, fixed, ends, measurements, information = map(graph.__getattribute__, names[:6])
    values = _checks.reals(names.values, values, *shapes)
    count, size = values.shape
    ids = (
        np.arange(first_id, first_id + count)
        if ids is None
        else _checks.integers(names.ids, ids, (count,))
    )
    ends = _checks.narrowed(names.ends, ends, ("m", 2))
    square = (_TANGENTS[size],) * 2
    information = np.eye(square[0]) if information is None else information
    information = _checks.reals(names.information, information, (len(ends), *square), square)
    return _Part(
        values,
        _checks.plain(ids, np.int64),
        _checks.narrowed(names.fixed, fixed, ("k",), ()),
        ends,
        _checks.reals(names.measurements, measurements, (len(ends), size)),
        information if information.ndim == 3 else information[None].repeat(len(ends), axis=0),
    )


def _parts(graph: PoseGraph) -> list[_Part]:
    _checks.instance("graph", graph, PoseGraph)
    poses = _part(graph, _POSES, (("n", 3), ("n", 7), ("n", 8)))
    if len(graph.factors) > 0:
        for factor in graph.factors:
            _checks.instance("a factor", factor, Factor)
        poses = poses._replace(factors=[factor._packed() for factor in graph.factors])
    if graph.landmarks is None and graph.sightings is None:
        return [poses]
    if poses.values.shape[1] == 8:
        raise ValueError("landmarks need rigid poses; with similarities, use a Problem")
    space = 2 if poses.values.shape[1] == 3 else 3
    return [poses, _part(graph, _LANDMARKS, (("n", space),), poses.ids.max(initial=-1) + 1)]


def _check_contents(parts: list[_Part]) -> None:
    for part, names in zip(parts, (_POSES, _LANDMARKS), strict=False):
        unplaced = np.isnan(part.values).all(axis=1, keepdims=True)
        _checks.finite(names.values, np.where(unplaced, 0, part.values))
        _checks.finite(names.measurements, part.measurements)
        _checks.finite(names.information, part.information)
        _checks.indices(names.fixed, part.fixed, len(part.values), ("k",), ())
        for column, target in enumerate((parts[0], part)):
            name = f"{names.ends}[:, {column}]"
            _checks.indices(name, part.ends[:, column], len(target.values), ("m",))


def _fields(names: _Part, flat: tuple[Any, ...], size: int) -> dict[str, Any]:
    rows = _TANGENTS[size]
    shapes = (size,), (), (), (2,), (size,), (rows, rows)
    return {
        name: array.reshape(-1, *shape)
        for name, array, shape in zip(names[:6], flat, shapes, strict=True)
    }


def read_g2o(path: PathLike) -> PoseGraph:
    """Reads a file in the format of g2o, TORO or Victoria Park, plain or compressed."""
    size, poses, landmarks, factors = _core.read_g2o(_checks.file_name("path", path, exists=True))
    more = _fields(_LANDMARKS, landmarks, 2 if size == 3 else 3) if landmarks[0].size > 0 else {}
    return PoseGraph(
        **_fields(_POSES, poses, size), **more, factors=[_unpacked(*each) for each in factors]
    )


def write_g2o(graph: PoseGraph, path: PathLike) -> None:
    """Writes a g2o file, from which every number reads back exactly."""
    parts = _parts(graph)
    _check_contents(parts)
    _core.write_g2o(parts, _checks.file_name("path", path))


@dataclass(repr=False, eq=False)
class PoseGraphResult(Result):
    """`poses` and `landmarks` are of the same library and device as the graph's poses."""

    poses: Array
    landmarks: Array  # None if the graph has none.
    rejected_edges: Array  # Rows of the graph's edges, which `reject_outliers` found to be false.
    rejected_sightings: Array
    rejected_factors: Array
    update_seconds: Floats  # For each pose of an `incremental` solve.
    summary: Summary
    _start: PoseGraph
    # On the host, so that arrays of a GPU are downloaded only once: as given, and as solved.
    _parts: list[_Part]
    _values: list[Floats]
    _loss: dict[str, Any]

    @property
    def graph(self) -> PoseGraph:
        """The solved graph, with all its edges."""
        return dataclasses.replace(self._start, poses=self.poses, landmarks=self.landmarks)

    def covariances(self) -> tuple[Array, Array]:
        """The marginals of the poses, (n, k, k), and of the landmarks, (l, 2, 2) or (l, 3, 3).

        A pose's is in its own frame, with the translation first. Those of fixed vertices are zero,
        and those of vertices that the edges do not determine are NaN.
        """
        parts = self._solved_parts()
        flat = _core.graph_marginals(parts, self._rejected(), self._loss)
        count, size = parts[0].values.shape
        rows, space = _TANGENTS[size], 2 if size == 3 else 3
        poses, landmarks = np.split(flat, [count * rows * rows])
        library = library_of(self.poses)
        return library.from_host(poses.reshape(-1, rows, rows)), library.from_host(
            landmarks.reshape(-1, space, space)
        )

    def _solved_parts(self) -> list[_Part]:
        pairs = zip(self._parts, self._values, strict=True)
        return [part._replace(values=values) for part, values in pairs]

    def _rejected(self) -> Array:
        edges, both = len(self._parts[0].ends), sum(len(part.ends) for part in self._parts)
        return np.r_[
            self.rejected_edges, self.rejected_sightings + edges, self.rejected_factors + both
        ]

    def _describe(self, page: _core.Page, summary: dict[str, Any]) -> tuple[str, str]:
        parts = self._parts
        _core.describe_graph(page, parts, self._solved_parts(), self._rejected(), summary)
        sizes = (
            f"{len(part.values)} {names.values}, {len(part.ends)} {names.ends}"
            for part, names in zip(parts, (_POSES, _LANDMARKS), strict=False)
        )
        return "Pose graph", ", ".join(sizes)


def solve_pose_graph(
    graph: PoseGraph,
    *,
    start: Literal["auto", "given", "file", "chordal"] = "auto",
    loss: Loss = "squared",
    loss_scale: float = 1.0,
    reject_outliers: bool = False,
    inlier_probability: float = 0.999,
    incremental: bool = False,
    **options: Unpack[SolverOptions],
) -> PoseGraphResult:
    """Finds the poses that best meet the measurements. The graph stays as it is.

    "auto" starts both from the given poses and by chordal initialisation, and keeps the better.
    `reject_outliers` finds false loop closures, trusting only edges between consecutive ids.
    `incremental` replays the graph pose by pose with an update after each, and has no `start`.
    """
    parts = _parts(graph)
    robust = {"loss": loss, "loss_scale": loss_scale}
    settings = {
        **options,
        **robust,
        "start": start,
        "reject_outliers": reject_outliers,
        "inlier_probability": inlier_probability,
        "incremental": incremental,
    }
    values = [np.empty(part.values.shape) for part in parts]
    with Watcher(settings) as watcher, _checks.Explained(_check_contents, parts):
        rejected, seconds, summary = _core.solve_graph(parts, values, settings, watcher)
    library, edges = library_of(graph.poses), len(parts[0].ends)
    both = edges + (len(parts[1].ends) if len(parts) > 1 else 0)
    given = object.__new__(type(graph))  # As copy.copy, but in a fraction of its time.
    vars(given).update(vars(graph))
    return PoseGraphResult(
        library.from_host(values[0]),
        library.from_host(values[1]) if len(parts) > 1 else None,
        np.array([edge for edge in rejected if edge < edges], np.int64),
        np.array([edge - edges for edge in rejected if edges <= edge < both], np.int64),
        np.array([edge - both for edge in rejected if edge >= both], np.int64),
        seconds,
        make_summary(summary),
        given,
        parts,
        values,
        robust,
    )
