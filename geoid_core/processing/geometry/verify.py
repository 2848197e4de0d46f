"""Keeps the depth that other views confirm."""

from collections.abc import Sequence

import torch
from scipy import ndimage

from geoid_core.imaging import Mask, Plane, Rgb, box_mean
from geoid_core.maths.depth import reproject
from geoid_core.maths.filters import smooth_along_edges
from geoid_core.processing.geometry.depth import ViewGeometry
from geoid_core.processing.geometry.sky import DepthView, SkyFinder

TOLERANCE, ROUGH_TOLERANCE = 0.012, 0.04
"""Depths that differ by less than these shares are the same surface: surely, or well enough to share a material."""
ROUGH_CONFIDENCE = 0.2
SOLID_CONFIDENCE = 0.5
"""Depth that is surer than this is never sky."""
ENOUGH_VIEWS = 3
"""More that agree add no confidence."""
LEAST_SUPPORT, LEAST_ROUGH_SUPPORT = 1.2, 1.5
"""Agreeing views, averaged over a patch. Two views can agree by chance, but hardly over a whole patch."""
SKY_REACH, SKY_EDGE = 0.05, 0.06
"""How far sky spreads, as a share of the long side, and the step in colour that stops it."""
SAME_SKY = 0.035


def verify(view: DepthView, others: Sequence[DepthView], empty: Mask | None = None) -> ViewGeometry:
    """`empty` is where the photo is transparent. If it has such pixels, those are its sky, and no others."""
    depth = view.raw.depth
    points = view.camera.local_points(depth)
    agreeing, roughly, gaps = torch.zeros(3, *depth.shape)
    for other in others:
        gap = reproject(points, other.camera.seen_from(view.camera), other.raw.depth)[1]
        agrees = gap.abs() < TOLERANCE
        agreeing += agrees
        roughly += gap.abs() < ROUGH_TOLERANCE
        gaps += torch.where(agrees, gap, 0)
    support, rough_support = box_mean(torch.stack([agreeing, roughly]).clamp(max=ENOUGH_VIEWS), 2)
    sure = (support >= min(LEAST_SUPPORT, 0.45 * len(others))) * (agreeing / ENOUGH_VIEWS).clamp(max=1)
    rough = ROUGH_CONFIDENCE * ((rough_support >= LEAST_ROUGH_SUPPORT) & (roughly >= 2))
    confidence = (depth > 0) * view.raw.confidence * torch.maximum(sure, rough)

    sky = _find_sky(view, others, confidence) if empty is None else empty
    confidence = confidence * ~sky
    mean_depth = depth * (1 + gaps / (agreeing + 1))
    return ViewGeometry(torch.where(confidence > 0, mean_depth, 0), confidence, sky)


def _find_sky(view: DepthView, others: Sequence[DepthView], confidence: Plane) -> Mask:
    sky = SkyFinder()(view, others, solid=confidence > SOLID_CONFIDENCE)
    # A plain sky beside an outline matches at the outline's depth. It goes with the sky that has its colour.
    evidence = torch.stack([sky, confidence * ~sky])
    near_sky, near_surface = smooth_along_edges(evidence, view.photo, SKY_REACH * max(sky.shape), SKY_EDGE)
    return _grown_to_the_outlines(sky | (near_sky > 1.5 * near_surface + 0.1), view.photo)


def _grown_to_the_outlines(sky: Mask, photo: Rgb) -> Mask:
    """However sure its depth, a pixel that adjoins the sky and has the colour of the sky nearest to it is sky."""
    inner = ndimage.binary_erosion(sky.numpy(), iterations=2, border_value=1)
    if not inner.any():
        return sky
    distance, (rows, columns) = ndimage.distance_transform_edt(~inner, return_indices=True)
    has_its_colour = (photo - box_mean(photo, 1)[:, rows, columns]).abs().amax(0).numpy() < SAME_SKY
    reachable = has_its_colour & (distance < SKY_REACH * max(sky.shape))
    return sky | torch.from_numpy(ndimage.binary_propagation(sky.numpy() & reachable, mask=reachable))
