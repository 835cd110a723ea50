"""The three things that `adjust_colmap` takes: a folder, plain arrays and a Reconstruction.

Each makes the library's model, and takes an adjusted one back. `_core.make_colmap` takes:

    cameras       [(id, model, width, height, parameters)]
    images        [(id, camera's id, pose, name)]
    points        (ids, positions, colours or None)
    observations  (images, points, pixels, keypoints or None), the first two by position
    rigs          [(id, [(type, id, pose or None)])]
    frames        [(id, rig's id, pose, positions of its images)]
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import _checks, _core
from ._checks import Array, PathLike

NO_POINT = 2**64 - 1


@dataclass
class ColmapScene:
    """A reconstruction with COLMAP's cameras, as plain arrays.

    The id of a camera, an image or a point is its position, from 0.
    """

    camera_models: str | Sequence[str]  # Such as "SIMPLE_RADIAL"; one for all, or one for each.
    intrinsics: Sequence[Array]  # For each camera, its parameters in COLMAP's order.
    poses: Array  # (images, 7): x, y, z, qx, qy, qz, qw, from the world to the camera
    image_cameras: Array  # (images,)
    points: Array  # (points, 3)
    image_indices: Array  # (observations,)
    point_indices: Array  # (observations,)
    pixels: Array  # (observations, 2)
    image_names: Sequence[str] | None = None  # By default "0", "1" and so on.


class Source:
    """A folder, and the base of the others."""

    def __init__(self, title: str, model: _core.ColmapModel) -> None:
        self.title, self.model = title, model

    def in_order(self, rows: Array) -> Array:
        """Rows for the model's observations, in the order that the caller knows them in."""
        return rows

    def take_back(self, _model: _core.ColmapModel, _findings: dict[str, Any]) -> Any:
        """The caller's kind of object, with the adjusted values."""
        return None

    def write(self, model: _core.ColmapModel, folder: str) -> None:
        model.write(folder)


def read_folder(folder: PathLike, in_place: bool) -> Source:
    name = _checks.file_name("folder", folder, exists=True)
    if in_place:
        raise ValueError("in_place is for a model in memory; ColmapResult.write saves a folder")
    return Source(name, _core.read_colmap(name))


def _camera(index: int, model: str, given: Array) -> tuple[Any, ...]:
    known = _core.colmap_camera_models()
    _checks.choice("camera_models", model, *known)
    names, name = known[model], f"intrinsics[{index}]"
    values = _checks.finite(name, _checks.reals(name, given, (len(names),)))
    size = 2 * values[names.index("cx") :][:2] if "cx" in names else values
    return index, model, *(int(extent) for extent in size.clip(0, 2**31).round()), values


class Arrays(Source):
    def __init__(self, scene: ColmapScene, in_place: bool) -> None:
        self._scene, self._in_place = scene, in_place
        count = len(scene.intrinsics)
        models = scene.camera_models
        models = [models] * count if isinstance(models, str) else list(models)
        poses = _checks.finite("poses", _checks.reals("poses", scene.poses, ("images", 7)))
        points = _checks.finite("points", _checks.reals("points", scene.points, ("points", 3)))
        pixels = _checks.reals("pixels", scene.pixels, ("observations", 2))
        names = range(len(poses)) if scene.image_names is None else scene.image_names
        _checks.check_shape("camera_models", (len(models),), (count,))
        _checks.check_shape("image_names", (len(names),), (len(poses),))
        owners = _checks.indices("image_cameras", scene.image_cameras, count, (len(poses),))
        images = _checks.indices("image_indices", scene.image_indices, len(poses), (len(pixels),))
        self._seen = _checks.indices(
            "point_indices", scene.point_indices, len(points), (len(pixels),)
        ).copy()
        if in_place:
            _checks.writable("poses", scene.poses)
            _checks.writable("points", scene.points)
            for i, values in enumerate(scene.intrinsics):
                _checks.writable(f"intrinsics[{i}]", values)
        model = _core.make_colmap(
            [_camera(i, models[i], scene.intrinsics[i]) for i in range(count)],
            [(i, int(owners[i]), poses[i], str(name)) for i, name in enumerate(names)],
            (np.arange(len(points), dtype=np.int64), points, None),
            (images, self._seen, _checks.finite("pixels", pixels), None),
            [],
            [],
        )
        super().__init__("Bundle adjustment", model)

    def in_order(self, rows: Array) -> Array:
        ordered = np.empty_like(rows)
        ordered[np.argsort(self._seen, kind="stable")] = rows
        return ordered

    # Removed points keep their rows and their values, so that all indices stay valid.
    def take_back(self, model: _core.ColmapModel, _findings: dict[str, Any]) -> ColmapScene:
        scene = self._scene
        if not self._in_place:
            scene = dataclasses.replace(
                scene,
                intrinsics=list(self.model.intrinsics().values()),
                poses=np.empty((len(scene.poses), 7)),
                points=self.model.points()[1].reshape(-1, 3),
            )
        ids, points, _ = model.points()
        scene.points[ids] = points.reshape(-1, 3)
        scene.poses[:] = model.images()[2].reshape(-1, 7)
        for camera, values in model.intrinsics().items():
            scene.intrinsics[camera][:] = values
        return scene


def _pose(rigid: Any) -> Array:
    return np.concatenate((rigid.translation, rigid.rotation.quat))


def _keypoints(image: Any) -> tuple[Array, Array]:
    """The pixels of an image's keypoints, and the ids of their points.

    A Python object for each would take longer than the solve. But a keypoint's `xy` is a view of
    the C++ array of them all, so NumPy can read that array, once its layout has been confirmed.
    """
    keypoints = image.points2D
    count = len(keypoints)
    if count > 2:
        probed = keypoints[0], keypoints[1], keypoints[count - 1]
        views = [keypoint.xy for keypoint in probed]
        first, second, last = (view.__array_interface__["data"][0] for view in views)
        stride = second - first
        if not views[0].flags.owndata and stride >= 24 and last == first + stride * (count - 1):
            words = np.lib.stride_tricks.as_strided(views[0], (count, 3), (stride, 8))
            ids = words[:, 2].view(np.uint64)
            if [ids.item(0), ids.item(1), ids.item(-1)] == [
                keypoint.point3D_id for keypoint in probed
            ]:
                return words[:, :2], ids
    return (
        np.array([keypoint.xy for keypoint in keypoints]).reshape(-1, 2),
        np.array([keypoint.point3D_id for keypoint in keypoints], np.uint64),
    )


class _Positions:
    """Finds ids among some that ascend. Those that are not among them get -1."""

    def __init__(self, ids: Array) -> None:
        self._ids, self._table = np.append(ids, np.uint64(NO_POINT)), None
        if (top := int(ids.max(initial=0)) + 1) < 64 * len(ids) + 2**20 and 0 not in ids[:1]:
            self._table = np.full(top + 1, -1, np.int32)
            self._table[ids] = np.arange(len(ids))

    def __call__(self, ids: Array) -> Array:
        if self._table is not None:
            return self._table.take(ids.view(np.int64), mode="clip")  # NO_POINT becomes 0.
        found = np.searchsorted(self._ids, ids)
        return np.where((self._ids[found] == ids) & (found < len(self._ids) - 1), found, -1)


class Reconstruction(Source):
    """Of a local adjustment, it takes only the part that counts."""

    def __init__(
        self, given: Any, in_place: bool, local: Array | None, named: dict[str, Array]
    ) -> None:
        """`named` has the ids of the images, cameras and points that the options name."""
        self._given, self._in_place = given, in_place
        posed = {key: image for key, image in given.images.items() if image.has_pose}
        if local is None:
            ids = np.array(sorted(given.point3D_ids()), np.uint64)
            kept = set(posed)
        else:
            ids, kept = self._choose(posed, local, named)
        points = list(map(given.point3D, ids.tolist()))
        places = [point.xyz for point in points]
        searched = set(posed)
        # Where a search of all images would take longer, the tracks tell which to search.
        if local is not None and 4 * len(posed) > len(points):
            searched = {view.image_id for point in points for view in point.track.elements}
        positions = _Positions(ids)
        images: list[Any] = []
        columns = []
        for key in sorted(kept | (searched & posed.keys())):
            pixels, seen = _keypoints(posed[key])
            seen = positions(seen)
            (keypoints,) = (seen >= 0).nonzero()
            if len(keypoints) > 0 or key in kept:
                place = np.full(len(keypoints), len(images))
                columns.append((place, seen[keypoints], pixels[keypoints], keypoints))
                images.append(posed[key])
        if not images:
            raise ValueError("the reconstruction has no registered image")
        types = np.int32, np.int32, np.float64, np.int32
        observations = [
            np.concatenate(parts, dtype=dtype)
            for parts, dtype in zip(zip(*columns, strict=True), types, strict=True)
        ]
        cameras = {image.camera_id for image in images}
        cameras |= set(named["cameras"].tolist()) & set(given.cameras.keys())
        model = _core.make_colmap(
            [self._camera(given.camera(key)) for key in sorted(cameras)],
            [(i.image_id, i.camera_id, _pose(i.cam_from_world()), i.name) for i in images],
            (
                ids.view(np.int64),
                np.frombuffer(b"".join(places)).reshape(-1, 3),
                None if local is not None else np.array([p.color for p in points], np.uint8),
            ),
            tuple(observations),
            *self._rigs_and_frames(images),
        )
        self._points, self._places = points, places
        super().__init__("COLMAP reconstruction", model)

    def _choose(
        self, posed: dict[int, Any], local: Array, named: dict[str, Array]
    ) -> tuple[Array, set[int]]:
        """The points of a local adjustment, and the images that it has even if they see none."""
        for key in local.tolist():
            if key not in posed:
                raise ValueError(f"the local image {key} is not registered")
        frames = {posed[key].frame_id for key in local.tolist()}
        inside = {key for key, image in posed.items() if image.frame_id in frames}
        # One image outside for each camera tells the solve that the camera is not local.
        outside = {image.camera_id: key for key, image in posed.items() if key not in inside}
        wanted = {posed[key].camera_id for key in inside} | set(list(outside)[:1])
        kept = inside | {outside[camera] for camera in wanted & outside.keys()}
        kept |= set(named["images"].tolist()) & posed.keys()
        more = [key for key in named["points"].tolist() if self._given.exists_point3D(key)]
        seen = [_keypoints(posed[key])[1] for key in inside]
        ids = np.sort(np.concatenate([*seen, np.array(more, np.uint64)]))
        return ids[ids != np.append(ids[1:], np.uint64(NO_POINT))], kept

    @staticmethod
    def _camera(camera: Any) -> tuple[Any, ...]:
        size = camera.width, camera.height
        return camera.camera_id, camera.model.name, *size, np.array(camera.params, np.float64)

    def _rigs_and_frames(self, images: list[Any]) -> tuple[list[Any], list[Any]]:
        members: dict[int, list[int]] = {}
        for position, image in enumerate(images):
            members.setdefault(image.frame_id, []).append(position)
        frames = [self._given.frame(key) for key in members]
        self._frames, self._sensors, rigs = list(members), [], []
        for key in sorted({frame.rig_id for frame in frames}):
            rig = self._given.rig(key)
            sensors = [(rig.ref_sensor_id, None), *rig.non_ref_sensors.items()]
            self._sensors += [(key, sensor) for sensor, _ in sensors]
            rows = [
                (int(sensor.type), sensor.id, None if mount is None else _pose(mount))
                for sensor, mount in sensors
            ]
            rigs.append((key, rows))
        return rigs, [
            (f.frame_id, f.rig_id, _pose(f.rig_from_world), members[f.frame_id]) for f in frames
        ]

    def take_back(self, model: _core.ColmapModel, findings: dict[str, Any]) -> Any:
        import pycolmap

        target = self._given if self._in_place else type(self._given)(self._given)
        before, after = (each.rig_poses().reshape(-1, 7) for each in (self.model, model))
        for i in np.flatnonzero((before != after).any(axis=1)).tolist():
            pose = pycolmap.Rigid3d(pycolmap.Rotation3d(after[i, 3:]), after[i, :3])
            if i < len(self._frames):
                target.frame(self._frames[i]).rig_from_world = pose
            else:
                rig, sensor = self._sensors[i - len(self._frames)]
                target.rig(rig).set_sensor_from_rig(sensor, pose)
        for key, values in model.intrinsics().items():
            target.camera(key).params = values
        ids, positions, errors = model.points()
        points, places = self._points, self._places
        if not self._in_place or len(ids) < len(points):
            points = list(map(target.point3D, ids.tolist()))
            places = [point.xyz for point in points]
        for point, error in zip(points, errors.tolist(), strict=True):
            if error >= 0:
                point.error = error
        # Where `xyz` is a view of the C++ value, to fill it is quicker than to assign it.
        if places and places[0].flags.writeable and not places[0].flags.owndata:
            for place, position in zip(places, positions.reshape(-1, 3), strict=True):
                place[...] = position
        else:
            for point, position in zip(points, positions.reshape(-1, 3), strict=True):
                point.xyz = position
        self._points, self._places = [], []
        gone = set(findings["removed_points"].tolist())
        for key in gone:
            target.delete_point3D(key)
        for image, keypoint, key in findings["removed_observations"].reshape(-1, 3).tolist():
            if key not in gone:
                target.delete_observation(image, keypoint)
        self._given = target
        return target

    def write(self, _model: _core.ColmapModel, folder: str) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        self._given.write_binary(folder)
