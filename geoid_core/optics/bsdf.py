"""glTF's metallic-roughness BSDF: GGX with Schlick's Fresnel term, over a Lambertian base.

Colour comes last. `Bsdf` gives a `Response` from shape and roughness alone, and radiance is linear in the albedo.
"""

import math
from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor

from geoid_core.optics import ggx
from geoid_core.optics.emitter import Incident, Vectors, dot

DIELECTRIC_F0 = 0.04
LEAST_COSINE = 0.02
"""Of the view. A blended normal can face a little away from the eye."""


class Response(NamedTuple):
    """The radiance that reaches the eye, in the parts that a material weights."""

    diffuse: Vectors
    """From a white base."""
    tinted: Vectors
    """The part of the highlight that F0 scales."""
    grazing: Vectors
    """The part that is white on any material."""

    def plus(self, light: Vectors, diffuse: Tensor, tinted: Tensor, grazing: Tensor) -> "Response":
        """With these shares of one more light."""
        shares = diffuse, tinted, grazing
        return Response(*(part.addcmul(light, share) for part, share in zip(self, shares, strict=True)))

    def line(self, metallicity: Tensor | float) -> tuple[Vectors, Vectors]:
        """The radiance for each unit of albedo, and the sheen that even a black surface has."""
        per_albedo = self.diffuse + metallicity * (self.tinted - self.diffuse)
        return per_albedo, self.grazing + DIELECTRIC_F0 * (1 - metallicity) * self.tinted

    def radiance(self, linear_albedo: Vectors, metallicity: Tensor | float) -> Vectors:
        per_albedo, sheen = self.line(metallicity)
        return sheen.addcmul(linear_albedo, per_albedo)


class Bsdf:
    """At many points, each seen from one direction. All vectors have unit length."""

    def __init__(self, roughness: Float[Tensor, "*points"], normals: Vectors, to_eye: Vectors) -> None:
        self.roughness = roughness
        self.normals = normals
        self.to_eye = to_eye
        self._facing = dot(normals, to_eye)
        self._cos_view = self._facing.clamp(LEAST_COSINE, 1)
        self.lobe = ggx.lobe(self._cos_view, roughness)
        # The base gets what the coat does not reflect, so a white non-metal vanishes in a white furnace.
        self._through_the_coat = 1 - (DIELECTRIC_F0 * self.lobe.scale + self.lobe.bias)

    @property
    def lobe_axis(self) -> Vectors:
        """Where the specular lobe points: the mirror direction, and towards the normal as roughness grows."""
        sideways = (self._facing * self.normals - self.to_eye) * self.lobe.lean
        return sideways.addcmul(self.normals, (1 - dot(sideways, sideways)).clamp(min=1e-12).sqrt())

    def under_blurred_light(self, over_the_hemisphere: Vectors, over_the_lobe: Vectors) -> Response:
        """From the mean radiance over each (Karis 2013)."""
        diffuse = over_the_hemisphere * self._through_the_coat
        return Response(diffuse, over_the_lobe * self.lobe.scale, over_the_lobe * self.lobe.bias)

    def shares_of(self, light: Incident) -> tuple[Tensor, Tensor, Tensor]:
        """The parts of a `Response` for each unit of a source's irradiance."""
        cos_light = dot(self.normals, light.direction).clamp(min=0)
        half_length = (2 + 2 * dot(self.to_eye, light.direction)).clamp(min=1e-6).sqrt()
        cos_half = ((cos_light + self._facing) / half_length).clamp(0, 1)
        # The source's own size widens the highlight.
        alpha = (self.roughness.square().square() + (light.angular_radius / 3) ** 2 + 1e-7).sqrt().clamp(max=1)
        highlight = ggx.distribution(cos_half, alpha) * ggx.visibility(cos_light, self._cos_view, alpha) * cos_light
        slant = 1 - half_length / 2
        grazing = highlight * slant * slant.square().square()
        return self._through_the_coat * cos_light / math.pi, highlight - grazing, grazing
