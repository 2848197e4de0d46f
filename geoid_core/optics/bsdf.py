"""glTF's metallic-roughness BSDF: GGX with Schlick's Fresnel term, over a Lambertian base."""

import math

from geoid_core.maths.colour import srgb_to_linear
from geoid_core.maths.materials import Materials
from geoid_core.optics import ggx
from geoid_core.optics.emitter import Incident, Vectors

DIELECTRIC_F0 = 0.04
LEAST_COSINE = 0.02
"""Of the view. A blended normal can face a little away from the eye."""


class Bsdf:
    """At many points, each seen from one direction. All vectors have unit length."""

    def __init__(self, materials: Materials, normals: Vectors, to_eye: Vectors) -> None:
        albedo = srgb_to_linear(materials.albedo)
        self.normals = normals
        self.to_eye = to_eye
        self.roughness = materials.roughness[0]
        self.f0 = DIELECTRIC_F0 + (albedo - DIELECTRIC_F0) * materials.metallicity
        self._facing = (normals * to_eye).sum(0)
        self._cos_view = self._facing.clamp(LEAST_COSINE, 1)
        self.lobe = ggx.lobe(self._cos_view, self.roughness)
        # The base gets what the coat does not reflect, so a white non-metal vanishes in a white furnace.
        coat = DIELECTRIC_F0 * self.lobe.scale + self.lobe.bias
        self.diffuse_reflectance = albedo * ((1 - materials.metallicity) * (1 - coat))
        self.specular_reflectance = self.f0 * self.lobe.scale + self.lobe.bias

    @property
    def lobe_axis(self) -> Vectors:
        """Where the specular lobe points: the mirror direction, and towards the normal as roughness grows."""
        sideways = (self._facing * self.normals - self.to_eye) * self.lobe.lean
        return sideways + self.normals * (1 - sideways.square().sum(0)).clamp(min=1e-12).sqrt()

    def diffuse(self, light: Incident) -> Vectors:
        """The radiance that the base sends to the eye."""
        cos_light = (self.normals * light.direction).sum(0).clamp(min=0)
        return self.diffuse_reflectance * (light.irradiance / math.pi) * cos_light

    def specular(self, light: Incident) -> Vectors:
        """The radiance of the highlight."""
        cos_light = (self.normals * light.direction).sum(0).clamp(min=0)
        half_length = (2 + 2 * (self.to_eye * light.direction).sum(0)).clamp(min=1e-6).sqrt()
        cos_half = ((cos_light + self._facing) / half_length).clamp(0, 1)
        # The source's own size widens the highlight.
        alpha = (self.roughness**4 + (light.angular_radius / 3) ** 2).sqrt().clamp(max=1)
        fresnel = self.f0 + (1 - self.f0) * (1 - half_length / 2) ** 5
        microfacets = ggx.distribution(cos_half, alpha) * ggx.visibility(cos_light, self._cos_view, alpha)
        return fresnel * light.irradiance * (microfacets * cos_light)
