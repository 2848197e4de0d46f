"""An unseen floor that shows only the shadow that falls on it."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Plane, Planes, box_mean, pixel_centres, sample
from geoid_core.maths.colour import SRGB_GAMMA, luminance
from geoid_core.maths.rotations import shortest_turn_to_z
from geoid_core.maths.sphere import sphere_directions
from geoid_core.optics.emitter import dot
from geoid_core.optics.light import Light
from geoid_core.rendering.probes import SKY_BLUR, Probes
from geoid_core.scene.ground import Ground
from geoid_core.splat.gbuffer import GBuffer

SIDE, DIRECTIONS = 96, 256
"""Of the grid of places from which the sky is traced, and of the rays from each."""
FADE_FROM, FADE_TO = 1.5, 3.0
"""In the object's radii. The sky's shadow must end inside the grid, and a picture's alpha should be clean."""


class ShadowCatcher:
    def __init__(self, ground: Ground, probes: Probes) -> None:
        device = ground.normal.device
        self._ground, self._shadows = ground, probes.shadows
        self._axes = torch.tensor(shortest_turn_to_z(ground.normal.cpu().numpy())).float().to(device)
        local = probes.points @ self._axes.T
        self._middle = (local.amin(0) + local.amax(0))[:2] / 2
        self._reach = FADE_TO * max(float((local.amax(0) - local.amin(0)).max()) / 2, 1e-3)

        # The grid is finest under the object, where the shadow is sharpest.
        offsets = 2 * pixel_centres((SIDE, SIDE), device=device) - 1
        across = self._middle + self._reach * offsets * (1 + 3 * offsets.abs()) / 4
        places = (torch.cat([across, ground.level.expand(SIDE, SIDE, 1)], -1) @ self._axes).cpu()
        upward = sphere_directions(2 * DIRECTIONS)[:DIRECTIONS].to(device)
        self._directions, self._cosines = upward @ self._axes, upward[:, 2] / upward[:, 2].sum()
        hits = [probes.surface.cast(places, direction).triangle >= 0 for direction in self._directions.cpu()]
        self._blocked: Float[Tensor, "side side directions"] = torch.stack(hits, -1).float().to(device)

    def shadow(self, gbuffer: GBuffer, light: Light, *, is_linear: bool) -> Planes:
        """The opacity of the black that would darken a floor as much, in each pixel."""
        normal, eye = self._ground.normal[:, None, None], gbuffer.camera.pose(gbuffer.rays).position
        depth = -self._ground.height_of(eye) / dot(normal, gbuffer.rays).clamp(max=-1e-4)
        points = eye[:, None, None] + gbuffer.rays * depth
        lost, whole = self._from_the_sky(points, light)
        for emitter in light.emitters:
            incident = emitter.incident(points)
            unshadowed = self._shadows.unshadowed(emitter, points, normal.expand_as(points), incident)
            lit = luminance(incident.irradiance) * dot(normal, incident.direction).clamp(min=0) / math.pi
            lost, whole = lost + lit * (1 - unshadowed), whole + lit
        left = (1 - lost / (whole + 1e-12)).clamp(0.02, 1)
        return ((1 - (left if is_linear else left ** (1 / SRGB_GAMMA))) * (depth > 0))[None]

    def _from_the_sky(self, points: Planes, light: Light) -> tuple[Plane, Tensor]:
        """Irradiance / π: what the object takes away, and all of it."""
        sky = luminance(light.blurred(self._directions.T, SKY_BLUR)) * self._cosines
        offsets = (points.movedim(0, -1) @ self._axes[:2].T - self._middle) / self._reach
        on_the_grid = ((1 + 48 * offsets.abs()).sqrt() - 1).copysign(offsets) / 6
        lost = sample(box_mean((self._blocked @ sky)[None], 1), on_the_grid / 2 + 0.5)[0]
        fade = (FADE_TO * (1 - offsets.norm(dim=-1)) / (FADE_TO - FADE_FROM)).clamp(0, 1)
        return lost * fade, sky.sum()
