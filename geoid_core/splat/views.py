"""Training views: the photo and all that goes with it, through one and the same resampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, UInt8
from torch import Tensor

from geoid_core.camera import Camera
from geoid_core.capture.photos import open_image
from geoid_core.dataset.reader import Frame
from geoid_core.errors import GeoidError
from geoid_core.filters import smooth_along_edges
from geoid_core.geometry.depth import normals_from_points
from geoid_core.imaging import (
    Mask,
    Planes,
    Size,
    box_mean,
    fitted_in,
    from_pil,
    pixel_centres,
    resize,
    same_shape,
    sample,
)
from geoid_core.materials import CHANNELS, NEUTRAL
from geoid_core.rotations import Similarity, shortest_turn_to_z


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
class View:
    camera: Camera
    """A pinhole, in the model's frame."""
    pixels: UInt8[Tensor, "8 height width"]
    """Colour, then the maps."""
    given: Float[Tensor, "5"]
    """1 for the planes of the maps that this view has."""
    mask: Mask | None
    surface: SurfaceTargets | None

    def to(self, device: torch.device | str) -> "View":
        def moved(record: object) -> dict:
            return {name: value.to(device) for name, value in vars(record).items() if isinstance(value, Tensor)}

        return replace(self, **moved(self), surface=self.surface and replace(self.surface, **moved(self.surface)))


def model_frame(cameras: Sequence[Camera], up: Float[np.ndarray, "3"]) -> Similarity:
    """`model_from_dataset`: +Z up, what the cameras look at in the middle, and the cameras about one unit from it."""
    positions = np.array([camera.position for camera in cameras])
    forward = np.array([camera.world_from_camera[:3, 2] for camera in cameras])
    across = np.eye(3) - forward[:, :, None] * forward[:, None]
    # The point nearest to all optical axes; where those are parallel, it stays near the cameras.
    offsets = positions - positions.mean(0)
    focus = np.linalg.solve(across.mean(0) + 0.01 * np.eye(3), np.einsum("vij,vj->i", across, offsets) / len(cameras))
    distance = np.linalg.norm(offsets - focus, axis=1).mean()
    return Similarity.of(shortest_turn_to_z(up), 1 / distance if distance else 1, positions.mean(0) + focus)


def training_camera(frame: Frame, model_from_dataset: Similarity, long_side: int) -> Camera:
    return model_from_dataset.camera(frame.camera.pinhole(cover=False).resized(fitted_in(frame.camera.size, long_side)))


def load_view(frame: Frame, model_from_dataset: Similarity, long_side: int) -> View:
    camera = training_camera(frame, model_from_dataset, long_side)
    lens = replace(frame.camera, world_from_camera=np.eye(4))

    def source_uv(uv: Tensor) -> Tensor:
        return lens.project(camera.rays(uv))[0]

    uv = source_uv(pixel_centres(camera.size)) if any(lens.distortion) else None

    def read(path: Path, mode: str) -> Planes:
        with open_image(path) as image:
            if not same_shape(image.size, lens.size):
                raise GeoidError("{} is {}×{} for a photo of {}×{}.".format(path, *image.size, *lens.size))
            image.draft(None, camera.size)
            planes = from_pil(image if image.mode.startswith(("I", "F")) else image.convert(mode))
        planes = resize(planes, camera.size)
        return planes if uv is None else sample(planes, uv, "bicubic")

    pixels, given = torch.tensor((0, 0, 0, *NEUTRAL))[:, None, None].repeat(1, *camera.size[::-1]), torch.zeros(5)
    pixels[:3] = read(frame.photo, "RGB")
    for channel, path in frame.maps.items():
        pixels[3:][CHANNELS[channel]] = read(path, "RGB")[: 3 if channel == "albedo" else 1]
        given[CHANNELS[channel]] = 1
    mask = read(frame.mask, "L")[0] if frame.mask else None
    surface = None
    if frame.geometry:
        with np.load(frame.geometry) as stored:
            depth, confidence, sky = (torch.from_numpy(stored[key]).float() for key in ("depth", "confidence", "sky"))
        block = max(round(camera.width / depth.shape[1]), 2)
        centres = block_centres(camera.size, block)
        inverse = torch.where(depth > 0, 1 / (depth * model_from_dataset.scale), 0)
        planes, rays = torch.stack([inverse, confidence, sky]), camera.rays(centres)
        downward = rays @ torch.tensor(camera.world_from_camera[2, :3]).float() < 0
        surface = _surface(planes, source_uv(centres), rays, sample(pixels[:3], centres), downward, block)
    keep = None if mask is None else mask > mask.max() / 2
    if surface and keep is not None:
        used = sample(keep[None].float(), centres)[0] > 0.99
        surface = replace(
            surface, depth=surface.depth * used, confidence=surface.confidence * used, solidity=surface.solidity * used
        )
    return View(camera, pixels.clamp(0, 1).mul(255).round().byte(), given, keep, surface)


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
