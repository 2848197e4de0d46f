"""A triangle mesh of the Gaussians' surface, fused from their rendered depth, and rays against it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from geoid_core.imaging import fitted_in
from geoid_core.maths.camera import Camera
from geoid_core.runtime.progress import reported
from geoid_core.scene.sightings import covering_cameras
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import draw

TRUNCATION = 3.0
"""Of the signed distance, in voxels."""


class RayHits(NamedTuple):
    distance: Float[Tensor, "*rays"]
    """Infinite for a miss."""
    triangle: Int[Tensor, "*rays"]
    """−1 for a miss."""


class Surface:
    """The coarse mesh that hides the sky and bounces light. Recolouring leaves it as it is. It lives on the CPU."""

    VOXEL = 1 / 130
    REACH = 3.5
    """Both in units of the subject's distance."""
    SWELL = 0.5
    """In voxels. Soft discs lie a little inside the outline that they draw, so their shadows would be too small."""
    SIDE = 300
    """Of the depth maps that are fused."""

    def __init__(self, gaussians: Gaussians, cameras: Sequence[Camera], subject_distance: float) -> None:
        import open3d

        self.voxel = self.VOXEL * subject_distance
        cameras = [each.resized(fitted_in(each.size, self.SIDE)) for each in covering_cameras(gaussians, cameras)]
        mesh = fuse_surface(gaussians, cameras, self.voxel, self.REACH * subject_distance)
        mesh = mesh.compute_vertex_normals()
        self.vertex_normals = torch.tensor(np.asarray(mesh.vertex_normals)).float()
        self.vertices = torch.tensor(np.asarray(mesh.vertices)).float() + self.SWELL * self.voxel * self.vertex_normals
        self.triangles = torch.tensor(np.asarray(mesh.triangles)).long()
        self._tracer = open3d.t.geometry.RaycastingScene()
        if mesh.has_triangles():
            self._tracer.add_triangles(self.vertices.numpy(), self.triangles.numpy().astype(np.uint32))

    def cast(self, origins: Float[Tensor, "*rays 3"], directions: Float[Tensor, "*rays 3"]) -> RayHits:
        import open3d

        if not origins.numel():  # Open3D fails on no rays
            return RayHits(origins[..., 0], origins[..., 0].int())
        rays = torch.cat([origins, directions.expand_as(origins)], -1)
        hits = self._tracer.cast_rays(open3d.core.Tensor.from_numpy(rays.numpy()))
        triangles = hits["primitive_ids"].numpy().view(np.int32)
        return RayHits(torch.from_numpy(hits["t_hit"].numpy()), torch.from_numpy(triangles))


@torch.no_grad()
def fuse_surface(gaussians: Gaussians, cameras: Sequence[Camera], voxel: float, reach: float) -> Any:
    """An Open3D mesh whose triangles face the cameras, of what lies within `reach` of them."""
    import open3d

    # Not the older ScalableTSDFVolume: in Open3D 0.20 it gives an empty mesh for any input.
    volume = open3d.t.geometry.VoxelBlockGrid(("tsdf", "weight"), (open3d.core.float32,) * 2, (1, 1), voxel, 8, 10_000)
    for camera in reported(cameras, "Finding the surface"):
        gbuffer = draw(gaussians, camera)
        depth = torch.where(gbuffer.outlines | (gbuffer.depth >= reach), 0, gbuffer.solid_depth).cpu().contiguous()
        # Open3D finds the blocks to fill from every fourth pixel, and fails if there are none.
        if depth[:-3:4, :-3:4].any():
            image = open3d.t.geometry.Image(depth.numpy())
            view = *map(open3d.core.Tensor, (camera.intrinsics, camera.camera_from_world)), 1.0, reach, TRUNCATION
            volume.integrate(volume.compute_unique_block_coordinates(image, *view), image, *view)
    if not volume.hashmap().size():
        return open3d.geometry.TriangleMesh()
    return volume.extract_triangle_mesh(weight_threshold=0.5).to_legacy()


def drop_small_components(mesh: Any, fewest_triangles: int) -> Any:
    if mesh.has_triangles():
        piece, sizes, _ = map(np.asarray, mesh.cluster_connected_triangles())
        mesh.remove_triangles_by_mask(sizes[piece] < fewest_triangles)
    return mesh.remove_unreferenced_vertices()
