"""Which way is up in a capture."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.camera import Camera


def estimate_up(cameras: Sequence[Camera], normals: Float[Tensor, "points 3"] | None = None) -> Float[np.ndarray, "3"]:
    """People hold cameras level, so up is square to their x axes. A floor that agrees with that makes it exact."""
    axes = np.array([camera.world_from_camera[:3, :3] for camera in cameras])
    right, overhead = axes[:, :, 0], -axes[:, :, 1].mean(0)
    # The small multiple of the identity leaves to the cameras' own up whatever their x axes do not decide.
    direction = np.linalg.solve(right.T @ right / len(right) + 0.003 * np.eye(3), overhead)
    if np.linalg.norm(direction) < 1e-6:
        direction = -axes[0, :, 1]
    up = direction / np.linalg.norm(direction)
    if normals is None:
        return up
    floor, facing = up, normals.double().numpy()
    for degrees in (25, 20, 15, 10, 10, 6, 6):
        level = facing[facing @ floor > math.cos(math.radians(degrees))]
        if len(level) <= 0.04 * len(facing):
            return up
        floor = level.sum(0) / np.linalg.norm(level.sum(0))
    tilt = np.abs(right @ floor).mean()
    return floor if tilt < np.abs(right @ up).mean() + math.radians(3) else up
