"""How large a scene is."""

from collections.abc import Sequence

import torch

from geoid_core.imaging import fitted_in
from geoid_core.maths.camera import Camera
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import SOLID, draw

MOST_VIEWS = 64


def spread_cameras(cameras: Sequence[Camera], long_side: int, most: int = MOST_VIEWS) -> list[Camera]:
    return [camera.resized(fitted_in(camera.size, long_side)) for camera in cameras[:: -(-len(cameras) // most)]]


@torch.no_grad()
def subject_distance(gaussians: Gaussians, cameras: Sequence[Camera]) -> float:
    """The median depth that the cameras see: the scene's own unit of length."""
    gbuffers = (draw(gaussians, camera) for camera in spread_cameras(cameras, 96, 16))
    depths = torch.cat([gbuffer.depth[gbuffer.coverage[0] > SOLID] for gbuffer in gbuffers])
    return float(depths.median()) if len(depths) else 1.0
