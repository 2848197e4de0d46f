"""Lenses that a `Camera` cannot describe. COLMAP does their arithmetic, and their photos are straightened at once."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from geoid_core.imaging import Size
from geoid_core.maths.camera import Camera

PANORAMIC = "EQUIRECTANGULAR"


def load_pycolmap() -> ModuleType:
    # Imported before zlib, pycolmap's own copy of it makes Pillow abort on saving a PNG. Torch has loaded zlib by now.
    import pycolmap

    pycolmap.logging.minloglevel = 3
    return pycolmap


@dataclass(frozen=True)
class Lens:
    model: str
    """COLMAP's name for it."""
    size: Size
    params: tuple[float, ...]
    fourth_radial_term: float = 0
    """Metashape's k4, on top of FULL_OPENCV. No model of COLMAP's has it."""
    quarter_turns: int = 0
    """Clockwise, from the picture that the rest describes to the one at hand."""

    @staticmethod
    def of(camera: Camera, fourth_radial_term: float = 0) -> "Lens":
        params = camera.fx, camera.fy, camera.cx, camera.cy, *camera.distortion, 0, 0, 0
        return Lens("FULL_OPENCV", camera.size, params, fourth_radial_term)

    @staticmethod
    def panoramic(size: Size) -> "Lens":
        return Lens(PANORAMIC, size, size)

    def for_colmap(self, camera_id: int = 1) -> Any:
        width, height = self.size
        return load_pycolmap().Camera(
            camera_id=camera_id, model=self.model, params=self.params, width=width, height=height
        )

    def project(self, rays: Float[np.ndarray, "rays 3"]) -> Float[np.ndarray, "rays 2"]:
        """From 0 to 1 across the picture. NaN for a ray that the lens cannot see."""
        if self.quarter_turns:
            u, v = replace(self, quarter_turns=self.quarter_turns - 1).project(rays[:, [1, 0, 2]] * [1, -1, 1]).T
            return np.column_stack([1 - v, u])
        pixels = self.for_colmap().img_from_cam(rays)
        if self.fourth_radial_term:
            slopes = rays[:, :2] / rays[:, 2:]
            pixels += self.fourth_radial_term * np.square(slopes).sum(1, keepdims=True) ** 4 * slopes * self.params[:2]
        return pixels / self.size


class Posed(NamedTuple):
    """A photo's camera as a file or SfM gives it. With a `lens`, only the camera's size and pose count."""

    camera: Camera
    lens: Lens | None = None

    def turned_clockwise(self) -> "Posed":
        lens = self.lens and replace(self.lens, quarter_turns=self.lens.quarter_turns + 1)
        return Posed(self.camera.turned_clockwise(), lens)

    @staticmethod
    def behind(lens: Lens, world_from_camera: np.ndarray) -> "Posed":
        width, height = lens.size
        is_panoramic = lens.model == PANORAMIC
        return Posed(
            Camera(width, height, width, width, width / 2, height / 2, world_from_camera, is_panoramic=is_panoramic),
            lens,
        )
