"""Sharp shadows, traced against the scene's surface for each point that is shaded."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Plane, box_mean
from geoid_core.optics.emitter import Emitter, Incident
from geoid_core.scene.surface import TRUNCATION, Surface
from geoid_core.splat.gbuffer import GBuffer

Points = Float[Tensor, "*points 3"]

FADE_FROM, FADE_TO = 0.45, 0.9
"""In units of the subject's distance. Blockers fade out between these, or a closed room would be black."""
LIFT = 0.5
"""In voxels along the normal. Rays start clear of the mesh, which is only near the Gaussians' surface."""
OUTLINE_WIDTH = 3
"""In pixels."""
GOLDEN_ANGLE = 2.4


@torch.no_grad()
def shadow_map(surface: Surface, gbuffer: GBuffer, emitter: Emitter) -> Plane:
    """The share of the emitter's light that reaches each pixel."""
    incident = emitter.incident(gbuffer.positions)
    points, normals = gbuffer.positions.movedim(0, -1), gbuffer.normals.movedim(0, -1)
    rays = _spread_over_the_source(incident, gbuffer.camera.height, gbuffer.camera.width)
    shares = transmittance(surface, points, normals, rays, incident.distance)[None]
    # A ray from an outline starts in mid-air, and would draw a lit rim between two shadows. Neighbours speak for it.
    outlines = gbuffer.outlines
    trust = torch.where(outlines, 1e-3, 1.0)[None]
    around = box_mean(shares * trust, OUTLINE_WIDTH) / box_mean(trust, OUTLINE_WIDTH)
    return box_mean(torch.where(outlines, around, shares), 1)[0]


@torch.no_grad()
def transmittance(
    surface: Surface, points: Points, normals: Points, rays: Points, reach: Tensor | float = math.inf
) -> Float[Tensor, "*points"]:
    """The share of the light from `reach` away along each ray that arrives."""
    lifted = points + surface.voxel * (LIFT * normals + rays)
    origins, rays = torch.stack([lifted, rays.expand_as(lifted)]).cpu()
    distance, triangle = surface.cast(origins, rays)
    # Fusion thickens thin boards, so a ray may start inside the mesh. Leaving it is not being blocked.
    from_inside = (surface.triangle_normals[triangle] * rays).sum(-1) > 0
    leaving = from_inside & (distance < 3 * TRUNCATION * surface.voxel)
    outside = origins[leaving] + (distance[leaving, None] + 0.1 * surface.voxel) * rays[leaving]
    distance[leaving] = surface.cast(outside, rays[leaving]).distance
    distance = distance.to(points.device, non_blocking=True)
    return torch.where(distance < reach, past_a_blocker(surface, distance), 1)


def past_a_blocker(surface: Surface, distance: Tensor) -> Tensor:
    """The share of the light that a blocker this far away lets through."""
    return ((distance / surface.subject_distance - FADE_FROM) / (FADE_TO - FADE_FROM)).clamp(0, 1)


def _spread_over_the_source(incident: Incident, height: int, width: int) -> Float[Tensor, "height width 3"]:
    """Each pixel of a 3 × 3 square aims at another part of the source's disc, so a box blur gives the penumbra."""
    towards = incident.direction.movedim(0, -1)
    rows, columns = (torch.arange(side, device=towards.device) % 3 for side in (height, width))
    sample = (3 * rows[:, None] + columns)[..., None]
    least_aligned_axis = F.one_hot(towards.abs().argmin(-1), 3).to(towards)
    across = F.normalize(torch.linalg.cross(towards, least_aligned_axis), dim=-1)
    upward = torch.linalg.cross(towards, across)
    angle = GOLDEN_ANGLE * sample
    offsets = ((sample + 0.5) / 9).sqrt() * (angle.cos() * across + angle.sin() * upward)
    radius = torch.as_tensor(incident.angular_radius)
    return F.normalize(towards + (radius[..., None] if radius.ndim else radius) * offsets, dim=-1)
