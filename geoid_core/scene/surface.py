"""A triangle mesh of the Gaussians' surface, fused from their rendered depth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from geoid_core.imaging import fitted_in
from geoid_core.maths.camera import Camera
from geoid_core.runtime.progress import reported
from geoid_core.splat.gaussians import Gaussians, draw

MOST_VIEWS = 64
TRUNCATION = 3.0
"""Of the signed distance, in voxels."""
FAR = 5
"""Beyond this many times the subject's distance lies the background, which neither blocks nor takes new light."""


def spread_cameras(cameras: Sequence[Camera], long_side: int, most: int = MOST_VIEWS) -> list[Camera]:
    return [camera.resized(fitted_in(camera.size, long_side)) for camera in cameras[:: -(-len(cameras) // most)]]


@torch.no_grad()
def subject_distance(gaussians: Gaussians, cameras: Sequence[Camera]) -> float:
    """The median depth that the cameras see: the scene's own unit of length."""
    drawings = (draw(gaussians, camera) for camera in spread_cameras(cameras, 96, 16))
    depths = torch.cat([drawing.depth[drawing.coverage[0] > 0.5] for drawing in drawings])
    return float(depths.median()) if len(depths) else 1.0


def foreground(gaussians: Gaussians, cameras: Sequence[Camera], distance: float) -> torch.Tensor:
    positions = gaussians.means.new_tensor(np.array([camera.position for camera in spread_cameras(cameras, 1)]))
    return torch.cdist(gaussians.means, positions).amin(1) < FAR * distance


@torch.no_grad()
def fuse_surface(gaussians: Gaussians, cameras: Sequence[Camera], voxel: float, reach: float) -> Any:
    """An Open3D mesh whose triangles face the cameras, of what lies within `reach` of them."""
    import open3d

    # Not the older ScalableTSDFVolume: in Open3D 0.20 it gives an empty mesh for any input.
    volume = open3d.t.geometry.VoxelBlockGrid(("tsdf", "weight"), (open3d.core.float32,) * 2, (1, 1), voxel, 8, 10_000)
    for camera in reported(cameras, "Finding the surface"):
        drawing = draw(gaussians, camera)
        depth = torch.where(drawing.coverage[0] > 0.5, drawing.depth, 0)
        # At an outline, blended depth hangs between two surfaces.
        step = (F.max_pool2d(depth[None], 3, 1, 1) + F.max_pool2d(-depth[None], 3, 1, 1))[0]
        depth = torch.where((step < 25 * depth / camera.fx) & (depth < reach), depth, 0).cpu().contiguous()
        # Open3D finds the blocks to fill from every fourth pixel, and fails if there are none.
        if depth[:-3:4, :-3:4].any():
            image = open3d.t.geometry.Image(depth.numpy())
            view = *map(open3d.core.Tensor, (camera.intrinsics, camera.camera_from_world)), 1.0, reach, TRUNCATION
            volume.integrate(volume.compute_unique_block_coordinates(image, *view), image, *view)
    if not volume.hashmap().size():
        return open3d.geometry.TriangleMesh()
    return volume.extract_triangle_mesh(weight_threshold=0.5).to_legacy()


def drop_crumbs(mesh: Any, fewest_triangles: int) -> Any:
    if mesh.has_triangles():
        piece, sizes, _ = map(np.asarray, mesh.cluster_connected_triangles())
        mesh.remove_triangles_by_mask(sizes[piece] < fewest_triangles)
    return mesh.remove_unreferenced_vertices()
