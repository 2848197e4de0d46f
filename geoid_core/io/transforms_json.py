"""Cameras as Nerfstudio's transforms.json holds them."""

import math
from pathlib import Path

import numpy as np

from geoid_core.errors import GeoidError
from geoid_core.imaging import Size
from geoid_core.io.json_files import Json, read_json
from geoid_core.io.lenses import PANORAMIC, Lens, Posed
from geoid_core.maths.camera import FLIP_YZ, Camera

_PERSPECTIVE = {"SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV"}
_DISTORTION = ("k1", "k2", "p1", "p2", "k3")
_COEFFICIENTS = {
    "FULL_OPENCV": (*_DISTORTION, "k4", "k5", "k6"),
    "FOV": ("omega",),
    "THIN_PRISM_FISHEYE": ("k1", "k2", "p1", "p2", "k3", "k4", "sx1", "sy1"),
    "FISHEYE624": ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2", "s1", "s2", "s3", "s4"),
    **dict.fromkeys(("OPENCV_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_RADIAL_FISHEYE"), ("k1", "k2", "k3", "k4")),
}
"""In COLMAP's order."""
_COLMAP_NAMES = {
    "FISHEYE624": "RAD_TAN_THIN_PRISM_FISHEYE",
    **dict.fromkeys(("RADIAL_FISHEYE", "SIMPLE_RADIAL_FISHEYE"), "OPENCV_FISHEYE"),
}


def read_transforms(path: Path) -> Json:
    transforms = read_json(path)
    frames = transforms.get("frames")
    if not frames or not isinstance(frames, list):
        raise GeoidError(f'{path} has no "frames".')
    for index, frame in enumerate(frames):
        if not isinstance(frame, dict) or not isinstance(frame.get("file_path"), str):
            raise GeoidError(f'Frame {index} of {path} has no "file_path".')
    return transforms


def relative_path(text: str) -> Path:
    """A path from a file that may have been written on Windows."""
    return Path(str(text).replace("\\", "/"))


def frame_camera(transforms: Json, frame: Json, size: Size | None = None) -> Camera:
    """For training and rendering, which take ordinary lenses and panoramas."""
    camera, lens = posed_frame(transforms, frame, size)
    if lens and not camera.is_panoramic:
        raise GeoidError(
            f"{frame['file_path']} has a fisheye or other special lens. Process the capture, which straightens it, "
            "and use the dataset's own cameras."
        )
    return camera


def posed_frame(transforms: Json, frame: Json, size: Size | None = None) -> Posed:
    """`size` stands in where the file gives no `w` and `h`."""
    entries: Json = {"w": size[0], "h": size[1]} if size else {}
    entries |= {key: value for source in (transforms, frame) for key, value in source.items() if value is not None}
    model = str(entries.get("camera_model") or "OPENCV").strip().upper()
    try:
        if "distortion_params" in entries:
            names = _COEFFICIENTS["FISHEYE624"] if model == "FISHEYE624" else ("k1", "k2", "k3", "k4", "p1", "p2")
            entries |= zip(names, entries["distortion_params"], strict=True)
        return _posed("OPENCV_FISHEYE" if entries.get("is_fisheye") else model, entries)
    except KeyError as error:
        raise GeoidError(f"The camera of {frame['file_path']} has no {error}.") from error
    except (TypeError, ValueError, ArithmeticError) as error:
        raise GeoidError(f"The camera of {frame['file_path']} is not usable: {error}") from error


def _posed(model: str, entries: Json) -> Posed:
    if model == PANORAMIC:
        camera = _camera({"fl_x": 1} | entries)
        return Posed.behind(Lens.panoramic(camera.size), camera.world_from_camera)
    if model not in _PERSPECTIVE | _COEFFICIENTS.keys():
        raise ValueError(f"{model} is not a model of one lens that photos are taken through")
    camera = _camera(entries)
    coefficients = tuple(float(entries.get(key, 0)) for key in _COEFFICIENTS.get(model, ["k4"]))
    if not np.isfinite(coefficients).all():
        raise ValueError("its numbers must be finite")
    if model in _PERSPECTIVE:
        return (
            Posed.behind(Lens.of(camera, *coefficients), camera.world_from_camera)
            if any(coefficients)
            else Posed(camera)
        )
    params = camera.fx, camera.fy, camera.cx, camera.cy, *coefficients
    return Posed.behind(Lens(_COLMAP_NAMES.get(model, model), camera.size, params), camera.world_from_camera)


def camera_entries(camera: Camera) -> Json:
    lens = camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion
    return {
        "transform_matrix": (camera.world_from_camera @ FLIP_YZ).tolist(),
        "w": camera.width,
        "h": camera.height,
        **dict(zip(("fl_x", "fl_y", "cx", "cy", *_DISTORTION), map(float, lens), strict=True)),
    }


def _camera(entries: Json) -> Camera:
    def focal(axis: str, side: int) -> float | None:
        if f"fl_{axis}" in entries:
            return float(entries[f"fl_{axis}"])
        angle = entries.get(f"camera_angle_{axis}")
        if angle is not None and not 0 < float(angle) < math.pi:
            raise ValueError(f"camera_angle_{axis} must be in radians")
        return None if angle is None else side / 2 / math.tan(float(angle) / 2)

    width, height = int(float(entries["w"])), int(float(entries["h"]))
    fx = focal("x", width)
    if fx is None:
        raise KeyError("fl_x")
    lens = fx, focal("y", height) or fx, float(entries.get("cx", width / 2)), float(entries.get("cy", height / 2))
    distortion = tuple(float(entries.get(key, 0)) for key in _DISTORTION)

    matrix = np.array(entries["transform_matrix"], float)
    if matrix.shape not in ((3, 4), (4, 4)):
        raise ValueError("transform_matrix must be 4×4")
    if not np.isfinite([*lens, *distortion, *matrix.flat]).all() or min(width, height, *lens[:2]) <= 0:
        raise ValueError("its numbers must be finite, and its size and focal length above zero")
    world_from_camera = np.vstack([matrix[:3], [0, 0, 0, 1]]) @ FLIP_YZ
    # Exporters leave the camera object's scale in the matrix.
    rotation = world_from_camera[:3, :3] / np.linalg.norm(matrix[:3, :3], axis=0).clip(1e-12)
    if not np.allclose(rotation.T @ rotation, np.eye(3), atol=0.02) or np.linalg.det(rotation) < 0:
        raise ValueError("transform_matrix is not a rotation and a translation")
    world_from_camera[:3, :3] = rotation
    return Camera(width, height, *lens, world_from_camera, distortion)
