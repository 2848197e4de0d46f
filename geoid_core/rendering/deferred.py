"""The one shading path: from Gaussians and a light to linear radiance, with gradients."""

from functools import cached_property
from typing import NamedTuple

import torch

from geoid_core.imaging import Planes, Rgb, enlarge_rows, fitted_in
from geoid_core.maths.camera import Camera
from geoid_core.maths.materials import Materials
from geoid_core.optics.bsdf import Bsdf
from geoid_core.optics.light import Light
from geoid_core.rendering.probes import LitProbes, Surroundings
from geoid_core.rendering.shade import shade
from geoid_core.rendering.shadows import shadow_map
from geoid_core.scene.surface import Surface
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.gbuffer import GBuffer, draw

SHADOW_SIDE = 800
"""Sun shadows are traced at no more than this many pixels along the long side."""


class Shaded(NamedTuple):
    gbuffer: GBuffer
    radiance: Rgb


class DeferredShader:
    """For one camera, whose picture may be shaded whole or strip by strip.

    Gradients reach the Gaussians and the light. Which rays are blocked is held fixed.
    """

    def __init__(self, gaussians: Gaussians, camera: Camera, light: Light, probes: LitProbes | None = None) -> None:
        """Without `probes` there are no shadows and no bounced light."""
        self._gaussians = gaussians
        self._camera = camera
        self._light = light
        self._probes = probes
        self._shadow_maps: Planes | None = None

    def shade(self, rows: slice = slice(None)) -> Shaded:
        gbuffer = draw(self._gaussians, self._camera, self._features, rows)
        # The G-buffer keeps what it works out, so these come before the shadows, which take no gradients.
        to_eye = -gbuffer.rays * gbuffer.rays.square().sum(0).rsqrt()
        bsdf, positions = Bsdf(_antialiased(gbuffer), gbuffer.normals, to_eye), gbuffer.positions
        surroundings = sun_shares = None
        if self._probes:
            surroundings = Surroundings.unpack(gbuffer.colour / gbuffer.coverage.clamp(min=1e-6))
        if self._probes and self._light.suns:
            shadows = self._shadows(self._probes.probes.surface, gbuffer)
            sun_shares = enlarge_rows(shadows, self._camera.size, rows).unbind()
        return Shaded(gbuffer, shade(bsdf, positions, self._light, surroundings, sun_shares))

    @cached_property
    def _features(self) -> torch.Tensor:
        """What is blended in place of the captured colour."""
        if self._probes is None:
            return self._gaussians.colours[:, :0]
        return self._probes.surroundings(self._gaussians, self._camera.pose(self._gaussians.means).position)

    @torch.no_grad()
    def _shadows(self, surface: Surface, at_hand: GBuffer) -> Planes:
        """One plane a sun, for the whole picture."""
        if self._shadow_maps is None:
            small = self._camera.resized(fitted_in(self._camera.size, SHADOW_SIDE))
            whole = (
                at_hand if at_hand.camera.size == small.size else draw(self._gaussians, small, self._features[:, :0])
            )
            self._shadow_maps = torch.stack([shadow_map(surface, whole, sun) for sun in self._light.suns])
        return self._shadow_maps


def _antialiased(gbuffer: GBuffer) -> Materials:
    """At an outline the normal swings from one surface's to another's, and would catch a highlight that neither has."""
    materials = gbuffer.materials
    variance = gbuffer.normal_variance * gbuffer.outlines
    return materials._replace(roughness=(materials.roughness**4 + 2 * variance + 1e-12).pow(0.25).clamp(max=1))
