"""Shadows of the Gaussians themselves, from maps that our rasteriser draws. They stay on the device.

Blending gives each texel a distribution of depths, not one depth. The map keeps its first four moments, which blend
and blur like any colour, so thin parts, soft outlines and penumbras all come from the same look-up.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Planes
from geoid_core.maths.camera import Camera
from geoid_core.maths.rotations import matrix_from_quat
from geoid_core.optics.emitter import Emitter, Incident, Place, Vectors, dot
from geoid_core.rendering.light_space import LightSpace
from geoid_core.rendering.moments import Moments, blockers_before, powers_of
from geoid_core.runtime.latest import Latest
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.rasterise import Ellipsoids, rasterise

CPU_SIDE, GPU_SIDE = 768, 2048
LEVELS = 8
"""Of blur, each twice as wide as the last."""
KEPT_MAPS = 12
SETBACK = 1.0
"""In standard deviations of a disc's depth. A slanted disc has one depth here, and would shadow its own far half."""
BROAD = 0.02
"""In the model's units. Discs of this radius lie on plain surfaces, whose depth is unsure, and go back twice as far."""
LIFT = 0.0015
"""In the model's units, along the normal: the discs of a surface scatter about it."""
LEAK = 0.08
"""The share of the light that may seem to pass a solid blocker."""
SEARCH_REACH = 0.35
"""In the model's units. The search for blockers is as wide as the penumbra of one this far off."""
PENUMBRA = 0.7
"""The radius of the blur, as a share of the true penumbra's. The levels of blur have long tails."""
GRAZING = 0.2
"""The cosine of the light below which a receiver counts as no steeper."""
HARD = 0.012
"""In radians. Smaller sources need no search for blockers."""


class ShadowMap:
    @torch.no_grad()
    def __init__(self, casters: Gaussians, place: Place, side: int | None = None) -> None:
        self._side = side or (GPU_SIDE if casters.means.is_cuda else CPU_SIDE)
        self._space = LightSpace(place, casters.means.T)
        self._atlas = _blurred_levels(self._draw(casters))

    @torch.no_grad()
    def unshadowed(self, positions: Vectors, normals: Vectors, incident: Incident) -> Float[Tensor, "*points"]:
        """The share of the source that each point sees, with a penumbra that widens away from the blocker."""
        projected, rates = self._space.project(positions.add(normals, alpha=LIFT))
        texel = (rates[0] * rates[1]).rsqrt() * (2 / self._side)
        cosine = dot(normals, incident.direction).clamp(GRAZING, 1)
        slope = (1 - cosine.square()).sqrt() / cosine

        def look(radius: Tensor) -> tuple[Tensor, Tensor]:
            """Within this radius the receiver itself rises towards the light, and must not count as a blocker."""
            depth = (projected[2] - radius * slope * rates[2]).clamp(-1, 0.99)
            share, blocker_depth = blockers_before(depth, self._moments(projected[:2], radius / texel))
            return share, (depth - blocker_depth) / rates[2]

        spread = incident.angular_radius
        if isinstance(spread, float) and spread < HARD:
            blocked = look(texel)[0]
        else:
            gap = look((SEARCH_REACH * spread * torch.ones_like(texel)).maximum(texel))[1]
            nearness = (1 - gap / incident.distance).clamp(min=0.2)
            blocked = look((PENUMBRA * spread * gap / nearness).maximum(texel))[0]
        return (1 - blocked / (1 - LEAK)).clamp(min=0)

    def _moments(self, where: Float[Tensor, "2 *points"], radius_in_texels: Tensor) -> Moments:
        level = radius_in_texels.log2().clamp(0, LEVELS - 1.001)
        finer = level.floor()
        size = torch.stack([finer, finer + 1]).neg().exp2()
        # The levels lie side by side in the atlas, which is twice as wide as the first.
        limit = 1 - 1 / (size * self._side)
        across, down = ((part.clamp(-limit, limit) + 1) * size for part in where)
        grid = torch.stack([1 - 2 * size + across / 2, down - 1], -1)
        both = F.grid_sample(self._atlas.expand(2, -1, -1, -1), grid.view(2, 1, -1, 2), align_corners=False)
        fine, coarse = both.view(2, 4, *level.shape)
        return fine.lerp(coarse, level - finer)

    def _draw(self, casters: Gaussians) -> Planes:
        """Each disc is warped into the light's space, and then drawn face on."""
        half_side, nudge = self._side / 2, 0.5
        radii = (matrix_from_quat(casters.quats)[..., :2] * casters.log_radii.exp()[:, None]).permute(1, 2, 0)
        means = casters.means.T[:, None]
        projected = self._space.project(torch.cat([means, means + nudge * radii], 1))[0]
        centres, spans = projected[:, 0], (projected[:, 1:] - projected[:, :1]) / nudge
        setback = SETBACK * (1 + casters.log_radii.amax(1).exp() / BROAD) * spans[2].square().sum(0).sqrt()
        depths = (centres[2] + setback).clamp(max=1)

        across, down = spans[:2] * half_side
        xx, xy, yy = across.square().sum(0), (across * down).sum(0), down.square().sum(0)
        mean, excess = (xx + yy) / 2, torch.hypot((xx - yy) / 2, xy)
        half_turn, zero = torch.atan2(2 * xy, xx - yy) / 4, torch.zeros_like(xx)
        z = depths + 2
        scales = torch.stack([mean + excess, mean - excess, zero], 1).clamp(1e-6, (half_side / 8) ** 2).sqrt()
        flattened = Ellipsoids(
            means=torch.stack([centres[0] * z, centres[1] * z, z], 1),
            quats_wxyz=torch.stack([half_turn.cos(), zero, zero, half_turn.sin()], 1),
            scales=scales * (z / half_side)[:, None],
            opacities=casters.firmed().opacity_logits.sigmoid(),
        )
        camera = Camera(self._side, self._side, half_side, half_side, half_side, half_side)
        image = rasterise(flattened, powers_of(depths).T, camera).image
        return image[:4] + (1 - image[4:])  # what meets nothing goes on to a depth of 1


def _blurred_levels(moments: Planes) -> Float[Tensor, "1 4 side two_sides"]:
    side = moments.shape[1]
    atlas, level, left = moments.new_ones(1, 4, side, 2 * side), moments[None], 0
    for _ in range(LEVELS):
        width = level.shape[2]
        atlas[..., :width, left : left + width] = level
        left += width
        level = _halved(_halved(F.pad(level, (1,) * 4, "replicate"), 2), 3)
    return atlas


def _halved(padded: Tensor, dim: int) -> Tensor:
    """With the binomial filter of four taps, since plain means of pairs would show as blocks in a penumbra."""
    outer_left, left, right, outer_right = padded.unfold(dim, 4, 2).unbind(-1)
    return torch.lerp(outer_left + outer_right, left + right, 0.75) / 2


class Shadows:
    """Of one set of casters. The maps of the places that were asked about last are kept."""

    def __init__(self, casters: Gaussians, side: int | None = None) -> None:
        self.casters = casters
        self._side = side
        self._maps = Latest[ShadowMap](KEPT_MAPS)

    def unshadowed(self, emitter: Emitter, positions: Vectors, normals: Vectors, incident: Incident) -> Tensor:
        if not len(self.casters):
            return torch.ones_like(positions[0])
        shadow_map = self._maps.get(emitter.place, lambda: ShadowMap(self.casters, emitter.place, self._side))
        return shadow_map.unshadowed(positions, normals, incident)
