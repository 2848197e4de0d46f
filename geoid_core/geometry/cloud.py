"""The scene as oriented points, and which way is up in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from geoid_core.camera import Camera
from geoid_core.geometry.depth import ViewGeometry, normals_from_points
from geoid_core.imaging import Rgb, resize, size_of


@dataclass(frozen=True)
class Cloud:
    points: Float[Tensor, "points 3"]
    normals: Float[Tensor, "points 3"]
    colours: Float[Tensor, "points 3"]


def voxel_ids(points: Float[Tensor, "points 3"], edge: float) -> Int[Tensor, "points"]:
    """The same number, counted from 0, for the points of one voxel."""
    cells = ((points - points.median(0).values) / edge).floor().clamp(-(2**20), 2**20 - 1).long() + 2**20
    return (cells[:, 0] << 42 | cells[:, 1] << 21 | cells[:, 2]).unique(return_inverse=True)[1]


def contracted(points: Float[Tensor, "points 3"], radius: float) -> Float[Tensor, "points 3"]:
    """All space beyond `radius` squeezed into a shell (Barron et al. 2022): even voxels there grow with distance."""
    reach = (points.norm(dim=1, keepdim=True) / radius).clamp(min=1)
    return points * (2 - 1 / reach) / reach


def dense_cloud(
    cameras: Sequence[Camera], geometry: Sequence[ViewGeometry], photos: Sequence[Rgb], most: int = 150_000
) -> Cloud:
    """Confirmed depth from all views, merged to one point a voxel."""
    generator, parts, footprints = torch.Generator().manual_seed(0), [], []
    for camera, view, photo in zip(cameras, geometry, photos, strict=True):
        points = camera.world_points(view.depth)
        colours = resize(photo, size_of(view.depth)).permute(1, 2, 0)
        chance = view.confidence.sqrt() * min(4 * most / len(cameras) / view.depth.numel(), 1)
        keep = torch.rand(view.depth.shape, generator=generator) < chance
        parts.append(torch.cat([points[keep], normals_from_points(points, 3)[keep], colours[keep]], 1))
        footprints.append(view.depth[keep] * camera.width / view.depth.shape[1] / camera.fx)
    table = torch.cat(parts)
    if len(table):
        edge = 2 * float(torch.cat(footprints).median())
        while (voxel := voxel_ids(table[:, :3], edge)).max() >= most:
            edge *= 1.25
        table = table.new_zeros(int(voxel.max()) + 1, 9).index_add_(0, voxel, table) / voxel.bincount()[:, None]
    return Cloud(table[:, :3], F.normalize(table[:, 3:6]).float(), table[:, 6:].float())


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
