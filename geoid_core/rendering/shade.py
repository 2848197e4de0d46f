"""From a surface's material and the light that reaches it to the radiance that it sends to the eye."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.maths.colour import srgb_to_linear
from geoid_core.optics import brdf
from geoid_core.optics.light import Light, Source, Vectors

SURROUNDINGS_PLANES = (3, 3, 1, 3)


class Surroundings(NamedTuple):
    """What the rest of the scene does to the light at each point."""

    sky_share: Vectors
    """The share of the sky's irradiance that arrives."""
    bounce: Vectors
    """Irradiance / π from other surfaces."""
    mirror_share: Float[Tensor, "1 *points"]
    """The share of the specular lobe that sees the sky."""
    mirror_bounce: Vectors
    """The radiance of the surfaces that the rest of it sees, times their share."""


def shade(
    materials: Float[Tensor, "5 *points"],
    normals: Vectors,
    to_eye: Vectors,
    light: Light,
    surroundings: Surroundings | None = None,
    sun_shares: Sequence[Float[Tensor, "*points"]] | None = None,
) -> Vectors:
    """Linear radiance. `materials` are encoded as in the maps; the vectors have unit length."""
    albedo, roughness, metallicity = srgb_to_linear(materials[:3]), materials[3], materials[4]
    f0 = brdf.DIELECTRIC_F0 + (albedo - brdf.DIELECTRIC_F0) * metallicity
    facing = (normals * to_eye).sum(0)
    cos_view = facing.clamp(0.02, 1)
    lobe = brdf.lobe(cos_view, roughness)
    # The base gets what the coat does not reflect, so a white non-metal vanishes in a white furnace.
    base = albedo * ((1 - metallicity) * (1 - brdf.DIELECTRIC_F0 * lobe.scale - lobe.bias))

    def highlight(source: Source) -> tuple[Vectors, Vectors]:
        """The specular BRDF towards a source, and the irradiance from it."""
        direction = source.direction.view(3, *[1] * roughness.ndim)
        cos_light, apart = (normals * direction).sum(0).clamp(min=0), (to_eye * direction).sum(0)
        half_length = (2 + 2 * apart).clamp(min=1e-6).sqrt()
        # The source's own size widens the highlight.
        alpha = (roughness**4 + (source.radius / 3) ** 2).sqrt().clamp(max=1)
        glint = brdf.distribution(((cos_light + facing) / half_length).clamp(0, 1), alpha)
        fresnel = f0 + (1 - f0) * (1 - half_length / 2) ** 5
        irradiance = source.irradiance.view_as(direction) * cos_light
        return fresnel * (glint * brdf.visibility(cos_light, cos_view, alpha)), irradiance

    sideways = (facing * normals - to_eye) * lobe.lean
    axis = sideways + normals * (1 - sideways.square().sum(0)).clamp(min=0).sqrt()
    # Smooth surfaces must show a lamp's shape, which only the map has.
    exact = ((roughness - 0.2) / 0.2).clamp(0, 1)
    diffuse, reflectance = light.blurred(normals, 1.0), f0 * lobe.scale + lobe.bias
    specular = reflectance * light.blurred(axis, lobe.spread, exact if light.lamps else None)
    for lamp in light.lamps:
        specular += torch.mul(*highlight(lamp)) * exact
    if surroundings is not None:
        diffuse = diffuse * surroundings.sky_share + surroundings.bounce
        specular = specular * surroundings.mirror_share + reflectance * surroundings.mirror_bounce

    radiance = base * diffuse + specular
    for index, sun in enumerate(light.suns):
        glint, irradiance = highlight(sun)
        radiance += (base / math.pi + glint) * irradiance * (1 if sun_shares is None else sun_shares[index])
    return radiance
