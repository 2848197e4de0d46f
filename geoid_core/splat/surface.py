"""A triangle mesh of the Gaussians' surface, fused from their rendered depth."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from geoid_core.camera import Camera
from geoid_core.imaging import fitted_in
from geoid_core.splat.gaussians import Gaussians, draw

MOST_VIEWS = 64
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

    fusion = open3d.pipelines.integration
    volume = fusion.ScalableTSDFVolume(voxel, 4 * voxel, fusion.TSDFVolumeColorType.NoColor)
    for camera in cameras:
        drawing = draw(gaussians, camera)
        depth = torch.where(drawing.coverage[0] > 0.5, drawing.depth, 0)
        # At an outline, blended depth hangs between two surfaces.
        step = (F.max_pool2d(depth[None], 3, 1, 1) + F.max_pool2d(-depth[None], 3, 1, 1))[0]
        depth = torch.where((step < 25 * depth / camera.fx) & (depth < reach), depth, 0).cpu().contiguous()
        frame = open3d.geometry.RGBDImage()
        frame.depth = open3d.geometry.Image(depth.numpy())
        # Open3D puts pixel centres on whole numbers.
        lens = open3d.camera.PinholeCameraIntrinsic(
            *camera.size, camera.fx, camera.fy, camera.cx - 0.5, camera.cy - 0.5
        )
        if depth.any():
            volume.integrate(frame, lens, camera.camera_from_world)
    return volume.extract_triangle_mesh()


def drop_crumbs(mesh: Any, fewest_triangles: int) -> Any:
    if mesh.has_triangles():
        piece, sizes, _ = map(np.asarray, mesh.cluster_connected_triangles())
        mesh.remove_triangles_by_mask(sizes[piece] < fewest_triangles)
    return mesh.remove_unreferenced_vertices()
