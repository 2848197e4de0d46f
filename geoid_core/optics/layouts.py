"""Environment maps that are not whole equirectangular panoramas, made into those."""

import torch

from geoid_core.errors import GeoidError
from geoid_core.imaging import Rgb, Size, size_of
from geoid_core.maths.camera import Camera
from geoid_core.maths.cube import stitched
from geoid_core.maths.panorama import texel_solid_angles

Faces = dict[tuple[int, int], tuple[int, int]]
"""For a view that is turned so many degrees to the right and up, its column and row among the squares."""

_OPENGL = (90, 0), (270, 0), (0, 90), (0, -90), (0, 0), (180, 0)
_OPENEXR = (270, 0), (90, 0), (180, 90), (180, -90), (0, 0), (180, 0)
_CROSS = {(270, 0): (0, 1), (0, 0): (1, 1), (90, 0): (2, 1), (0, 90): (1, 0), (0, -90): (1, 2)}
CUBES: dict[tuple[int, int], Faces] = {
    (6, 1): {face: (index, 0) for index, face in enumerate(_OPENGL)},
    (1, 6): {face: (0, index) for index, face in enumerate(_OPENGL)},
    (4, 3): _CROSS | {(180, 0): (3, 1)},
    (3, 4): _CROSS | {(0, 180): (1, 3)},
}
"""By the squares across and down."""
WHOLE, SKY_ONLY = (2, 1), (4, 1)
GROUND_ALBEDO = 0.05


def layout_of(size: Size, name: str) -> tuple[int, int]:
    for across, down in (WHOLE, SKY_ONLY, *CUBES):
        if size[1] >= 2 and abs(size[0] / size[1] * down / across - 1) <= 0.025:
            return across, down
    raise _unknown(size, name)


def as_panorama(image: Rgb, name: str, *, is_openexr_cube: bool = False) -> Rgb:
    layout = layout_of(size_of(image), name)
    if layout == WHOLE:
        return image
    if layout == SKY_ONLY:
        areas = texel_solid_angles((image.shape[2], 2 * image.shape[1]))[: image.shape[1]]
        ground = GROUND_ALBEDO * (image * areas).sum((1, 2), keepdim=True) / areas.sum()
        return torch.cat([image, ground.expand_as(image)], 1)

    faces = {face: (0, row) for row, face in enumerate(_OPENEXR)} if is_openexr_cube else CUBES[layout]
    side = image.shape[1] // layout[1]

    def square(column: int, row: int) -> Rgb:
        return image[:, row * side : (row + 1) * side, column * side : (column + 1) * side]

    # A cross has blank corners. An ordinary photo may have its shape.
    if (0, 0) not in faces.values() and square(0, 0)[:, :-2, :-2].flatten(1).std(1).max() > 0.01 * image.mean():
        raise _unknown(size_of(image), name)
    panoramic = Camera(4 * side, 2 * side, 1, 1, 0, 0, is_panoramic=True)
    squares = iter(faces.values())
    return stitched(panoramic, lambda _: square(*next(squares)), list(faces), overlap=1)


def _unknown(size: Size, name: str) -> GeoidError:
    return GeoidError(
        f"{name} is {size[0]}×{size[1]}. An equirectangular panorama is twice as wide as it is high, its sky alone "
        "four times, and a cube map is a strip or a cross of six squares."
    )
