"""The cameras to render from, by name, in the model's frame."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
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
PATH_CAMERAS = "perspective", "equirectangular"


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


def _viewer_path(content: dict, path: Path) -> dict[str, Camera]:
    if (kind := content.get("camera_type", "perspective")) not in PATH_CAMERAS:
        raise GeoidError(f"{path} uses {kind} cameras. Only {' and '.join(PATH_CAMERAS)} ones can be drawn.")
    try:
        width, height, cameras = int(content["render_width"]), int(content["render_height"]), {}
        for index, entry in enumerate(content["camera_path"]):
            focal = height / 2 / math.tan(math.radians(entry["fov"]) / 2)
            pose = np.array(entry["camera_to_world"], float).reshape(4, 4) @ FLIP_YZ
            camera = Camera(width, height, focal, focal, width / 2, height / 2, pose, in_model_frame=True)
            cameras[f"{index:05}"] = replace(camera, is_panoramic=kind == "equirectangular")
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise GeoidError(f"{path} is not a camera path from the viewer ({error!r}).") from error
    return cameras
