"""Training views: the photo and all that goes with it, through one and the same resampling."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor

from geoid_core.dataset.reader import Frame
from geoid_core.fitting.resampling import Resampler
from geoid_core.imaging import (
    Mask,
    Plane,
    Planes,
    Rgb,
    Size,
    box_mean,
    fitted_in,
    pixel_centres,
    sample,
)
from geoid_core.maths.camera import Camera
from geoid_core.maths.depth import normals_from_points, on_one_surface
from geoid_core.maths.filters import smooth_along_edges
from geoid_core.maths.materials import CHANNELS, NEUTRAL, Maps
from geoid_core.maths.rotations import Similarity
from geoid_core.scene.scene import MOST_ZOOM

LEAST_ZOOM = 1.3
"""Of a close-up. With less it would show nothing new."""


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
    """False where the photo says nothing."""
    sky: UInt8[Tensor, "height width"] | None
    """How much of each pixel is empty space, out of 255."""
    is_cut_out: bool
    """Whether that comes from the photo's alpha, so that it is exact and there is no backdrop."""
    surface: SurfaceTargets | None

    @property
    def photo(self) -> Rgb:
        return self.pixels[:3] / 255

    @property
    def alpha(self) -> Plane | None:
        return 1 - self.sky / 255 if self.is_cut_out and self.sky is not None else None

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


def close_up(camera: Camera, photo_size: Size) -> Camera | None:
    """As many pixels again, for the part of a larger photo that shows the middle of the scene."""
    zoom = min(photo_size[0] / camera.width, MOST_ZOOM)
    uv, _, is_in_view = camera.project(torch.zeros(3))
    if zoom < LEAST_ZOOM or not is_in_view:
        return None
    size = np.array(camera.size)
    left, top = np.clip(uv.numpy() * zoom * size - size / 2, 0, (zoom - 1) * size).astype(int).tolist()
    return replace(
        camera, fx=zoom * camera.fx, fy=zoom * camera.fy, cx=zoom * camera.cx - left, cy=zoom * camera.cy - top
    )


def load_view(frame: Frame, camera: Camera, scale: float) -> TrainingView:
    """The frame as `camera`, a pinhole in its place, sees it. `scale` takes the dataset's units to the camera's."""
    reader = Resampler(frame, camera)
    photo = reader.read(frame.photo, colour=True).expand(3, -1, -1)
    maps = torch.tensor(NEUTRAL)[:, None, None].repeat(1, camera.height, camera.width)
    given = torch.zeros(len(maps))
    for channel, path in frame.maps.items():
        maps[CHANNELS[channel]] = reader.read(path, colour=channel == "albedo")
        given[CHANNELS[channel]] = 1
    alpha, keep = reader.read_alpha(), None
    if frame.mask:
        mask = reader.read(frame.mask, colour=False)[0]
        keep = mask > mask.max() / 2
        if alpha is not None:
            keep |= alpha < 0.99  # the dataset's mask leaves these out for the sake of methods that know no alpha

    surface = sky = None
    if frame.geometry:
        with np.load(frame.geometry) as stored:
            planes = torch.stack([torch.from_numpy(stored[key]).float() for key in ("depth", "confidence", "sky")])
        surface = _surface_targets(planes, reader, scale, photo, keep)
        sky = sample(planes[2:], reader.uv_in_photo(pixel_centres(camera.size)))[0] if planes[2].any() else None
    if alpha is not None:
        sky = 1 - alpha
    if surface and alpha is not None:
        silhouette = sample(alpha[None], block_centres(camera.size, surface.block))[0]
        surface = replace(surface, solidity=(silhouette > 0.99).float() - (silhouette < 0.01).float())
    return TrainingView(
        camera=camera,
        pixels=_as_bytes(torch.cat([photo, maps])),
        given=given,
        mask=keep,
        sky=None if sky is None else _as_bytes(sky),
        is_cut_out=alpha is not None,
        surface=surface,
    )


def _as_bytes(planes: Tensor) -> Tensor:
    return planes.clamp(0, 1).mul(255).round().byte()


def _surface_targets(planes: Planes, reader: Resampler, scale: float, photo: Rgb, keep: Mask | None) -> SurfaceTargets:
    """From the dataset's depth, confidence and sky."""
    (depth, confidence, sky), camera = planes, reader.camera
    block = max(round(reader.whole_size[0] / depth.shape[1]), 2)
    centres = block_centres(camera.size, block)
    inverse = torch.where(depth > 0, 1 / (depth * scale), 0)
    planes, rays = torch.stack([inverse, confidence, sky]), camera.rays(centres)
    downward = rays @ torch.tensor(camera.world_from_camera[2, :3]).float() < 0
    surface = _surface(planes, reader.uv_in_photo(centres), rays, sample(photo, centres), downward, block)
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
    known = on_one_surface(inverse, nearest)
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
