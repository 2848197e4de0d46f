"""A scene as a source of light sees it: one picture of all of it, finest where the subject is."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.constants import constant
from geoid_core.maths.rotations import shortest_turn_to_z
from geoid_core.optics.emitter import Place, Vectors, column, dot

FINE_RADIUS = 0.6
"""In the model's units. Further from the middle than this, texels grow in proportion to the distance."""
FURTHEST = 4.5
"""In warped units. This is behind a lamp, where its projection runs off to infinity."""


class LightSpace:
    """Across, down and depth, each from −1 to 1 over the casters.

    A sun's rays are parallel. A lamp's are spread by the stereographic projection, which takes in all directions
    with no seams, so one picture does the work of a cube's six.
    """

    def __init__(self, place: Place, casters: Float[Tensor, "3 casters"]) -> None:
        self._place = place
        self._range = max(float(np.linalg.norm(place.vector)), FINE_RADIUS / 2)
        self._axes = shortest_turn_to_z(np.negative(place.vector) if any(place.vector) else [0, 0, -1])
        warped = self._warped(casters)[0]
        low, high = warped.amin(1) - 0.1, warped.amax(1) + 0.1
        self._middle, self._half = (low + high) / 2, (high - low) / 2

    def project(self, points: Vectors) -> tuple[Vectors, Vectors]:
        """Also how much each coordinate changes over one unit of the model's."""
        warped, rates = self._warped(points)
        middle, half = (part.view(3, *[1] * (points.ndim - 1)) for part in (self._middle, self._half))
        return (warped - middle) / half, rates / half

    def _warped(self, points: Vectors) -> tuple[Vectors, Vectors]:
        offsets = points if self._place.is_distant else points - column(self._place.vector, points)
        local = (constant(self._axes, points) @ offsets.flatten(1)).view_as(points)
        rates = torch.ones_like(local)
        if not self._place.is_distant:
            distance = dot(local, local).sqrt()
            magnification = 2 * self._range / (distance + local[2] + 1e-6)
            local = torch.stack([local[0] * magnification, local[1] * magnification, distance - self._range])
            rates[:2] = magnification
        scaled = local / FINE_RADIUS
        stretch = (scaled.square() + 1).sqrt()
        warped = (scaled.abs() + stretch).log().clamp(max=FURTHEST).copysign(scaled)  # asinh, which is slower
        return warped, rates / (FINE_RADIUS * stretch)
