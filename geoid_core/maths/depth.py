"""What a depth map says of points and of normals."""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Plane, sample
from geoid_core.maths.camera import Camera, Points, Uv

ONE_SURFACE = 0.01
"""A share of the depth."""


def on_one_surface(interpolated: Tensor, nearest: Tensor) -> Tensor:
    """Of depths or their inverses. False across an outline or a hole, where interpolating would invent a surface."""
    return (interpolated - nearest).abs() < ONE_SURFACE * nearest


def reproject(points: Points, camera: Camera, depth: Plane) -> tuple[Uv, Float[Tensor, "*points"]]:
    """Where points fall in a view, and how far the surface there is behind them, as a share of their depth.

    The gap is infinite outside the picture and where the view has no depth.
    """
    uv, z, inside = camera.project(points)
    known = depth > 0
    # Inverse depth is what interpolates exactly across a plane.
    inverse, cover = sample(torch.stack([torch.where(known, 1 / depth, 0), known]), uv)
    return uv, torch.where(inside & (cover > 0.3), cover / (inverse * z) - 1, torch.inf)


def normals_from_points(points: Float[Tensor, "height width 3"], step: int = 1) -> Float[Tensor, "height width 3"]:
    """Unit normals towards the camera, by central differences; zero on the border."""
    across = points[step:-step, 2 * step :] - points[step:-step, : -2 * step]
    down = points[2 * step :, step:-step] - points[: -2 * step, step:-step]
    return F.pad(F.normalize(torch.linalg.cross(down, across), dim=-1, eps=1e-30), (0, 0, step, step, step, step))
