"""Between viser's space, which is the model's frame enlarged, and ours."""

from typing import Any

import numpy as np
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from geoid_core.editing.records import Vector
from geoid_core.imaging import scaled_to
from geoid_core.maths.camera import Camera
from geoid_core.maths.rotations import Similarity

SCALE = VISER_NERFSTUDIO_SCALE_RATIO


def to_dataset(position: ArrayLike, frame: Similarity) -> Vector:
    return tuple(frame.inverse().matrix[:3] @ [*np.divide(position, SCALE), 1])


def from_dataset(point: Vector, frame: Similarity) -> np.ndarray:
    return SCALE * frame.matrix[:3] @ [*point, 1]


def rotation_of(wxyz: ArrayLike) -> Rotation:
    return Rotation.from_quat(np.roll(wxyz, -1))


def camera_of(client: Any, long_side: int = 512) -> Camera:
    """In the model's frame."""
    width, height = scaled_to((round(1000 * client.camera.aspect), 1000), long_side)
    focal, pose = height / 2 / np.tan(client.camera.fov / 2), np.eye(4)
    pose[:3] = np.column_stack([rotation_of(client.camera.wxyz).as_matrix(), client.camera.position / SCALE])
    return Camera(width, height, focal, focal, width / 2, height / 2, pose, in_model_frame=True)
