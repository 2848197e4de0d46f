"""The one shading path: from Gaussians and a light to linear radiance, with gradients."""

from functools import cached_property
from typing import NamedTuple

import torch

from geoid_core.imaging import Plane, Rgb, box_mean
from geoid_core.maths.camera import Camera
from geoid_core.maths.colour import srgb_to_linear
from geoid_core.optics.bsdf import Bsdf
from geoid_core.optics.emitter import Emitter, Incident, dot
from geoid_core.optics.light import Light
from geoid_core.rendering.probes import LitProbes, Surroundings
from geoid_core.rendering.shade import Unshadowed, shade
from geoid_core.rendering.shadows import Shadows
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import GBuffer, draw

OUTLINE_WIDTH = 3
"""In pixels."""


class Shaded(NamedTuple):
    gbuffer: GBuffer
    radiance: Rgb


class DeferredShader:
    """For one camera, whose picture may be shaded whole or strip by strip.

    Gradients reach the Gaussians and the sky. Which rays are blocked is held fixed.
    """

    def __init__(self, gaussians: Gaussians, camera: Camera, light: Light, probes: LitProbes | None = None) -> None:
        """Without `probes` there are no shadows and no bounced light."""
        self._gaussians = gaussians
        self._camera = camera
        self._light = light
        self._probes = probes

    def shade(self, rows: slice = slice(None)) -> Shaded:
        gbuffer = draw(self._gaussians, self._camera, self._features, rows)
        surroundings = unshadowed = None
        if self._probes:
            surroundings = Surroundings.unpack(gbuffer.colour / gbuffer.coverage.clamp(min=1e-6))
            unshadowed = unshadowed_pixels(self._probes.probes.shadows, gbuffer)
        response = shade(bsdf_of(gbuffer), gbuffer.positions, self._light, surroundings, unshadowed)
        albedo, _, metallicity = gbuffer.materials
        return Shaded(gbuffer, response.radiance(srgb_to_linear(albedo), metallicity))

    @cached_property
    def _features(self) -> torch.Tensor:
        """What is blended in place of the captured colour."""
        if self._probes is None:
            return self._gaussians.colours[:, :0]
        return self._probes.surroundings(self._gaussians, self._camera.pose(self._gaussians.means).position)


def bsdf_of(gbuffer: GBuffer) -> Bsdf:
    """At an outline the normal swings from one surface's to another's, and would catch a highlight that neither has."""
    variance = gbuffer.normal_variance * gbuffer.outlines
    roughness = (gbuffer.materials.roughness[0].square().square() + 2 * variance + 1e-12).sqrt().sqrt().clamp(max=1)
    return Bsdf(roughness, gbuffer.normals, -gbuffer.rays * dot(gbuffer.rays, gbuffer.rays).rsqrt())


def unshadowed_pixels(shadows: Shadows, gbuffer: GBuffer) -> Unshadowed:
    """A point on an outline hangs in mid-air, and would draw a lit rim between two shadows. Neighbours speak for it."""
    positions, normals, outlines = gbuffer.positions, gbuffer.surface_normals, gbuffer.outlines
    trust = torch.where(outlines, 1e-3, 1.0)[None]
    trust_around = box_mean(trust, OUTLINE_WIDTH)

    def unshadowed(emitter: Emitter, incident: Incident) -> Plane:
        shares = shadows.unshadowed(emitter, positions, normals, incident)
        return torch.where(outlines, (box_mean(shares * trust, OUTLINE_WIDTH) / trust_around)[0], shares)

    return unshadowed
