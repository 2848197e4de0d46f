"""Nerfstudio's cameras, to and from ours."""

from collections.abc import Sequence

import numpy as np
import torch
from nerfstudio.cameras.cameras import Cameras, CameraType

from geoid_core.errors import GeoidError
from geoid_core.maths.camera import FLIP_YZ, Camera


def to_nerfstudio(cameras: Sequence[Camera]) -> Cameras:
    """For pinholes."""
    lenses = torch.tensor([[c.fx, c.fy, c.cx, c.cy] for c in cameras], dtype=torch.float32).reshape(-1, 4, 1)
    sizes = torch.tensor([c.size for c in cameras], dtype=torch.long).reshape(-1, 2, 1)
    poses = np.array([c.world_from_camera @ FLIP_YZ for c in cameras], np.float32).reshape(-1, 4, 4)
    return Cameras(torch.from_numpy(poses[:, :3]), *lenses.unbind(1), *sizes.unbind(1))


def from_nerfstudio(camera: Cameras) -> Camera:
    parts = camera.camera_type, camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy
    # In one piece, because the host has put the camera on the GPU and each read waits for that.
    values = torch.cat([part.flatten().double() for part in (*parts, camera.camera_to_worlds)]).tolist()
    kind, width, height, fx, fy, cx, cy, *matrix = values
    if kind != CameraType.PERSPECTIVE.value:
        raise GeoidError("Splats are drawn through perspective cameras only.")
    pose = np.vstack([np.reshape(matrix, (3, 4)), [0, 0, 0, 1]]) @ FLIP_YZ
    return Camera(int(width), int(height), fx, fy, cx, cy, pose, in_model_frame=True)
