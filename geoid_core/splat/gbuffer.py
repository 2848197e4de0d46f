"""The G-buffer: every channel of the Gaussians, blended into one camera's pixels in a single pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from geoid_core.imaging import Mask, Plane, Planes, Rgb, box_max
from geoid_core.maths.camera import Camera
from geoid_core.maths.materials import CHANNELS, Maps, Materials
from geoid_core.maths.rays import pinhole_rays, world_rays
from geoid_core.maths.rotations import z_axis
from geoid_core.splat.cpu.features import Features
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.rasterise import rasterise

MATERIAL_PLANES, GEOMETRY_PLANES = 5, 6
SOLID = 0.5
"""A pixel of more coverage than this shows a surface."""
GRAZING = 0.06
"""A share of the depth. Where the blended plane is met further than this from the centres, the ray only grazes it."""
STEEPEST = 25
"""The most that depth may change across three pixels of one surface, in pixel widths."""


class Geometry(NamedTuple):
    """In the camera's frame. Each is multiplied by the coverage."""

    normal: Float[Tensor, "3 height width"]
    plane_distance: Float[Tensor, "1 height width"]
    """From the camera to the plane of the discs."""
    centre_depth: Float[Tensor, "1 height width"]
    coverage: Float[Tensor, "1 height width"]

    @staticmethod
    def unpack(planes: Planes) -> "Geometry":
        return Geometry(*planes.split([3, 1, 1, 1]))

    def depth(self, rays: Rgb) -> Plane:
        """Where each ray meets the blended plane (Chen et al. 2024), or the centres' depth where it grazes that."""
        centres = self.centre_depth / self.coverage.clamp(min=1e-6)
        on_plane = self.plane_distance / -(self.normal * rays).sum(0).clamp(max=-1e-6)
        return torch.where((on_plane - centres).abs() < GRAZING * centres, on_plane, centres)[0]


@dataclass(frozen=True)
class GBuffer:
    """The fields are multiplied by the coverage, as blending leaves them. The properties divide that out."""

    camera: Camera
    colour: Planes
    """The captured colour, or the features that were drawn in its place."""
    blended_materials: Maps
    blended_geometry: Float[Tensor, "6 height width"]
    blended_tilts: Planes
    """Three planes in the world's frame, or none."""
    absgrad: Callable[[], Float[Tensor, "splats 2"]] | None = None
    """See `Rasterised`."""

    @staticmethod
    def from_strips(strips: Sequence["GBuffer"], camera: Camera) -> "GBuffer":
        return GBuffer(
            camera,
            torch.cat([strip.colour for strip in strips], 1),
            torch.cat([strip.blended_materials for strip in strips], 1),
            torch.cat([strip.blended_geometry for strip in strips], 1),
            torch.cat([strip.blended_tilts for strip in strips], 1),
        )

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.unpack(self.blended_geometry)

    @property
    def coverage(self) -> Float[Tensor, "1 height width"]:
        return self.geometry.coverage

    @cached_property
    def maps(self) -> Maps:
        return (self.blended_materials / self.coverage.clamp(min=1e-6)).clamp(0, 1)

    @property
    def materials(self) -> Materials:
        return Materials.unpack(self.maps)

    @cached_property
    def normals(self) -> Rgb:
        """For shading: the surface's, with its fine relief."""
        if not len(self.blended_tilts):
            return self.surface_normals
        tilted = self.surface_normals + self.blended_tilts / self.coverage.clamp(min=1e-6)
        return tilted * tilted.square().sum(0).clamp(min=1e-20).rsqrt()

    @cached_property
    def surface_normals(self) -> Rgb:
        """The discs' own, in the world's frame, towards the camera."""
        blended = self.geometry.normal
        local = blended * blended.square().sum(0).clamp(min=1e-20).rsqrt()
        return (self.camera.pose(local).axes @ local.flatten(1)).view_as(local)

    @cached_property
    def depth(self) -> Plane:
        return self.geometry.depth(pinhole_rays(self.camera, self.colour.device))

    @property
    def solid_depth(self) -> Plane:
        """0 where there is no surface."""
        return torch.where(self.coverage[0] > SOLID, self.depth, 0)

    @cached_property
    def outlines(self) -> Mask:
        """Where depth breaks off. There, the blended position hangs between two surfaces."""
        depth = self.solid_depth.detach()[None]
        step = box_max(depth, 1) + box_max(-depth, 1)
        return (step >= STEEPEST * depth / self.camera.fx)[0]

    @property
    def normal_variance(self) -> Plane:
        """Of the normals blended into each pixel, which shows in how short their mean is (Toksvig 2005)."""
        length = (self.geometry.normal.square().sum(0) + 1e-12).sqrt()
        return (self.coverage[0] / length - 1).clamp(0, 1)

    @cached_property
    def rays(self) -> Rgb:
        """In the world's frame, one unit of depth long."""
        return world_rays(self.camera, self.colour.device)

    @cached_property
    def positions(self) -> Rgb:
        return self.camera.pose(self.rays).position[:, None, None] + self.rays * self.depth

    def picture(self, channel: str) -> Rgb:
        """A material channel, or "normal" as n / 2 + 1 / 2. Black where nothing is."""
        return self.shown(self.normals / 2 + 0.5 if channel == "normal" else self.maps[CHANNELS[channel]])

    def shown(self, planes: Planes) -> Rgb:
        return (planes * (20 * self.coverage).clamp(max=1)).expand(3, -1, -1)


def draw(
    gaussians: Gaussians,
    camera: Camera,
    features: Float[Tensor, "splats planes"] | None = None,
    rows: slice = slice(None),
) -> GBuffer:
    """These rows of the camera's picture. `features`, of any width, stand in for the captured colour."""
    if features is None and not gaussians.means.is_cuda:
        parts = gaussians.means, gaussians.quats, gaussians.colours, gaussians.colour_rest, gaussians.materials
        packed = Features.apply(*parts, camera)
    else:
        packed = features_plainly(gaussians, camera, features)
    tilt_planes = 0
    if gaussians.tilts is not None:
        packed, tilt_planes = torch.cat([gaussians.tilts, packed], 1), 3
    image, absgrad = rasterise(gaussians.ellipsoids, packed, camera, rows)
    colour_planes = len(image) - tilt_planes - MATERIAL_PLANES - GEOMETRY_PLANES
    tilts, colour, materials, geometry = image.split([tilt_planes, colour_planes, MATERIAL_PLANES, GEOMETRY_PLANES])
    return GBuffer(camera.strip(rows), colour, materials, geometry, tilts, absgrad)


def features_plainly(gaussians: Gaussians, camera: Camera, colours: Tensor | None) -> Float[Tensor, "splats planes"]:
    """The planes of a G-buffer for each Gaussian, all but coverage."""
    colours = gaussians.colours_from(camera) if colours is None else colours
    pose = camera.pose(gaussians.means)
    centres = (gaussians.means - pose.position) @ pose.axes
    normals = z_axis(gaussians.quats) @ pose.axes
    offsets = (normals * centres).sum(1, keepdim=True)
    towards_the_camera = normals * -offsets.detach().sign()
    return torch.cat([colours, gaussians.materials, towards_the_camera, offsets.abs(), centres[:, 2:]], 1)
