"""The cameras to render from, by name, in the model's frame."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation

from geoid_core.editing.boxes import box_from_model
from geoid_core.editing.look import Crop
from geoid_core.errors import GeoidError
from geoid_core.io.json_files import read_json
from geoid_core.io.photos import locate_photo, open_image
from geoid_core.io.transforms_json import frame_camera, read_transforms, relative_path
from geoid_core.maths.camera import FLIP_YZ, Camera
from geoid_core.maths.rotations import Similarity

LONGEST_SIDE = 8192
WIDEST_GAP = math.radians(100)
"""Between two cameras, for a turntable to cross."""


def read_cameras(path: Path, model_from_dataset: Similarity) -> dict[str, Camera]:
    """From a transforms.json, in the dataset's frame, or a camera path saved by the viewer, in the model's."""
    if "camera_path" in (content := read_json(path)):
        cameras = _viewer_path(content, path)
    else:
        transforms, cameras = read_transforms(path), {}
        for frame in transforms["frames"]:
            stem = relative_path(frame["file_path"]).stem
            name = next(
                n for n in (f"{stem}_{k}" if k > 1 else stem for k in range(1, len(cameras) + 2)) if n not in cameras
            )
            size = None
            if "w" not in transforms | frame and (photo := locate_photo(path.parent, frame["file_path"])):
                with open_image(photo) as image:
                    size = image.size
            cameras[name] = model_from_dataset.camera(frame_camera(transforms, frame, size))
    if any(not 0 < side <= LONGEST_SIDE for camera in cameras.values() for side in camera.size):
        raise GeoidError(f"The cameras in {path} must be between 1 and {LONGEST_SIDE} pixels a side.")
    return cameras


def read_crop(path: Path, model_from_dataset: Similarity) -> Crop | None:
    """The crop that was on when the viewer saved a camera path."""
    if not (crop := read_json(path).get("crop")):
        return None
    try:
        turn = Rotation.from_euler("xyz", crop.get("crop_rot", (0, 0, 0))).as_matrix()
        box = box_from_model(crop["crop_center"], turn, crop["crop_scale"], model_from_dataset)
        red, green, blue = (crop["crop_bg_color"][plane] / 255 for plane in "rgb")
        return Crop(box=box, background=(red, green, blue))
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise GeoidError(f"The crop in {path} is not one from the viewer.") from error


def turntable(cameras: Sequence[Camera], frames: int, upright_from_model: np.ndarray) -> dict[str, Camera]:
    """At the cameras' usual height and distance: once round the scene, or to and fro if they saw only one side."""
    first, positions = cameras[0], np.array([upright_from_model @ camera.position for camera in cameras])
    radius, height = max(np.median(np.hypot(*positions.T[:2])), 0.1), np.median(positions[:, 2])
    path = {}
    for index, angle in enumerate(_sweep(np.arctan2(positions[:, 1], positions[:, 0]), frames)):
        eye = np.array([radius * math.cos(angle), radius * math.sin(angle), height])
        pose = Camera.looking_at([0, 0, 0], upright_from_model.T @ eye, upright_from_model[2]).world_from_camera
        path[f"{index:05}"] = replace(first, cx=first.width / 2, cy=first.height / 2, world_from_camera=pose)
    return path


def _sweep(bearings: Float[np.ndarray, "cameras"], frames: int) -> Float[np.ndarray, "frames"]:
    phase, ordered = 2 * math.pi * np.arange(frames) / frames, np.sort(bearings)
    gaps = np.diff(ordered, append=ordered[0] + 2 * math.pi)
    if gaps.max() < WIDEST_GAP:
        return bearings[0] + phase
    half = math.pi - gaps.max() / 2
    return ordered[gaps.argmax()] - half + 0.9 * half * np.sin(phase)


def _viewer_path(content: dict, path: Path) -> dict[str, Camera]:
    if content.get("camera_type", "perspective") != "perspective":
        raise GeoidError(f"{path} uses {content['camera_type']} cameras. Only perspective ones can be drawn.")
    try:
        width, height, cameras = int(content["render_width"]), int(content["render_height"]), {}
        for index, entry in enumerate(content["camera_path"]):
            focal = height / 2 / math.tan(math.radians(entry["fov"]) / 2)
            pose = np.array(entry["camera_to_world"], float).reshape(4, 4) @ FLIP_YZ
            cameras[f"{index:05}"] = Camera(
                width, height, focal, focal, width / 2, height / 2, pose, in_model_frame=True
            )
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise GeoidError(f"{path} is not a camera path from the viewer ({error!r}).") from error
    return cameras
