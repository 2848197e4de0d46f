"""From a surface's BSDF and the light that reaches it to what it sends to the eye."""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.optics.bsdf import Bsdf, Response
from geoid_core.optics.emitter import Emitter, Incident, Vectors
from geoid_core.optics.light import Light
from geoid_core.rendering.probes import Surroundings

SMOOTH, ROUGH = 0.2, 0.4
"""Smooth surfaces must show a softbox's shape, which only the map has. Rough ones get its highlight from the BSDF."""

Unshadowed = Callable[[Emitter, Incident], Float[Tensor, "*points"]]
"""Gives the share of an emitter's light that arrives."""


def shade(
    bsdf: Bsdf,
    positions: Vectors,
    light: Light,
    surroundings: Surroundings | None = None,
    unshadowed: Unshadowed | None = None,
) -> Response:
    """Without `surroundings` and `unshadowed`, every point sees the whole sky and every lamp."""
    softboxes = light.softboxes
    from_the_bsdf = ((bsdf.roughness - SMOOTH) / (ROUGH - SMOOTH)).clamp(0, 1)
    diffuse = mirrored = torch.zeros_like(bsdf.normals)
    if not light.sky_is_dark:
        diffuse = light.blurred(bsdf.normals, 1.0)
        mirrored = light.blurred(bsdf.lobe_axis, bsdf.lobe.spread, from_the_bsdf if softboxes else None)
    if surroundings is not None:
        diffuse = surroundings.bounce.addcmul(diffuse, surroundings.sky_share)
        mirrored = surroundings.mirror_bounce.addcmul(mirrored, surroundings.mirror_share)
        from_the_bsdf = from_the_bsdf * surroundings.mirror_share[0]
    response = bsdf.under_blurred_light(diffuse, mirrored)

    for softbox in softboxes:
        incident = softbox.incident(positions)
        _, tinted, grazing = bsdf.shares_of(incident)
        response = response.plus(incident.irradiance * from_the_bsdf, torch.zeros_like(tinted), tinted, grazing)
    for emitter in light.emitters:
        incident = emitter.incident(positions)
        arriving = incident.irradiance * unshadowed(emitter, incident) if unshadowed else incident.irradiance
        response = response.plus(arriving, *bsdf.shares_of(incident))
    return response
