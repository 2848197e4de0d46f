"""The sky: what is too far away for any parallax."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from geoid_core.imaging import Mask, Plane, Rgb, box_mean, pixel_centres, resize, resize_nearest, sample, size_of
from geoid_core.maths.camera import Camera
from geoid_core.processing.geometry.depth import RawDepth


class DepthView(NamedTuple):
    camera: Camera
    photo: Rgb
    raw: RawDepth


@dataclass(frozen=True)
class SkyFinder:
    """Finds regions that look the same in the same direction from other places.

    A plain wall does that too, so a region counts only if it holds some texture that shows no parallax, or else is
    open to the top of the frame and matches more exactly than the shading on a wall would, and looks like a sky.
    """

    alike: float = 0.035
    identical: float = 0.008
    """Differences of colour between two views."""
    least_correlation: float = 0.95
    most_as_a_wall: float = 0.85
    """A ramp of shading, or an edge along the camera's path, correlates at any distance, and so shows nothing."""
    least_texture: float = 0.015
    """The deviation of grey within a patch. Correlation on less is noise."""
    textured_share: float = 0.05
    """Of a region, what must be texture without parallax."""
    least_area: float = 0.003
    least_plain_area: float = 0.02
    """Both are shares of the picture."""
    least_opening: float = 0.1
    """The share of the top edge that a plain sky must touch."""
    bright: float = 0.75
    blue: float = 0.04
    """A plain sky is this bright, or has this much more blue than red."""
    edge: float = 0.03
    """A step in colour between pixels that parts two things."""

    def __call__(self, view: DepthView, others: Sequence[DepthView], solid: Mask) -> Mask:
        size, votes = size_of(solid), self._votes(view, others, solid)
        candidate = resize_nearest((votes.alike >= 1) & (votes.alike >= 0.4 * votes.looking), size) & ~solid
        opened = ndimage.binary_opening(np.pad(candidate.numpy(), 2, "edge"), iterations=2)[2:-2, 2:-2]
        regions, _ = ndimage.label(opened)
        area = np.bincount(regions.ravel()).clip(1)

        def share_carried(ayes: Plane, majority: float) -> np.ndarray:
            carried = resize_nearest((ayes >= 2) & (ayes >= majority * votes.looking), size)
            return np.bincount(regions.ravel(), carried.numpy().ravel()) / area

        is_textured = share_carried(votes.matching, 0.6) > self.textured_share
        is_open_above = np.bincount(regions[0], minlength=len(area)) > self.least_opening * size[0]
        is_plain = (area > self.least_plain_area * regions.size) & (share_carried(votes.identical, 0.7) > 0.5)
        is_plain_sky = is_open_above & is_plain & self._looks_like_sky(view, regions, area)
        is_sky = (is_textured | is_plain_sky) & (area > self.least_area * regions.size)
        is_sky[0] = False  # the label of all that is no candidate
        return torch.from_numpy(ndimage.binary_closing(is_sky[regions], iterations=3) | is_sky[regions]) & ~solid

    def _looks_like_sky(self, view: DepthView, regions: np.ndarray, area: np.ndarray) -> np.ndarray:
        """By region. A wall is told by its colour, and a studio's sweep by running on under the subject."""
        photo = resize(view.photo, size_of(torch.from_numpy(regions)))
        red, green, blue = (np.bincount(regions.ravel(), plane.numpy().ravel()) / area for plane in photo)
        has_its_colour = (blue - red > self.blue) | (np.minimum(red, np.minimum(green, blue)) > self.bright)

        steps = (photo - box_mean(photo, 2)).abs().amax(0)
        smooth, _ = ndimage.label((steps < self.edge / 3).numpy())
        bottom = smooth[-1][smooth[-1] > 0]
        grounds = np.flatnonzero(np.bincount(bottom) > 0.5 * len(smooth[-1]))
        on_the_ground = np.bincount(regions.ravel(), np.isin(smooth, grounds).ravel()) / area
        return has_its_colour & (on_the_ground < 0.5)

    def _votes(self, view: DepthView, others: Sequence[DepthView], solid: Mask) -> "Votes":
        half = max(solid.shape[1] // 2, 1), max(solid.shape[0] // 2, 1)
        photo, rays = resize(view.photo, half), view.camera.rays(pixel_centres(half))
        grey = photo.mean(0)
        mean, square = box_mean(torch.stack([grey, grey**2]), 3)
        variance = (square - mean**2).clamp(min=0)
        wall = rays * view.raw.depth[solid].median() if solid.any() else None

        def correlation_with(seen: Rgb) -> Plane:
            seen_grey = seen.mean(0)
            seen_mean, seen_square, product = box_mean(torch.stack([seen_grey, seen_grey**2, seen_grey * grey]), 3)
            return (product - mean * seen_mean) / (variance * (seen_square - seen_mean**2).abs() + 1e-8).sqrt()

        votes = Votes(*torch.zeros(4, *grey.shape))
        for other in others:
            camera, their_photo = other.camera.seen_from(view.camera), resize(other.photo, half)
            only_turned = camera.world_from_camera.copy()
            only_turned[:3, 3] = 0
            uv, _, inside = replace(camera, world_from_camera=only_turned).project(rays)
            seen = sample(their_photo, uv)
            matches = (correlation_with(seen) > self.least_correlation) & (variance > self.least_texture**2)
            if wall is not None:
                matches &= correlation_with(sample(their_photo, camera.project(wall)[0])) < self.most_as_a_wall
            votes.looking.add_(inside)
            votes.alike.add_(inside & (box_mean((seen - photo).abs().amax(0, True), 1)[0] < self.alike))
            votes.identical.add_(inside & (box_mean(seen - photo, 1).abs().amax(0) < self.identical))
            votes.matching.add_(inside & matches)
        return votes


class Votes(NamedTuple):
    """For each pixel, how many other views look in its direction, and what they find there."""

    looking: Plane
    alike: Plane
    identical: Plane
    matching: Plane
