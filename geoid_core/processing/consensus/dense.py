"""Dense consensus: for each pixel with depth, a robust mean over the views that see its point."""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
import torch
from jaxtyping import Float
from numpy import float32 as f32
from scipy import ndimage
from torch import Tensor

from geoid_core.imaging import Mask, Plane, Planes, Rgb, box_mean
from geoid_core.maths.camera import Camera
from geoid_core.maths.materials import CHANNELS, Maps, Materials, from_additive, to_additive
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.geometry.depth import ViewGeometry
from geoid_core.processing.geometry.verify import ROUGH_TOLERANCE

NEAR_PARTNERS, FAR_PARTNERS = 4, 10
SHARPEN = 0.5
"""As much as a bilinear look-up at a slightly wrong place blurs, or each round would wear texture down."""
ALBEDO_OUTLIER, MATERIAL_OUTLIER = 0.12, 0.4
"""A view this far from the others' mean counts half. Albedo has true outliers, in highlights; the rest, only noise."""
OTHER_SURFACE = 0.2
"""A difference between two photos that exposure alone does not make."""
OTHER_HUE, OTHER_BRIGHTNESS = 0.06, 0.3
"""The same beside an outline: in one primary's share of the colour, and as a share of the two brightnesses' sum."""
DARK = 0.1
"""Added to each primary, since dark pixels' hue is noise."""
OUTLINE_REACH = 0.02
"""How far stereo swells an object, as a share of the long side."""
PLAIN = 0.02
"""A surface with less texture than this gives stereo nothing to hold."""
LEAST_KNOWN = 0.3
"""Of the four texels of a look-up, the share that must have depth."""

MAPS, PHOTO, INVERSE_DEPTH, KNOWN, CONFIDENCE, TEXEL = 0, 5, 8, 9, 10, 11
"""Where each part of an opinion's texel begins."""
_kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")


class Observation(NamedTuple):
    camera: Camera
    geometry: ViewGeometry
    photo: Rgb
    maps: Maps
    """Like the photo, at the size of the depth map."""


class Opinion(NamedTuple):
    """An observation as other views read it. Each texel holds all that a look-up needs, side by side."""

    camera: Camera
    texels: Float[Tensor, "height width 11"]

    @staticmethod
    def of(view: Observation) -> "Opinion":
        albedo, roughness, metallicity = Materials.unpack(view.maps)
        sharpened = (albedo + SHARPEN * detail(albedo)).clamp_(0, 1)
        known = view.geometry.depth > 0
        # Inverse depth is what interpolates exactly across a plane.
        geometry = torch.stack([torch.where(known, 1 / view.geometry.depth, 0), known, view.geometry.confidence])
        planes = torch.cat([sharpened, roughness, metallicity, view.photo, geometry])
        return Opinion(view.camera, planes.permute(1, 2, 0).contiguous())


def choose_partners(neighbours: list[int], turn: int) -> list[int]:
    """The nearest views see most of the same. Distant ones, new each turn, carry agreement round the scene."""
    near, far = neighbours[:NEAR_PARTNERS], neighbours[NEAR_PARTNERS:]
    stride = max(-(-len(far) // FAR_PARTNERS), 1)
    return near + far[turn % stride :: stride]


def dense_consensus(view: Observation, others: Sequence[Opinion], turn: int | None = None) -> Targets:
    """With a `turn`, only for the squares of one colour on a chessboard, which then count double."""
    known, share = view.geometry.confidence > 0, 1.0
    if turn is not None:
        rows, columns = map(torch.arange, known.shape)
        known, share = known & ((rows[:, None] + columns + turn) % 2 == 0), 0.5
    points = view.camera.local_points(view.geometry.depth)[known]
    colours = view.photo[:, known].T.contiguous().numpy()
    plainness = (1 / (1 + (detail(view.photo).abs().mean(0)[known] / PLAIN) ** 2)).numpy()
    at_an_outline = _near_outlines(view.geometry.depth)[known].numpy()

    opinions, votes = torch.zeros(1 + len(others), 5, len(points)), torch.ones(1 + len(others), len(points))
    opinions[0] = view.maps[:, known]
    for other, opinion, vote in zip(others, opinions[1:], votes[1:], strict=True):
        uv, depth, inside = other.camera.seen_from(view.camera).project(points)
        where = uv.numpy(), depth.numpy(), inside.numpy()
        _look_up(other.texels.numpy(), *where, colours, plainness, at_an_outline, opinion.numpy(), vote.numpy())
    for opinion in opinions:
        opinion.copy_(to_additive(opinion))

    mean = torch.empty(5, len(points))
    for planes, scale in zip(CHANNELS.values(), (ALBEDO_OUTLIER, MATERIAL_OUTLIER, MATERIAL_OUTLIER), strict=True):
        _robust_mean(opinions.numpy(), votes.numpy(), planes.start, planes.stop, scale, mean.numpy())
    maps, weight = view.maps.clone(), torch.zeros_like(view.geometry.confidence)
    maps[:, known] = from_additive(mean)
    weight[known] = view.geometry.confidence[known].sqrt() * (1 - 1 / votes.sum(0)) / share
    return Targets(maps, weight[None])


def detail(image: Planes) -> Planes:
    return image - box_mean(image, 1)


def _near_outlines(depth: Plane) -> Mask:
    """Where the surface breaks off. Inverse depth is linear along a plane, however steep, so its bend finds that."""
    inverse = torch.where(depth > 0, 1 / depth, 0)[None]
    breaks = (detail(inverse).abs() > ROUGH_TOLERANCE / 3 * inverse)[0]
    side = 2 * round(OUTLINE_REACH * max(depth.shape)) + 1
    return torch.from_numpy(ndimage.maximum_filter(breaks.numpy(), side))


@_kernel
def _look_up(
    texels: np.ndarray, uv: np.ndarray, depths: np.ndarray, inside: np.ndarray, colours: np.ndarray,
    plainness: np.ndarray, at_an_outline: np.ndarray, opinion: np.ndarray, votes: np.ndarray,
) -> None:  # fmt: skip
    """What one other view says of each point's material, and how much that counts: nothing where it is hidden."""
    height, width, _ = texels.shape
    seen = np.empty(TEXEL, f32)
    for point in range(len(uv)):
        votes[point] = 0
        if not inside[point]:
            continue
        x = min(max(uv[point, 0] * f32(width) - f32(0.5), f32(0)), f32(width - 1))
        y = min(max(uv[point, 1] * f32(height) - f32(0.5), f32(0)), f32(height - 1))
        left, top = np.uint32(x), np.uint32(y)
        right, bottom = np.uint32(min(left + 1, width - 1)), np.uint32(min(top + 1, height - 1))
        across, down = x - f32(left), y - f32(top)
        for k in range(TEXEL):
            above = texels[top, left, k] + across * (texels[top, right, k] - texels[top, left, k])
            below = texels[bottom, left, k] + across * (texels[bottom, right, k] - texels[bottom, left, k])
            seen[k] = above + down * (below - above)
        expected = seen[INVERSE_DEPTH] * depths[point]
        if seen[KNOWN] <= LEAST_KNOWN or abs(seen[KNOWN] - expected) >= f32(ROUGH_TOLERANCE) * expected:
            continue
        their_sum = seen[PHOTO] + seen[PHOTO + 1] + seen[PHOTO + 2] + f32(3 * DARK)
        our_sum = colours[point, 0] + colours[point, 1] + colours[point, 2] + f32(3 * DARK)
        difference, contrast = f32(0), abs(their_sum - our_sum) / (their_sum + our_sum) * f32(1 / OTHER_BRIGHTNESS)
        for plane in range(3):
            theirs, ours = seen[PHOTO + plane], colours[point, plane]
            difference += (theirs - ours) ** 2 * f32(1 / (3 * OTHER_SURFACE**2))
            hue = abs((theirs + f32(DARK)) / their_sum - (ours + f32(DARK)) / our_sum)
            contrast = max(contrast, hue * f32(1 / OTHER_HUE))
        # Stereo swells an object over what lies behind it, and far over a plain wall or sky. There, a view that sees
        # another colour has no vote. Elsewhere it has, so that highlights are outvoted.
        doubt = plainness[point] * difference**2 + at_an_outline[point] * contrast**6
        votes[point] = np.sqrt(seen[CONFIDENCE]) / (f32(1) + doubt)
        for plane in range(PHOTO):
            opinion[plane, point] = seen[MAPS + plane]


@_kernel
def _robust_mean(
    opinions: np.ndarray, votes: np.ndarray, first: int, past: int, scale: float, mean: np.ndarray
) -> None:
    """Of these planes together, by two rounds of reweighting. Blocks of points keep the work in the cache."""
    views, _, points = opinions.shape
    block = 512
    weights, total, sums = np.empty(block, f32), np.empty(block, f32), np.empty((past - first, block), f32)
    for start in range(0, points, block):
        count = min(block, points - start)
        for turn in range(3):
            total[:], sums[:] = 0, 0
            for view in range(views):
                weights[:] = 0
                for plane in range(first, past if turn else first):
                    value, centre = opinions[view, plane, start:], mean[plane, start:]
                    for k in range(count):
                        weights[k] += (value[k] - centre[k]) ** 2
                vote, strictness = votes[view, start:], f32(1 / ((past - first) * scale**2))
                for k in range(count):
                    weights[k] = vote[k] / (f32(1) + strictness * weights[k])
                    total[k] += weights[k]
                for plane in range(first, past):
                    value, summed = opinions[view, plane, start:], sums[plane - first]
                    for k in range(count):
                        summed[k] += weights[k] * value[k]
            for plane in range(first, past):
                mean[plane, start : start + count] = sums[plane - first, :count] / total[:count]
