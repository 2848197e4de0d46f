"""The one call that draws Gaussians: gsplat on CUDA, our own kernels on the CPU."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Planes
from geoid_core.maths.camera import Camera
from geoid_core.maths.constants import constant
from geoid_core.splat.cpu.composite import Composite
from geoid_core.splat.cpu.project import BLUR, NEAR, Project, front_to_back

GSPLAT_TILE = 16


class Ellipsoids(NamedTuple):
    means: Float[Tensor, "splats 3"]
    quats_wxyz: Float[Tensor, "splats 4"]
    scales: Float[Tensor, "splats 3"]
    opacities: Float[Tensor, "splats"]


class Rasterised(NamedTuple):
    image: Planes
    """The features times their blending weights, and last the sum of the weights."""
    absgrad: Callable[[], Float[Tensor, "splats 2"]]
    """After backward: the sum over pixels of the size of each one's gradient on a splat's centre (Ye et al. 2024)."""


def rasterise(
    ellipsoids: Ellipsoids, features: Float[Tensor, "splats features"], camera: Camera, rows: slice = slice(None)
) -> Rasterised:
    """These rows of the picture, exactly as they are in the whole. The camera's distortion is ignored."""
    back_end = with_gsplat if features.is_cuda and len(features) else with_kernels
    return back_end(ellipsoids, features, camera, rows)


def with_kernels(ellipsoids: Ellipsoids, features: Tensor, camera: Camera, rows: slice) -> Rasterised:
    means, quats, scales, opacities = (part.cpu() for part in ellipsoids)
    ellipses, depths = Project.apply(means, quats, scales, camera)
    order = front_to_back(depths)
    if rows.start:
        ellipses = ellipses - constant([0, rows.start, 0, 0, 0], ellipses)
    absgrad = torch.zeros(len(means), 2)
    image = Composite.apply(ellipses, opacities, features.cpu(), order, camera.strip(rows).size, absgrad)
    return Rasterised(image.to(features.device), lambda: absgrad)


def with_gsplat(ellipsoids: Ellipsoids, features: Tensor, camera: Camera, rows: slice) -> Rasterised:
    """The steps of `gsplat.rasterization`, which cannot itself project for one picture and blend only part of it."""
    import gsplat

    means, quats, scales, opacities = ellipsoids
    view, lens = camera.pose(means).camera_from_world[None], constant(camera.intrinsics, means)[None]
    radii, centres, depths, conics, _ = gsplat.fully_fused_projection(
        means, None, quats, scales, view, lens, *camera.size, eps2d=BLUR, near_plane=NEAR
    )
    if rows.start:
        centres = centres - constant([0, rows.start], centres)
    width, height = camera.strip(rows).size
    tiles = math.ceil(width / GSPLAT_TILE), math.ceil(height / GSPLAT_TILE)
    _, intersections, order = gsplat.isect_tiles(centres, radii, depths, GSPLAT_TILE, *tiles)
    offsets = gsplat.isect_offset_encode(intersections, 1, *tiles)
    blended, coverage = gsplat.rasterize_to_pixels(
        centres, conics, features[None], opacities[None], width, height, GSPLAT_TILE, offsets, order, absgrad=True
    )
    image = torch.cat([blended[0], coverage[0]], -1).permute(2, 0, 1)
    return Rasterised(image, lambda: centres.absgrad[0])
