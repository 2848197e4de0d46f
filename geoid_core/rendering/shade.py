"""From a surface's BSDF and the light that reaches it to the radiance that it sends to the eye."""

from collections.abc import Sequence

from jaxtyping import Float
from torch import Tensor

from geoid_core.optics.bsdf import Bsdf
from geoid_core.optics.emitter import Vectors
from geoid_core.optics.light import Light
from geoid_core.rendering.probes import Surroundings

SMOOTH, ROUGH = 0.2, 0.4
"""Smooth surfaces must show a softbox's shape, which only the map has. Rough ones get its highlight from the BSDF."""


def shade(
    bsdf: Bsdf,
    positions: Vectors,
    light: Light,
    surroundings: Surroundings | None = None,
    sun_shares: Sequence[Float[Tensor, "*points"]] | None = None,
) -> Vectors:
    """Linear radiance. Without `surroundings` and `sun_shares`, every point sees the whole sky."""
    diffuse_light = light.blurred(bsdf.normals, 1.0)
    specular = _sky_highlights(bsdf, positions, light)
    if surroundings is not None:
        diffuse_light = diffuse_light * surroundings.sky_share + surroundings.bounce
        specular = specular * surroundings.mirror_share + bsdf.specular_reflectance * surroundings.mirror_bounce

    radiance = bsdf.diffuse_reflectance * diffuse_light + specular
    for index, sun in enumerate(light.suns):
        incident = sun.incident(positions)
        unshadowed = bsdf.diffuse(incident) + bsdf.specular(incident)
        radiance = radiance + (unshadowed if sun_shares is None else unshadowed * sun_shares[index])
    return radiance


def _sky_highlights(bsdf: Bsdf, positions: Vectors, light: Light) -> Vectors:
    softboxes = light.softboxes
    from_the_bsdf = ((bsdf.roughness - SMOOTH) / (ROUGH - SMOOTH)).clamp(0, 1)
    sky = light.blurred(bsdf.lobe_axis, bsdf.lobe.spread, from_the_bsdf if softboxes else None)
    radiance = bsdf.specular_reflectance * sky
    for softbox in softboxes:
        radiance = radiance + bsdf.specular(softbox.incident(positions)) * from_the_bsdf
    return radiance
