"""COLMAP's models and cameras, to and from ours."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from geoid_core.errors import GeoidError
from geoid_core.io.lenses import Lens, Posed, load_pycolmap
from geoid_core.maths.camera import Camera
from geoid_core.maths.tracks import Tracks

_PERSPECTIVE = {"SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV"}
_UNREADABLE = ValueError, RuntimeError, IndexError, MemoryError


def model_folders(project: Path) -> list[Path]:
    """Those of a COLMAP project's usual places that hold a model."""
    places = [*project.glob("sparse"), *project.glob("colmap/sparse"), project]
    places += [*project.glob("sparse/*"), *project.glob("colmap/sparse/*")]
    return [place for place in sorted(places) if any((place / f"cameras{end}").is_file() for end in (".bin", ".txt"))]


def find_largest(project: Path) -> Any | None:
    """The reconstruction with the most photos."""
    return max(map(_load, model_folders(project)), key=lambda model: model.num_reg_images(), default=None)


def _load(folder: Path) -> Any:
    """Points are welcome but not needed: without them, features are triangulated anew."""
    try:
        with TemporaryDirectory() as scratch:
            if (folder / "cameras.bin").is_file():
                return _load_binary(folder, Path(scratch))
            return _load_text(folder, Path(scratch))
    except (*_UNREADABLE, FileNotFoundError) as error:
        raise GeoidError(f"The COLMAP model in {folder} cannot be read: {error}") from error


def _load_binary(folder: Path, scratch: Path) -> Any:
    if (folder / "points3D.bin").is_file():
        return load_pycolmap().Reconstruction(folder)
    for file in folder.glob("*.bin"):
        shutil.copy(file, scratch)
    (scratch / "points3D.bin").write_bytes(bytes(8))  # a count of none
    return load_pycolmap().Reconstruction(scratch)


def _load_text(folder: Path, scratch: Path) -> Any:
    """COLMAP's reader cuts names at a space, and stops at an image that was deleted by hand. So it gets a tidy copy."""

    def lines_of(name: str) -> list[str]:
        lines = (line.strip() for line in (folder / name).read_text("utf-8-sig", "surrogateescape").splitlines())
        return [line for line in lines if line and not line.startswith("#")]

    poses, names, features = {}, {}, {}
    for line in lines_of("images.txt"):
        words = line.split()
        if len(words) % 3 or not words[-1].lstrip("-").isdigit():
            *pose, name = line.split(maxsplit=9)
            image_id = int(pose[0])
            poses[image_id], names[image_id] = " ".join(pose), name
        elif poses:
            features[image_id] = line

    def load(features: dict[int, str], points: list[str]) -> Any:
        images = [f"{pose} {image_id}\n{features.get(image_id, '')}" for image_id, pose in poses.items()]
        for name, lines in (("cameras", lines_of("cameras.txt")), ("images", images), ("points3D", points)):
            (scratch / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
        return load_pycolmap().Reconstruction(scratch)

    try:
        model = load(features, lines_of("points3D.txt"))
    except (*_UNREADABLE, FileNotFoundError):
        model = load({}, [])
    for image_id, name in names.items():
        model.images[image_id].name = name
    return model


def read(model: Any) -> tuple[dict[str, Posed], Tracks]:
    """Cameras by image name. The tracks number their views in that order."""
    images = [model.images[image_id] for image_id in sorted(model.reg_image_ids())]
    cameras = {image.name: _from_colmap(image.camera, image.cam_from_world().inverse().matrix()) for image in images}
    rows = [
        (seen.point3D_id, view, *seen.xy / cameras[image.name].camera.size)
        for view, image in enumerate(images)
        for seen in image.get_observation_points2D()
        if model.exists_point3D(seen.point3D_id)
    ]
    table = torch.tensor(rows, dtype=torch.float64).reshape(-1, 4)
    ids, point = table[:, 0].long().unique(return_inverse=True)
    points = np.array([model.points3D[point_id].xyz for point_id in ids.tolist()]).reshape(-1, 3)
    return cameras, Tracks(torch.from_numpy(points), point, table[:, 1].long(), table[:, 2:].float())


def to_colmap(camera: Camera, camera_id: int, *, exact: bool) -> Any:
    """Unless `exact`, a lens with only what SfM can estimate well: a focal length and one radial term."""
    rough = (camera.fx + camera.fy) / 2, camera.cx, camera.cy, 0
    if camera.is_panoramic:
        return Lens.panoramic(camera.size).for_colmap(camera_id)
    return (Lens.of(camera) if exact else Lens("SIMPLE_RADIAL", camera.size, rough)).for_colmap(camera_id)


def _from_colmap(camera: Any, pose: np.ndarray) -> Posed:
    size, world_from_camera = (camera.width, camera.height), np.vstack([pose, [0, 0, 0, 1]])
    lens = Lens(camera.model.name, size, tuple(map(float, camera.params)))
    if lens.model not in _PERSPECTIVE or any(lens.params[9:]):  # the last are a rational model's denominator
        return Posed.behind(lens, world_from_camera)
    params = dict(zip(camera.params_info.split(", "), lens.params, strict=True))
    distortion = params.get("k1", params.get("k", 0.0)), *(params.get(key, 0.0) for key in ("k2", "p1", "p2", "k3"))
    pinhole = camera.focal_length_x, camera.focal_length_y, params["cx"], params["cy"]
    return Posed(Camera(*size, *pinhole, world_from_camera, distortion))
