"""Training views: the photo and all that goes with it, through one and the same resampling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor

from geoid_core.dataset.reader import Frame
from geoid_core.errors import GeoidError
from geoid_core.imaging import (
    Mask,
    Planes,
    Rgb,
    Size,
    box_mean,
    fitted_in,
    from_pil,
    pixel_centres,
    same_shape,
    sample,
)
from geoid_core.io.photos import blank_hidden, open_image, planes_of
from geoid_core.maths.camera import Camera, Uv
from geoid_core.maths.depth import normals_from_points
from geoid_core.maths.filters import smooth_along_edges
from geoid_core.maths.materials import CHANNELS, NEUTRAL, Maps
from geoid_core.maths.rotations import Similarity


@dataclass(frozen=True)
class SurfaceTargets:
    """The dataset's geometry, in the camera's frame, for each square of `block` × `block` pixels."""

    block: int
    depth: Float[Tensor, "rows columns"]
    confidence: Float[Tensor, "rows columns"]
    normals: Float[Tensor, "3 rows columns"]
    """Zero where the depth around is not smooth enough to tell."""
    solidity: Float[Tensor, "rows columns"]
    """Towards 1 where there must be a surface, towards −1 where there must be none."""


@dataclass(frozen=True)
class TrainingView:
    camera: Camera
    """A pinhole, in the model's frame."""
    pixels: UInt8[Tensor, "8 height width"]
    """Colour, then the maps."""
    given: Float[Tensor, "5"]
    """1 for the planes of the maps that this view has."""
    mask: Mask | None
    surface: SurfaceTargets | None

    @property
    def photo(self) -> Rgb:
        return self.pixels[:3] / 255

    @property
    def maps(self) -> Maps:
        return self.pixels[3:] / 255

    def to(self, device: torch.device | str) -> "TrainingView":
        def moved(record: object) -> dict:
            return {
                name: value.to(device, non_blocking=True)
                for name, value in vars(record).items()
                if isinstance(value, Tensor)
            }

        return replace(self, **moved(self), surface=self.surface and replace(self.surface, **moved(self.surface)))


def training_camera(frame: Frame, model_from_dataset: Similarity, long_side: int) -> Camera:
    return model_from_dataset.camera(frame.camera.pinhole(cover=False).resized(fitted_in(frame.camera.size, long_side)))


def load_view(frame: Frame, model_from_dataset: Similarity, long_side: int) -> TrainingView:
    camera = training_camera(frame, model_from_dataset, long_side)
    read = _reader(frame, camera)
    photo = read(frame.photo, True)
    maps = torch.tensor(NEUTRAL)[:, None, None].repeat(1, camera.height, camera.width)
    given = torch.zeros(len(maps))
    for channel, path in frame.maps.items():
        maps[CHANNELS[channel]] = read(path, channel == "albedo")
        given[CHANNELS[channel]] = 1
    keep = None
    if frame.mask:
        mask = read(frame.mask, False)[0]
        keep = mask > mask.max() / 2
    photo = photo.expand(3, -1, -1)
    surface = _load_surface(frame, camera, model_from_dataset.scale, photo, keep) if frame.geometry else None
    return TrainingView(camera, torch.cat([photo, maps]).clamp(0, 1).mul(255).round().byte(), given, keep, surface)


def read_photo(frame: Frame, camera: Camera) -> Rgb:
    """As the frame's training camera sees it."""
    return _reader(frame, camera)(frame.photo, True).expand(3, -1, -1)


def _reader(frame: Frame, camera: Camera) -> Callable[[Path, bool], Planes]:
    """Reads any of the frame's pictures, in colour or else its first plane, resized and undistorted for `camera`."""
    uv = _uv_in_photo(frame, camera, pixel_centres(camera.size)) if any(frame.camera.distortion) else None

    def read(path: Path, colour: bool) -> Planes:
        with open_image(path) as image:
            if not same_shape(image.size, frame.camera.size):
                raise GeoidError("{} is {}×{} for a photo of {}×{}.".format(path, *image.size, *frame.camera.size))
            image.draft(None, camera.size)
            planes = from_pil(blank_hidden(planes_of(image, colour=colour), image), camera.size)
        return planes if uv is None else sample(planes, uv, "bicubic")

    return read


def _uv_in_photo(frame: Frame, camera: Camera, uv: Uv) -> Uv:
    return replace(frame.camera, world_from_camera=np.eye(4)).project(camera.rays(uv))[0]


def _load_surface(frame: Frame, camera: Camera, scale: float, photo: Rgb, keep: Mask | None) -> SurfaceTargets:
    with np.load(str(frame.geometry)) as stored:
        depth, confidence, sky = (torch.from_numpy(stored[key]).float() for key in ("depth", "confidence", "sky"))
    block = max(round(camera.width / depth.shape[1]), 2)
    centres = block_centres(camera.size, block)
    inverse = torch.where(depth > 0, 1 / (depth * scale), 0)
    planes, rays = torch.stack([inverse, confidence, sky]), camera.rays(centres)
    downward = rays @ torch.tensor(camera.world_from_camera[2, :3]).float() < 0
    surface = _surface(planes, _uv_in_photo(frame, camera, centres), rays, sample(photo, centres), downward, block)
    if keep is None:
        return surface
    used = sample(keep[None].float(), centres)[0] > 0.99
    return replace(
        surface, depth=surface.depth * used, confidence=surface.confidence * used, solidity=surface.solidity * used
    )


def block_centres(size: Size, block: int) -> Float[Tensor, "rows columns 2"]:
    """Pixels left over at the right and the bottom belong to no block."""
    blocks = size[0] // block, size[1] // block
    return pixel_centres(blocks) * torch.tensor(blocks) * block / torch.tensor(size)


def _surface(planes: Planes, uv: Tensor, rays: Tensor, photo: Planes, downward: Mask, block: int) -> SurfaceTargets:
    inverse, confidence, sky = sample(planes, uv)
    nearest = sample(planes[:1], uv, "nearest")[0]
    # Interpolating across an outline or into a hole would invent a surface.
    known = (inverse - nearest).abs() < 0.01 * nearest
    depth = torch.where(known, 1 / inverse, 0)
    normals = normals_from_points(rays * depth[..., None]).permute(2, 0, 1)
    whole = F.max_pool2d((~known)[None].float(), 3, 1, 1) == 0
    smoothed = box_mean(normals * whole, 1)
    agreed = smoothed.norm(dim=0) > 0.7
    # A pixel that stereo left open is what the pixels of its colour around it are, and below the horizon is ground.
    near_surface, near_sky = smooth_along_edges(torch.stack([confidence, sky]), photo, 0.1 * max(sky.shape), 0.2)
    near_surface = near_surface + 0.01 * downward
    guess = (near_surface - near_sky) / (near_surface + near_sky + 0.005)
    solidity = torch.where(sky > 0.99, -1, torch.where(known, 1, 0.5 * guess * (guess.abs() > 0.6)))
    return SurfaceTargets(block, depth, confidence * known, F.normalize(smoothed, dim=0) * agreed, solidity)
