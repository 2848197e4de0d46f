"""Pinhole views out of a photo through any lens."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image

from geoid_core.errors import GeoidError
from geoid_core.imaging import Size, pixel_centres, scaled_to
from geoid_core.io.lenses import PANORAMIC, Lens
from geoid_core.maths.camera import Camera
from geoid_core.maths.cube import turned_view

WIDEST = math.tan(math.radians(52))
"""Of half the view. Beyond it a pinhole stretches its corners too far for stereo and for predictors."""
PANORAMA_VIEWS = tuple((right, 20 if index % 2 else -20) for index, right in enumerate(range(0, 360, 60)))
PANORAMA_FOV = 90
"""Degrees: to the right and up, and across. They overlap, and leave out the photographer below."""
LONGEST_SIDE = 6000
GRID = 512
"""The lens is asked at this many places along the long side, and interpolated between."""


@dataclass(frozen=True)
class Cut:
    lens: Lens
    view: Camera
    """In the lens's frame."""

    def __call__(self, source: Image.Image) -> Image.Image:
        """Of the photo or anything else that lies as it does, at any size."""
        import cv2  # which changes the environment

        columns, rows = scaled_to(self.view.size, GRID)
        # With a margin, since enlarging would hold the outermost samples still.
        uv = (pixel_centres((columns + 2, rows + 2)) - 0.5) * torch.tensor([1 + 2 / columns, 1 + 2 / rows]) + 0.5
        rays = self.view.rays(uv).double().numpy() @ self.view.world_from_camera[:3, :3].T
        places = self.lens.project(rays.reshape(-1, 3)).reshape(rows + 2, columns + 2, 2)
        middle = places[rows // 2, columns // 2, 0]
        wraps = self.lens.model == PANORAMIC
        if wraps:
            places[..., 0] = (places[..., 0] - middle + 0.5) % 1 + middle - 0.5
        across, down = (
            np.asarray(
                Image.fromarray(plane).resize(self.view.size, Image.Resampling.BILINEAR, (1, 1, columns + 1, rows + 1))
            )
            for plane in np.moveaxis((places * source.size - 0.5).astype(np.float32), -1, 0)
        )
        border = cv2.BORDER_WRAP if wraps else cv2.BORDER_REPLICATE
        pixels = np.asarray(source, np.float32 if source.mode == "I" else None)
        straight = cv2.remap(pixels, across, down, cv2.INTER_CUBIC, borderMode=border)
        return Image.fromarray(straight.astype(np.asarray(source.crop((0, 0, 1, 1))).dtype))


def is_too_wide(camera: Camera) -> bool:
    """Whether its polynomial cannot be undone in the corners, or would spread them over most of a pinhole's picture."""
    if not any(camera.distortion):
        return False
    lens, corners = replace(camera, world_from_camera=np.eye(4)), torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    missed = (lens.project(lens.rays(corners))[0] - corners).abs().max() * max(camera.size)
    return not (missed < 0.25 and camera.pinhole(cover=True).fx > 0.85 * camera.fx)


def cuts_of(lens: Lens, photo_size: Size) -> list[Cut]:
    """`photo_size` is that of the pixels at hand, which may be a smaller copy."""
    if lens.model == PANORAMIC:
        origin = Camera(*photo_size, 1, 1, 0, 0)
        side = min(round(photo_size[0] / math.pi), LONGEST_SIDE)
        return [Cut(lens, turned_view(origin, right, up, side, PANORAMA_FOV)) for right, up in PANORAMA_VIEWS]
    half_width, half_height = _widest_view(lens)
    nudge = np.array([[0, 0, 1], [1e-3, 0, 1]])
    focal = float(np.diff(lens.project(nudge)[:, 0])[0]) * photo_size[0] / 1e-3
    # As sharp as the photo in the middle, unless that would take many more pixels than it has.
    focal = min(focal, min(1.25 * max(photo_size), LONGEST_SIDE) / (2 * max(half_width, half_height)))
    width, height = int(2 * half_width * focal), int(2 * half_height * focal)
    return [Cut(lens, Camera(width, height, focal, focal, width / 2, height / 2))]


def _widest_view(lens: Lens) -> Float[np.ndarray, "2"]:
    """The tangents of a pinhole that the photo fills. Its sides move out in turn until they leave it or fold back."""
    along = np.linspace(-1, 1, 17)
    rim = np.concatenate(
        [np.column_stack(pair) for side in (-1, 1) for pair in ((along, 0 * along + side), (0 * along + side, along))]
    )

    def fits(half: np.ndarray) -> bool:
        middle, inner, outer = (
            lens.project(np.column_stack([rim * half * share, np.ones(len(rim))])) for share in (0, 0.98, 1)
        )
        spreads = np.linalg.norm(outer - middle, axis=1) > 1.002 * np.linalg.norm(inner - middle, axis=1)
        return bool(half.max() <= WIDEST and (np.abs(outer - 0.5) <= 0.5).all() and spreads.all())

    half = 0.001 * np.roll(lens.size, lens.quarter_turns) / max(lens.size)
    if not fits(half):
        raise GeoidError(f"The {lens.model} lens does not look into its own picture. Check its numbers.")
    for growth in (1.5, 1.5), (1.01, 1.01), (1.01, 1), (1, 1.01):
        while fits(half * growth):
            half = half * growth
    return half
