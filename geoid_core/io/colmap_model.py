"""COLMAP's models and cameras, to and from ours."""

from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from geoid_core.errors import GeoidError
from geoid_core.maths.camera import Camera
from geoid_core.maths.tracks import Tracks

_PERSPECTIVE = {"SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV"}


def load_pycolmap() -> ModuleType:
    # Imported before zlib, pycolmap's own copy of it makes Pillow abort on saving a PNG. Torch has loaded zlib by now.
    import pycolmap

    pycolmap.logging.minloglevel = 3
    return pycolmap


def find_largest(project: Path) -> Any | None:
    """The reconstruction with the most photos, of those in a COLMAP project's usual places."""
    places = [*project.glob("sparse"), *project.glob("colmap/sparse"), project]
    places += [*project.glob("sparse/*"), *project.glob("colmap/sparse/*")]
    models = []
    for folder in sorted(places):
        if any((folder / f"cameras{suffix}").is_file() for suffix in (".bin", ".txt")):
            try:
                models.append(load_pycolmap().Reconstruction(folder))
            except (ValueError, RuntimeError, IndexError, MemoryError) as error:
                raise GeoidError(f"The COLMAP model in {folder} cannot be read: {error}") from error
    return max(models, key=lambda model: model.num_reg_images(), default=None)


def read(model: Any) -> tuple[dict[str, Camera], Tracks]:
    """Cameras by image name. The tracks number their views in that order."""
    images = [model.images[image_id] for image_id in sorted(model.reg_image_ids())]
    cameras = {image.name: _from_colmap(image.camera, image.cam_from_world().inverse().matrix()) for image in images}
    rows = [
        (seen.point3D_id, view, *seen.xy / cameras[image.name].size)
        for view, image in enumerate(images)
        for seen in image.get_observation_points2D()
    ]
    table = torch.tensor(rows, dtype=torch.float64).reshape(-1, 4)
    ids, point = table[:, 0].long().unique(return_inverse=True)
    points = np.array([model.points3D[point_id].xyz for point_id in ids.tolist()]).reshape(-1, 3)
    return cameras, Tracks(torch.from_numpy(points), point, table[:, 1].long(), table[:, 2:].float())


def to_colmap(camera: Camera, camera_id: int, *, exact: bool) -> Any:
    """Unless `exact`, a lens with only what SfM can estimate well: a focal length and one radial term."""
    if exact:
        model, params = "FULL_OPENCV", [camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion, 0, 0, 0]
    else:
        model, params = "SIMPLE_RADIAL", [(camera.fx + camera.fy) / 2, camera.cx, camera.cy, 0]
    size = {"width": camera.width, "height": camera.height}
    return load_pycolmap().Camera(camera_id=camera_id, model=model, params=params, **size)


def _from_colmap(camera: Any, world_from_camera: np.ndarray) -> Camera:
    params = dict(zip(camera.params_info.split(", "), map(float, camera.params), strict=True))
    if camera.model.name not in _PERSPECTIVE or any(params.get(key) for key in ("k4", "k5", "k6")):
        raise GeoidError(f"{camera.model.name} cameras are not supported. Run `colmap image_undistorter` first.")
    distortion = params.get("k1", params.get("k", 0.0)), *(params.get(key, 0.0) for key in ("k2", "p1", "p2", "k3"))
    lens = camera.focal_length_x, camera.focal_length_y, params["cx"], params["cy"]
    return Camera(camera.width, camera.height, *lens, np.vstack([world_from_camera, [0, 0, 0, 1]]), distortion)
