"""The scene as oriented points, and which way is up in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Rgb, resize, size_of
from geoid_core.maths.camera import Camera
from geoid_core.maths.depth import normals_from_points
from geoid_core.maths.voxels import voxel_ids
from geoid_core.processing.geometry.depth import ViewGeometry


@dataclass(frozen=True)
class Cloud:
    points: Float[Tensor, "points 3"]
    normals: Float[Tensor, "points 3"]
    colours: Float[Tensor, "points 3"]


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
