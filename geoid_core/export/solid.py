"""A closed surface for an isolated object: a block from which the cameras carve all that they see through."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import box_max, sample
from geoid_core.maths.camera import Camera
from geoid_core.maths.framing import framing
from geoid_core.optics.emitter import dot
from geoid_core.runtime.progress import track
from geoid_core.scene.ground import Ground
from geoid_core.scene.sightings import sightings_of
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import SOLID, draw

VOXELS = 5_000_000
FINEST_VOXEL = 0.001
"""In the model's units: about a third of a photo's pixel."""
TRUNCATION = 4
"""Of the signed distance, in voxels."""
EMPTY_WEIGHT = 0.3
"""Of a look through a voxel, against one at a surface in it. So a few near misses do not wear a rod away."""
SIDE = 640
CHUNK = 2**18


@torch.no_grad()
def carve_solid(gaussians: Gaussians, cameras: Sequence[Camera], ground: Ground | None) -> Any:
    """An Open3D mesh. What no camera saw through is solid, down to the ground if it stands on one."""
    import open3d
    from skimage.measure import marching_cubes

    reach = gaussians.log_radii.amax(1, keepdim=True).exp()
    low, high = (gaussians.means - reach).amin(0), (gaussians.means + reach).amax(0)
    voxel = max(float((high - low).prod() / VOXELS) ** (1 / 3), FINEST_VOXEL)
    ticks = [torch.arange(float(a) - 2 * voxel, float(b) + 2 * voxel, voxel) for a, b in zip(low, high, strict=True)]
    points = torch.cartesian_prod(*ticks).to(low.device)

    outward = sightings_of(gaussians, cameras).facing
    sums, weights = torch.zeros(2, len(points), device=low.device)
    undecided = torch.arange(len(points), device=low.device)
    for index, camera in enumerate(track(cameras, "Carving the surface")):
        near = framing(camera, gaussians.means, SIDE)
        depth = _depth_and_weight(gaussians, outward, near)
        for rows in undecided.split(CHUNK):
            distance, weight = _signed_distances(points[rows], near, depth, TRUNCATION * voxel)
            sums[rows] += weight * distance
            weights[rows] += weight
        if index % 4 == 3:  # most of the block is plainly air after a few looks
            undecided = undecided[(sums[undecided] < 8 * EMPTY_WEIGHT) | (sums[undecided] < weights[undecided] - 1e-3)]

    distances = (sums - 0.05) / (weights + 0.05)
    if ground and ground.height_of(gaussians.means).median() > 0:
        distances = distances.maximum(-ground.height_of(points) / (TRUNCATION * voxel))
    volume = F.pad(distances.view(*map(len, ticks)), (1,) * 6, value=1).cpu().numpy()
    if volume.min() >= 0:
        return open3d.geometry.TriangleMesh()
    vertices, triangles, _, _ = marching_cubes(volume, 1e-4, spacing=(voxel,) * 3)
    vertices = vertices.astype(float) + [float(each[0]) - voxel for each in ticks]
    return open3d.geometry.TriangleMesh(
        open3d.utility.Vector3dVector(vertices), open3d.utility.Vector3iVector(triangles)
    )


def _depth_and_weight(gaussians: Gaussians, outward: Float[Tensor, "splats 3"], camera: Camera) -> Tensor:
    """Two planes. Through a gap that no photo saw, the far wall shows from inside, and must not hollow the object."""
    gbuffer = draw(gaussians, camera, outward)
    is_solid = gbuffer.coverage[0] > SOLID
    rays = F.normalize(gbuffer.rays, dim=0)
    is_inside = dot(gbuffer.colour, rays) > 0.3 * gbuffer.coverage[0]
    weight = dot(gbuffer.surface_normals, -rays).clamp(min=0.1) * ~is_inside
    nearest = -box_max(-torch.where(is_solid, gbuffer.depth, 1e3)[None], 1)[0]
    depth = torch.where(is_solid, torch.where(gbuffer.outlines, nearest, gbuffer.depth), 1e3)
    return torch.stack([depth, torch.where(is_solid, weight, 1)])


def _signed_distances(points: Tensor, camera: Camera, depth: Tensor, truncation: float) -> tuple[Tensor, Tensor]:
    uv, z, in_frame = camera.project(points)
    surface, weight = sample(depth, uv, "nearest")
    distance = torch.where(in_frame, (surface - z) / truncation, 1).clamp(max=1)  # the frame holds the whole object
    return distance, torch.where(distance == 1, EMPTY_WEIGHT * (weight > 0), weight) * ((z > 0) & (distance > -1))
