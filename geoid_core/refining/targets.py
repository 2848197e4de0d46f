"""What one photo says of albedo and of fine relief, once its light is known.

Dividing the light out gives an albedo that is true in its values and sharp, but wrong wherever the traced shading
misses the real one. The maps are free of that, but off by a smooth factor. So the maps are corrected by the division,
pixel by pixel where it is sure, and by its mean over like pixels nearby where it is not.
"""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Plane, Planes, Rgb, box_max, box_mean
from geoid_core.maths.colour import linear_to_srgb, srgb_to_linear, without_shoulder
from geoid_core.maths.filters import smooth_along_edges
from geoid_core.optics.bsdf import Bsdf
from geoid_core.optics.emitter import dot
from geoid_core.optics.light import Light
from geoid_core.refining.evidence import Shot
from geoid_core.refining.misfit import DARK, log_of
from geoid_core.rendering.deferred import bsdf_of, unshadowed_pixels
from geoid_core.rendering.shade import shade
from geoid_core.rendering.shadows import Shadows

MISPLACEMENT = 0.012
"""How far a traced shadow's edge may lie from the real one. This and the reaches are in radians of the view."""
EDGE_REACH, CORRECTION_REACH, RELIEF_REACH = 0.05, 0.1, 0.02
EDGE = 0.3
"""The step in the logarithm of the light that is a shadow's edge."""
TEXTURE = 0.3
"""A pixel this near to full shadow or full light, in the logarithm, is in it, and the rest is its texture."""
COLOUR_FRINGE = 0.15
"""How far the hue may be off at an edge. JPEG blurs it between a blue shadow and the warm light beside it."""
BRIGHTEST = 1.2
"""The most albedo that a division may give."""
DIVIDED_SHARE, FOR_FAITH = 0.35, 0.85
"""How much of the correction is taken: more if the maps kept shadows, and less if they explain the photos already."""
FEW_SURE = 0.02
"""Where less than this share of like pixels is sure, as on metal, the maps stand."""
TILT_COST, MOST_TILT = 0.4, 0.7
SHEEN_DOUBT, OUTLINE_DOUBT, METAL_DOUBT = 2.0, 1.0, 3.0
HUE_STOP, NORMAL_STOP, DEPTH_STOP, MAPS_STOP = 5.0, 2.0, 30.0, 2.0
"""How strongly a step in each stops a mean from spreading."""


class Calibration(NamedTuple):
    shoulder: float
    trust: float
    """In the light, from 0 to 1."""
    faith: float
    """In the maps, likewise: whether they explain the photos as they are."""
    wrongness: float
    """Of their light and dark, likewise."""


class Targets(NamedTuple):
    albedo: Rgb
    """sRGB."""
    tilts: Rgb
    weight: Planes


def targets_for(
    shot: Shot, gain: Float[Tensor, "3"], light: Light, shadows: Shadows, calibration: Calibration
) -> Targets:
    """The shot's G-buffer has the maps' albedo, with the roughness and the metallicity that were found."""
    gbuffer, focal = shot.gbuffer, shot.gbuffer.camera.fx
    traced, sheen, slope = _shading(shot, light, shadows)
    photo = without_shoulder(shot.photo, calibration.shoulder) / gain[:, None, None]
    body = (photo - sheen).maximum(photo / 4)
    fitted, away_from_edges = _light_fitted_at_edges(
        shot, body, traced, *_bounds_of_the_light(shot, traced, light, shadows)
    )
    divided = log_of((body / (fitted + 1e-3)).clamp(max=BRIGHTEST))
    mapped = log_of(srgb_to_linear(gbuffer.materials.albedo))

    sureness = _sureness(shot, sheen)
    smooth = _mean_over(divided - mapped, sureness, MAPS_STOP * box_mean(mapped, 1), CORRECTION_REACH * focal, FEW_SURE)
    correction = smooth.lerp(divided - mapped, sureness)

    # Fine light and dark that neither the light nor the maps explain is relief.
    unexplained = (divided - mapped).mean(0, keepdim=True)
    relief = unexplained - _mean_over(unexplained, away_from_edges, _surface_guide(shot), RELIEF_REACH * focal)
    tilts = slope * (calibration.trust * relief * sureness * away_from_edges / (dot(slope, slope) + TILT_COST))
    tilts = tilts * (MOST_TILT / dot(tilts, tilts).sqrt().clamp(min=MOST_TILT))

    share = DIVIDED_SHARE + (1 - DIVIDED_SHARE) * calibration.wrongness
    share *= calibration.trust * (1 - FOR_FAITH * calibration.faith)
    albedo = (mapped + share * (correction - dot(tilts, slope))).exp() - DARK
    return Targets(linear_to_srgb(albedo), tilts, (shot.is_usable * (0.3 + 0.7 * sureness))[None])


def _light_fitted_at_edges(shot: Shot, body: Rgb, traced: Rgb, darkest: Rgb, brightest: Rgb) -> tuple[Rgb, Plane]:
    """Also how sure the traced light was. Near the edge of a cast shadow, the real light may be that of either side.

    So it is taken to be whatever between the two gives the albedo of the same surface further from the edge.
    """
    focal = shot.gbuffer.camera.fx
    step = log_of(brightest.mean(0)) - log_of(darkest.mean(0))
    sureness = 1 / (1 + (step / EDGE) ** 4)
    albedo = log_of(body / (traced + 1e-3))
    expected = _mean_over(albedo, sureness * shot.is_usable, _surface_guide(shot), EDGE_REACH * focal)
    needed = body.mean(0) / (expected.exp() - DARK).clamp(min=1e-3).mean(0)

    leeway = (step / 4).clamp(max=TEXTURE).exp()
    in_shadow, in_light = darkest.mean(0) * leeway, brightest.mean(0) / leeway
    fitted = darkest.lerp(brightest, ((needed - in_shadow) / (in_light - in_shadow).clamp(min=1e-4)).clamp(0, 1))
    errors = log_of(body / (fitted + 1e-3)) - expected
    fitted = fitted * (errors - errors.mean(0)).clamp(-COLOUR_FRINGE, COLOUR_FRINGE).exp()
    return fitted.lerp(traced, sureness), sureness


def _bounds_of_the_light(shot: Shot, traced: Rgb, light: Light, shadows: Shadows) -> tuple[Rgb, Rgb]:
    """The least and the most, were the cast shadows to lie a little elsewhere. Creases and corners do not move."""
    gbuffer, bsdf = shot.gbuffer, bsdf_of(shot.gbuffer)
    unshadowed = unshadowed_pixels(shadows, gbuffer)
    radius = max(round(MISPLACEMENT * gbuffer.camera.fx), 1)
    darkest = brightest = traced
    for emitter in light.emitters:
        incident = emitter.incident(gbuffer.positions)
        direct = incident.irradiance * bsdf.shares_of(incident)[0] * (1 - gbuffer.materials.metallicity)
        share = unshadowed(emitter, incident)[None]
        least, most = (sign * box_mean(box_max(sign * share, radius), 1) for sign in (-1, 1))
        darkest = darkest - direct * (share - least).clamp(min=0)
        brightest = brightest + direct * (most - share).clamp(min=0)
    return darkest.clamp(min=0), brightest


def _surface_guide(shot: Shot) -> Planes:
    """Changes from one surface or paint to the next, and little at a shadow's edge."""
    gbuffer = shot.gbuffer
    albedo = gbuffer.materials.albedo
    hue = box_mean(albedo / (albedo.mean(0) + 0.15), 1)
    return torch.cat(
        [HUE_STOP * hue, NORMAL_STOP * gbuffer.surface_normals, DEPTH_STOP * (gbuffer.solid_depth[None] + 0.01).log()]
    )


@torch.enable_grad()
def _shading(shot: Shot, light: Light, shadows: Shadows) -> tuple[Rgb, Rgb, Rgb]:
    """The radiance for each unit of albedo, the sheen, and how the first's logarithm changes as the normal tilts."""
    gbuffer, plain = shot.gbuffer, bsdf_of(shot.gbuffer)
    normals = plain.normals.clone().requires_grad_()
    bsdf = Bsdf(plain.roughness, normals, plain.to_eye)
    response = shade(bsdf, gbuffer.positions, light, shot.surroundings, unshadowed_pixels(shadows, gbuffer))
    (slope,) = torch.autograd.grad(log_of(response.diffuse.mean(0)).sum(), normals)
    per_albedo, sheen = (part.detach() for part in response.line(gbuffer.materials.metallicity))
    slope = slope.nan_to_num(0, 0, 0) * (1 - gbuffer.materials.metallicity)
    return per_albedo, sheen, slope - plain.normals * dot(slope, plain.normals)


def _sureness(shot: Shot, sheen: Rgb) -> Plane:
    """From 0 to 1. Division is unsure in highlights, on outlines and on metal."""
    gbuffer = shot.gbuffer
    glare = SHEEN_DOUBT * sheen.mean(0) / (shot.photo.mean(0) + 3 * DARK)
    doubts = glare, OUTLINE_DOUBT * gbuffer.outlines, METAL_DOUBT * gbuffer.materials.metallicity[0]
    return (shot.is_usable & ~shot.is_clipped) / (1 + sum(doubt.square() for doubt in doubts))


def _mean_over(planes: Planes, sureness: Plane, guide: Planes, reach: float, doubt: float = 0) -> Planes:
    """Of the sure pixels within reach. A step of 1 in the guide is as far as the reach. `doubt` pulls it to 0."""
    weights = sureness.square()[None] + 1e-4
    sums = smooth_along_edges(torch.cat([planes * weights, weights]).cpu(), guide.cpu(), reach, 1)
    return (sums[:-1] / (sums[-1:] + doubt)).to(planes.device)
