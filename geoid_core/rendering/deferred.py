"""The one shading path: from Gaussians and a light to linear radiance."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch

from geoid_core.imaging import Planes, Rgb, box_mean, enlarge_rows, fitted_in
from geoid_core.maths.camera import Camera
from geoid_core.optics.light import Light
from geoid_core.rendering.shade import SURROUNDINGS_PLANES, Surroundings, shade
from geoid_core.rendering.transport import ProbeLight, Transport, sun_rays
from geoid_core.splat.gaussians import Drawing, Gaussians, draw, world_rays

SHADOW_SIDE = 800
"""Sun shadows are traced at no more than this many pixels along the long side."""


@dataclass(frozen=True)
class Occlusion:
    """How the scene blocks and bounces one light."""

    transport: Transport
    probes: ProbeLight


class Shaded(NamedTuple):
    drawing: Drawing
    radiance: Rgb


def shade_strips(
    gaussians: Gaussians, camera: Camera, light: Light, occlusion: Occlusion | None, strips: Iterable[slice]
) -> Iterator[Shaded]:
    """These rows of the camera's picture. Without `occlusion` there are no shadows and no bounced light."""
    no_planes = planes = gaussians.colours[:, :0]
    if occlusion:
        eye = gaussians.means.new_tensor(camera.position)
        planes = occlusion.transport.surroundings(occlusion.probes, gaussians, eye - gaussians.means, eye)
    shadow_camera = camera.resized(fitted_in(camera.size, SHADOW_SIDE))
    shadows = None
    for rows in strips:
        drawing = draw(gaussians, camera, planes, rows)
        surroundings = sun_shares = None
        if occlusion:
            surroundings = Surroundings(*(drawing.colour / drawing.coverage.clamp(min=1e-6)).split(SURROUNDINGS_PLANES))
        if occlusion and light.suns:
            if shadows is None:
                is_whole = drawing.camera.size == shadow_camera.size
                whole = drawing if is_whole else draw(gaussians, shadow_camera, no_planes)
                shadows = _sun_shadows(whole, light, occlusion.transport)
            sun_shares = enlarge_rows(shadows, camera.size, rows).unbind()
        rays = world_rays(drawing.camera, planes.device)
        to_eye = -rays * rays.square().sum(0).rsqrt()
        yield Shaded(drawing, shade(drawing.maps, drawing.normals, to_eye, light, surroundings, sun_shares))


@torch.no_grad()
def _sun_shadows(drawing: Drawing, light: Light, transport: Transport) -> Planes:
    """The share of each sun's light that reaches each pixel."""
    camera, normals = drawing.camera, drawing.normals.permute(1, 2, 0)
    rays = world_rays(camera, normals.device)
    points = normals.new_tensor(camera.position) + (rays * drawing.depth).permute(1, 2, 0)
    shares = [transport.sun_share(points, normals, sun_rays(sun, camera.height, camera.width)) for sun in light.suns]
    return box_mean(torch.stack(shares), 1)
