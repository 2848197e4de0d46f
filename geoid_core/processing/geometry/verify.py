"""Keeps the depth that other views confirm, and finds the sky."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from geoid_core.imaging import Mask, Plane, Rgb, box_mean, pixel_centres, resize, resize_nearest, sample, size_of
from geoid_core.maths.camera import Camera
from geoid_core.maths.depth import reproject
from geoid_core.maths.filters import smooth_along_edges
from geoid_core.processing.geometry.depth import RawDepth, ViewGeometry

TOLERANCE, ROUGH_TOLERANCE = 0.012, 0.04
"""Depths that differ by less than these shares are the same surface: surely, or well enough to share a material."""
ROUGH_CONFIDENCE = 0.2


class DepthView(NamedTuple):
    camera: Camera
    photo: Rgb
    raw: RawDepth


def verify(view: DepthView, others: Sequence[DepthView]) -> ViewGeometry:
    depth = view.raw.depth
    points = view.camera.local_points(depth)
    agreeing, roughly, gaps = torch.zeros(3, *depth.shape)
    for other in others:
        gap = reproject(points, other.camera.seen_from(view.camera), other.raw.depth)[1]
        agrees = gap.abs() < TOLERANCE
        agreeing += agrees
        roughly += gap.abs() < ROUGH_TOLERANCE
        gaps += torch.where(agrees, gap, 0)
    # Two views can agree by chance, but hardly over a whole patch.
    support, rough_support = box_mean(torch.stack([agreeing, roughly]).clamp(max=3), 2)
    sure = (support >= min(1.2, 0.45 * len(others))) * (agreeing / 3).clamp(max=1)
    rough = ROUGH_CONFIDENCE * ((rough_support >= 1.5) & (roughly >= 2))
    confidence = (depth > 0) * view.raw.confidence * torch.maximum(sure, rough)

    sky = _find_sky(view, others, solid=confidence > 0.5)
    # A plain sky beside an outline matches at the outline's depth. It goes with the sky that has its colour.
    near_sky, near_surface = smooth_along_edges(
        torch.stack([sky, confidence * ~sky]), view.photo, 0.05 * max(sky.shape), 0.06
    )
    sky |= near_sky > 1.5 * near_surface + 0.1
    confidence = confidence * ~sky
    return ViewGeometry(torch.where(confidence > 0, depth * (1 + gaps / (agreeing + 1)), 0), confidence, sky)


def _find_sky(view: DepthView, others: Sequence[DepthView], solid: Mask) -> Mask:
    """Regions that look the same in the same direction from other places.

    A plain wall does that too, so a region counts only if it holds some texture that shows no parallax, or else is
    open to the top of the frame and matches more exactly than the shading on a wall would.
    """
    size = size_of(solid)
    half = max(size[0] // 2, 1), max(size[1] // 2, 1)
    photo, rays = resize(view.photo, half), view.camera.rays(pixel_centres(half))
    grey = photo.mean(0)
    mean, square = box_mean(torch.stack([grey, grey**2]), 3)
    variance = (square - mean**2).clamp(min=0)
    looking, alike, identical, matching = torch.zeros(4, *grey.shape)
    for other in others:
        turned = other.camera.seen_from(view.camera).world_from_camera.copy()
        turned[:3, 3] = 0
        uv, _, inside = replace(other.camera, world_from_camera=turned).project(rays)
        seen = sample(resize(other.photo, half), uv)
        seen_mean, seen_square, product = box_mean(torch.stack([g := seen.mean(0), g**2, g * grey]), 3)
        correlation = (product - mean * seen_mean) / (variance * (seen_square - seen_mean**2).abs() + 1e-8).sqrt()
        looking += inside
        alike += inside & (box_mean((seen - photo).abs().amax(0, True), 1)[0] < 0.035)
        identical += inside & (box_mean(seen - photo, 1).abs().amax(0) < 0.008)
        matching += inside & (correlation > 0.95) & (variance > 0.015**2)

    candidate = resize_nearest((alike >= 1) & (alike >= 0.4 * looking), size) & ~solid
    regions, _ = ndimage.label(ndimage.binary_opening(np.pad(candidate.numpy(), 2, "edge"), iterations=2)[2:-2, 2:-2])
    area = np.bincount(regions.ravel()).clip(1)

    def share(votes: Plane, of_the_views: float) -> np.ndarray:
        carried = resize_nearest((votes >= 2) & (votes >= of_the_views * looking), size)
        return np.bincount(regions.ravel(), carried.numpy().ravel()) / area

    open_above = (np.bincount(regions[0], minlength=len(area)) > 0.1 * size[0]) & (area > 0.02 * regions.size)
    is_sky = ((share(matching, 0.6) > 0.05) | open_above & (share(identical, 0.7) > 0.5)) & (
        area > 0.003 * regions.size
    )
    is_sky[0] = False
    return torch.from_numpy(ndimage.binary_closing(is_sky[regions], iterations=3) | is_sky[regions]) & ~solid
