"""How well the photos saw each Gaussian."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from geoid_core.imaging import Planes, box_max, box_mean, fitted_in
from geoid_core.maths.camera import Camera
from geoid_core.maths.rotations import z_axis
from geoid_core.scene.extent import spread_cameras
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import SOLID, GBuffer, draw
from geoid_core.splat.rasterise import rasterise

SIDE, MOST_VIEWS = 160, 24
SHOWING = 0.03
"""A Gaussian shows in a view if this share of it is not hidden by others."""
TEXTURE_REACH = 3
"""In pixels."""
FEW_CAMERAS = 40
ENOUGH_LOOKS, NEW_SHARE = 3, 0.02
"""A camera adds coverage if this share of its picture has had fewer looks."""


class Sightings(NamedTuple):
    share_of_views: Float[Tensor, "splats"]
    """Of those in which it shows."""
    pixels: Float[Tensor, "splats"]
    """How much of a picture it makes up, on average."""
    texture: Float[Tensor, "splats"]
    """The mean step between neighbouring pixels around it. Without some, no photo can tell how far away it is."""
    facing: Float[Tensor, "splats 3"]
    """Its normal, on the side from which it shows most."""


def sightings_of(gaussians: Gaussians, cameras: Sequence[Camera]) -> Sightings:
    cameras = spread_cameras(cameras, SIDE, MOST_VIEWS)
    axes = z_axis(gaussians.quats)
    views, pixels, steps, votes = torch.zeros(4, len(gaussians), device=axes.device)
    for camera in cameras:
        weights, textured = _pixels_and_texture(gaussians, camera)
        views += _shows(gaussians, camera, weights)
        pixels += weights / (camera.width * camera.height)
        steps += textured / (camera.width * camera.height)
        sight = camera.pose(axes).position - gaussians.means
        votes += (weights + 1e-6) * (axes * sight).sum(1).sign()
    facing = torch.where(votes[:, None] < 0, -axes, axes)
    return Sightings(views / len(cameras), pixels / len(cameras), steps / (pixels + 1e-12), facing)


@torch.enable_grad()
def _pixels_and_texture(gaussians: Gaussians, camera: Camera) -> Float[Tensor, "2 splats"]:
    """As `gathered` would give them, but from the drawing that also shows the texture."""
    probe = torch.zeros_like(gaussians.materials, requires_grad=True)
    gbuffer = draw(replace(gaussians, materials=probe, tilts=None), camera)
    with torch.no_grad():
        texture = _texture(gbuffer)
    planes = torch.cat([torch.ones_like(texture), texture])
    return torch.autograd.grad(gbuffer.blended_materials[:2], probe, planes)[0].T[:2]


def _texture(gbuffer: GBuffer) -> Planes:
    """Outlines do not count, since they tell only where the nearer surface is."""
    colour = gbuffer.colour / gbuffer.coverage.clamp(min=1e-6)
    steps = (colour - box_mean(colour, 1)).abs().mean(0, keepdim=True)
    is_inner = 1 - box_max((gbuffer.outlines | (gbuffer.coverage[0] < SOLID))[None].float(), 1)
    return box_mean(steps * is_inner, TEXTURE_REACH) / (box_mean(is_inner, TEXTURE_REACH) + 0.05)


@torch.enable_grad()
def gathered(gaussians: Gaussians, camera: Camera, planes: Planes) -> Float[Tensor, "splats planes"]:
    """Each Gaussian's sum of the pixels, by its blending weights: drawing in reverse, which is drawing's gradient."""
    probe = planes.new_zeros(len(gaussians), len(planes), requires_grad=True)
    return torch.autograd.grad(rasterise(gaussians.ellipsoids, probe, camera).image[:-1], probe, planes)[0]


def covering_cameras(gaussians: Gaussians, cameras: Sequence[Camera]) -> list[Camera]:
    """Every one that adds coverage. Of a video's hundreds, most repeat their neighbours."""
    if len(cameras) <= FEW_CAMERAS:
        return list(cameras)
    stride = -(-len(cameras) // FEW_CAMERAS)
    kept, looks = [], torch.zeros_like(gaussians.opacity_logits)
    # An even spread comes first, so that the others are judged against it.
    for index in sorted(range(len(cameras)), key=lambda index: index % stride):
        small = cameras[index].resized(fitted_in(cameras[index].size, SIDE // 2))
        weights = gathered(gaussians, small, looks.new_ones(1, small.height, small.width))[:, 0]
        shows = _shows(gaussians, small, weights)
        if index % stride == 0 or weights @ (shows & (looks < ENOUGH_LOOKS)).float() > NEW_SHARE * weights.sum():
            kept.append(cameras[index])
            looks += shows
    return kept


def _shows(gaussians: Gaussians, camera: Camera, pixels: Float[Tensor, "splats"]) -> Bool[Tensor, "splats"]:
    _, depth, in_frame = camera.project(gaussians.means)
    return in_frame & (pixels > SHOWING * gaussians.areas * (camera.fx / depth) ** 2)
