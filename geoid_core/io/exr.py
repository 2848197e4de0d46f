"""OpenEXR files, as linear light with sRGB's primaries."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from geoid_core.errors import GeoidError, TooLarge
from geoid_core.imaging import Planes, Rgb, Size, shrunk
from geoid_core.maths.colour import LUMINANCE, srgb_from_primaries

LARGEST_HALF = 65_504
MOST_VALUES = 900_000_000
"""Of all layers together, which the library reads at once."""
MAIN_LAYER = re.compile(r"(^|\.)(combined|composite|beauty|image|rgba?|colou?r)$|^$", re.IGNORECASE)
NUKE_NAMES = {"red": "R", "green": "G", "blue": "B", "alpha": "A"}
WINDOWS = "dataWindow", "displayWindow"

Window = tuple[np.ndarray, np.ndarray]
"""Its first pixel and its last."""


class Exr(NamedTuple):
    colour: Rgb
    alpha: Planes | None
    is_cube: bool
    """Whether it holds six faces, in OpenEXR's own order."""


def exr_size(path: Path) -> Size:
    import OpenEXR

    with OpenEXR.File(str(path), header_only=True) as file:
        stored, shown = (_size_of(file.header()[window]) for window in WINDOWS)
        if (
            max(math.prod(stored), math.prod(shown)) * sum(len(part.header["channels"]) for part in file.parts)
            > MOST_VALUES
        ):
            raise TooLarge(f"{path.name} has too many pixels in all its layers. Save the main layer alone, or smaller.")
    return shown


def read_exr(path: Path, name: str, size: Size | None = None) -> Exr:
    """Its main layer, shrunk to `size`."""
    import OpenEXR

    size = size or exr_size(path)
    with OpenEXR.File(str(path), separate_channels=True) as file:
        layers: dict[str, dict[str, Any]] = {}
        for part in file.parts:
            for key, channel in part.channels.items():
                layer, _, letter = key.rpartition(".")
                layer = layer or (part.name() if len(file.parts) > 1 else "")
                layers.setdefault(layer, {})[NUKE_NAMES.get(letter, letter.upper())] = channel.pixels
        windows = [file.header()[window] for window in WINDOWS]
        planes = {key: shrunk(_shown(pixels, *windows), size) for key, pixels in _main_layer(layers, name).items()}
        primaries, is_cube = file.header().get("chromaticities"), file.header().get("envmap") == OpenEXR.ENVMAP_CUBE
    colour = _colour(planes)
    if primaries is not None:
        colour = torch.einsum("ij,jhw->ihw", torch.tensor(srgb_from_primaries(primaries)).float(), colour)
    return Exr(colour, planes["A"][None] if "A" in planes else None, is_cube)


def _size_of(window: Window) -> Size:
    width, height = window[1] - window[0] + 1
    return int(width), int(height)


def _shown(pixels: np.ndarray, stored: Window, shown: Window) -> np.ndarray:
    """Renderers store only the box that is not empty, or a margin beyond the picture."""
    (left, top), (right, bottom) = margins = np.array([stored[0] - shown[0], shown[1] - stored[1]]).tolist()
    if not np.any(margins):
        return pixels
    return F.pad(shrunk(pixels, _size_of(stored)), (left, right, top, bottom)).numpy()


def _main_layer(layers: dict[str, dict[str, Any]], name: str) -> dict[str, Any]:
    pictures = [layer for layer, planes in layers.items() if {"R", "G", "B"} <= planes.keys()]
    pictures = pictures or [layer for layer, planes in layers.items() if "Y" in planes and "X" not in planes]
    main = sorted(filter(MAIN_LAYER.search, pictures), key=len) or pictures
    if not main:
        raise GeoidError(f"{name} has no R, G and B channels.")
    if len(main) > 1 and not MAIN_LAYER.search(main[0]):
        raise GeoidError(f"{name} has the layers {', '.join(main)}, and none is plainly the picture. Save one alone.")
    return layers[main[0]]


def _colour(planes: dict[str, torch.Tensor]) -> Rgb:
    if "R" in planes:
        return torch.stack([planes[key] for key in "RGB"])
    # Luminance, and perhaps each of red and blue as its excess over that.
    red, blue = ((planes.get(key, 0) + 1) * planes["Y"] for key in ("RY", "BY"))
    return torch.stack([red, (planes["Y"] - LUMINANCE[0] * red - LUMINANCE[2] * blue) / LUMINANCE[1], blue])


def write_exr(path: Path, image: Planes) -> None:
    """RGB or RGBA, in half precision unless a value is too large for that."""
    import OpenEXR

    pixels = image.permute(1, 2, 0).contiguous().cpu()
    pixels = pixels.half() if pixels.max() < LARGEST_HALF else pixels
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    with OpenEXR.File(header, {"RGBA"[: len(image)]: pixels.numpy()}) as file:
        file.write(str(path))
