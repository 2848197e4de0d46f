"""Between a panorama and the perspective views that cover it. All are in the frame of a camera: y is down."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from geoid_core.imaging import Planes, sample
from geoid_core.maths.camera import Camera
from geoid_core.maths.panorama import texel_directions

PANORAMA_FROM_CAMERA = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
FACES = (0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90)
"""Degrees to the right, and up."""
OVERLAP = 1.05


def turned_view(panoramic: Camera, right: float, up: float, side: int, fov: float) -> Camera:
    """A square pinhole in the same place. Angles are in degrees."""
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("YX", [right, up], degrees=True).as_matrix()
    focal = side / 2 / math.tan(math.radians(fov) / 2)
    view = Camera(side, side, focal, focal, side / 2, side / 2, panoramic.world_from_camera @ turn)
    return replace(view, in_model_frame=panoramic.in_model_frame)


def stitched(
    panoramic: Camera,
    take: Callable[[Camera], Planes],
    faces: Sequence[tuple[int, int]] = FACES,
    overlap: float = OVERLAP,
) -> Planes:
    """The panorama of what `take` gives for the faces of a cube."""
    directions = texel_directions(panoramic.size) @ torch.tensor(PANORAMA_FROM_CAMERA).float()
    panorama = None
    for right, up in faces:
        face = turned_view(panoramic, right, up, max(panoramic.width // 3, 1), 2 * math.degrees(math.atan(overlap)))
        picture = take(face).cpu()
        uv, depth, _ = face.seen_from(panoramic).project(directions)
        is_nearest = depth >= directions.abs().amax(-1) - 1e-5
        panorama = picture.new_zeros(len(picture), *is_nearest.shape) if panorama is None else panorama
        panorama[:, is_nearest] = sample(picture, uv[is_nearest])
    assert panorama is not None
    return panorama
