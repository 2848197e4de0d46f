"""Flat Gaussians with a captured colour and a material, and the picture of all their channels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from geoid_core.imaging import Planes, Rgb
from geoid_core.maths import harmonics
from geoid_core.maths.camera import Camera, transform
from geoid_core.maths.materials import CHANNELS, Maps
from geoid_core.maths.rotations import Quats, Similarity, z_axis
from geoid_core.splat.rasterise import Ellipsoids, rasterise

THICKNESS = 1e-5
"""Of every Gaussian, in the model's units: nothing to see, but a finite logarithm for other programs' files."""


@dataclass(frozen=True)
class Gaussians:
    """Each is a disc across its own z axis. These are the values that the optimiser sees."""

    means: Float[Tensor, "splats 3"]
    quats: Quats
    log_radii: Float[Tensor, "splats 2"]
    opacity_logits: Float[Tensor, "splats"]
    colours: Float[Tensor, "splats 3"]
    """sRGB, as captured, averaged over directions."""
    colour_rest: harmonics.Rest
    materials: Float[Tensor, "splats 5"]
    """As in the maps. Training keeps them in 0..1."""

    def __len__(self) -> int:
        return len(self.means)

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, change: Callable[[Tensor], Tensor]) -> "Gaussians":
        return Gaussians(**{name: change(tensor) for name, tensor in self.tensors().items()})

    def where(self, keep: Bool[Tensor, "splats"]) -> "Gaussians":
        return self.map(lambda tensor: tensor[keep])

    @property
    def log_scales(self) -> Float[Tensor, "splats 3"]:
        return F.pad(self.log_radii, (0, 1), value=float(torch.tensor(THICKNESS).log()))

    @property
    def ellipsoids(self) -> Ellipsoids:
        return Ellipsoids(self.means, self.quats, self.log_scales.exp(), self.opacity_logits.sigmoid())

    def colours_from(self, camera: Camera) -> Float[Tensor, "splats 3"]:
        if not self.colour_rest.shape[1]:
            return self.colours.clamp(min=0)
        sight = F.normalize(self.means.detach() - self.means.new_tensor(camera.position))
        weights = harmonics.basis(sight, self.colour_rest.shape[1]).contiguous()
        return (self.colours + (weights[:, None] @ self.colour_rest)[:, 0]).clamp(min=0)

    def moved(self, similarity: Similarity) -> "Gaussians":
        x, y, z, w = Rotation.from_matrix(similarity.rotation).as_quat()
        left_product = self.quats.new_tensor([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
        return replace(
            self,
            means=similarity.points(self.means).float(),
            quats=self.quats @ left_product.T,
            log_radii=self.log_radii + float(torch.tensor(similarity.scale).log()),
            colour_rest=harmonics.rotated(self.colour_rest, similarity.rotation),
        )


@dataclass(frozen=True)
class Drawing:
    """Blended channels. Each is multiplied by `coverage`; the properties divide that out."""

    camera: Camera
    colour: Planes
    """Or whatever was drawn in its place."""
    materials: Maps
    geometry: Float[Tensor, "6 height width"]
    """In the camera's frame: the normal, the plane's distance, the centres' z-depth, and coverage."""
    pull: Callable[[], Float[Tensor, "splats 2"]] | None = None
    """See `Rasterised`."""

    @staticmethod
    def from_strips(strips: Sequence["Drawing"], camera: Camera) -> "Drawing":
        planes = zip(*((strip.colour, strip.materials, strip.geometry) for strip in strips), strict=True)
        colour, materials, geometry = (torch.cat(parts, 1) for parts in planes)
        return Drawing(camera, colour, materials, geometry)

    @property
    def coverage(self) -> Float[Tensor, "1 height width"]:
        return self.geometry[5:]

    @cached_property
    def maps(self) -> Maps:
        return (self.materials / self.coverage.clamp(min=1e-6)).clamp(0, 1)

    @cached_property
    def normals(self) -> Rgb:
        """In the world's frame, towards the camera."""
        local = self.geometry[:3] * self.geometry[:3].square().sum(0).clamp(min=1e-20).rsqrt()
        return (local.new_tensor(self.camera.world_from_camera[:3, :3]) @ local.flatten(1)).view_as(local)

    @cached_property
    def depth(self) -> Float[Tensor, "height width"]:
        return surface_depth(self.geometry, pinhole_rays(self.camera, self.geometry.device))

    def picture(self, channel: str) -> Rgb:
        """A material channel, or "normal" as n / 2 + 1 / 2. Black where nothing is."""
        planes = self.normals / 2 + 0.5 if channel == "normal" else self.maps[CHANNELS[channel]]
        return (planes * (20 * self.coverage).clamp(max=1)).expand(3, -1, -1)


def draw(
    gaussians: Gaussians,
    camera: Camera,
    colours: Float[Tensor, "splats planes"] | None = None,
    rows: slice = slice(None),
) -> Drawing:
    """All channels in one pass. `colours`, of any width, stands in for the captured colour."""
    local = transform(camera.camera_from_world, gaussians.means)
    normals = z_axis(gaussians.quats) @ local.new_tensor(camera.world_from_camera[:3, :3])
    offsets = (normals * local).sum(1, keepdim=True)
    colours = gaussians.colours_from(camera) if colours is None else colours
    features = [colours, gaussians.materials, normals * -offsets.detach().sign(), offsets.abs(), local[:, 2:]]
    rasterised = rasterise(gaussians.ellipsoids, torch.cat(features, 1), camera, rows)
    colour, materials, geometry = rasterised.image.split([colours.shape[1], 5, 6])
    return Drawing(camera.strip(rows), colour, materials, geometry, rasterised.pull)


def surface_depth(geometry: Planes, rays: Rgb) -> Float[Tensor, "height width"]:
    """Where each ray meets the blended plane (Chen et al. 2024), or the centres' depth where it grazes that plane."""
    normal, distance, centres, coverage = geometry.split([3, 1, 1, 1])
    centres = centres / coverage.clamp(min=1e-6)
    on_plane = distance / -(normal * rays).sum(0).clamp(max=-1e-6)
    return torch.where((on_plane - centres).abs() < 0.06 * centres, on_plane, centres)[0]


def pinhole_rays(camera: Camera, device: torch.device, block: int = 1) -> Rgb:
    """Through the centre of each square of `block` × `block` pixels, in the camera's frame, with z = 1."""
    x = ((torch.arange(camera.width // block, device=device) + 0.5) * block - camera.cx) / camera.fx
    y = ((torch.arange(camera.height // block, device=device) + 0.5) * block - camera.cy) / camera.fy
    return torch.stack(torch.broadcast_tensors(x, y[:, None], x.new_ones(())))


def world_rays(camera: Camera, device: torch.device) -> Rgb:
    rays = pinhole_rays(camera, device)
    return (rays.new_tensor(camera.world_from_camera[:3, :3]) @ rays.flatten(1)).view_as(rays)
