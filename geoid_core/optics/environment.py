"""Environment maps, from files or from code, as clean linear radiance."""

import math
import re
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from PIL import UnidentifiedImageError
from torch import Tensor

from geoid_core.errors import GeoidError
from geoid_core.imaging import Plane, Rgb, resize, size_of
from geoid_core.io.photos import UNREADABLE, Photo, open_image
from geoid_core.maths.colour import srgb_to_linear
from geoid_core.maths.panorama import texel_directions, texel_solid_angles

WIDEST, KEPT_WIDTH, LARGEST_FILE = 8192, 2048, 400 * 2**20


def read_environment(path: Path, name: str | None = None) -> Rgb:
    """.hdr, .exr or an ordinary picture, told apart by content. `name` stands for the file in messages."""
    name = name or str(path)
    if not path.is_file():
        raise GeoidError(f"{name} is not a file.")
    check_file_size(path.stat().st_size, name)
    with path.open("rb") as file:
        head = file.read(1 << 16)
    try:
        if head.startswith(b"#?"):
            radiance = _read_hdr(path, head, name)
        elif head.startswith(b"v/1\x01"):
            radiance = _read_exr(path, name)
        else:
            radiance = _read_picture(path, name)
    except UnidentifiedImageError:
        raise GeoidError(f"{name} is not an .hdr, an .exr or a picture.") from None
    except (*UNREADABLE, IndexError) as error:
        raise GeoidError(f"{name} is damaged and cannot be read.") from error

    # An infinite texel is a sun that overflowed the file's number format.
    brightest = float(radiance.nan_to_num(0, 0, 0).max())
    radiance = radiance.nan_to_num(0, brightest, 0).clamp(0, 1e12)
    width = min(radiance.shape[2], KEPT_WIDTH) // 2 * 2
    return resize(radiance, (width, width // 2))


def check_file_size(size: int, name: str) -> None:
    if size > LARGEST_FILE:
        raise GeoidError(f"{name} is larger than {LARGEST_FILE // 2**20} MB. A 2k or 4k map is plenty.")


def preset(name: str, sun_elevation: float = 40) -> Rgb:
    """The sun and the studio's key light stand towards +X. Turn the light to move them."""
    size = 1024, 512
    directions = texel_directions(size)
    height = directions[..., 2]

    def colour(*rgb: float) -> Tensor:
        return torch.tensor(rgb)[:, None, None]

    def lamp(azimuth: float, elevation: float, radius: float, irradiance: Tensor) -> Rgb:
        a, e = math.radians(azimuth), math.radians(elevation)
        towards = torch.tensor([math.cos(e) * math.cos(a), math.cos(e) * math.sin(a), math.sin(e)])
        return disc_of_light(directions, towards, math.radians(radius)) * irradiance

    ground = torch.sigmoid(-60 * height)
    if name == "overcast":  # the CIE's standard sky: three times as bright overhead as at the horizon
        return torch.lerp(colour(0.96, 0.98, 1.03) * (1 + 2 * height.clamp(min=0)) / 3, colour(0.2, 0.2, 0.19), ground)
    if name == "sun":
        sky = torch.lerp(colour(0.36, 0.42, 0.5), colour(0.1, 0.2, 0.45), height.clamp(min=0).sqrt())
        # Low down, the sun shines through more air and reddens.
        air = 1 / max(math.sin(math.radians(sun_elevation)), 0.06)
        sun = lamp(0, sun_elevation, 1.2, 4 * torch.exp(-air * colour(0.03, 0.09, 0.2)))
        return torch.lerp(sky, colour(0.2, 0.18, 0.15), ground) + sun
    key, fill, rim = colour(2.6, 2.5, 2.3), colour(0.5, 0.55, 0.65), colour(1.0, 1.0, 1.05)
    return 0.07 + 0.04 * height + lamp(0, 42, 14, key) + lamp(115, 20, 24, fill) + lamp(-140, 50, 11, rim)


def disc_of_light(directions: Float[Tensor, "height width 3"], towards: Float[Tensor, "3"], radius: float) -> Plane:
    """A panorama of one disc with a soft edge, which gives an irradiance of 1."""
    disc = (6 * (1 - (directions - towards).norm(dim=-1) / radius)).clamp(0, 1)
    return disc / (disc * texel_solid_angles(size_of(disc))).sum()


def _check_shape(width: int, height: int, name: str) -> None:
    if width > WIDEST:
        raise GeoidError(f"{name} is {width} pixels wide; the most is {WIDEST}. A 2k or 4k map is plenty.")
    if height < 2 or abs(width / height - 2) > 0.05:
        raise GeoidError(f"{name} is {width}×{height}. An equirectangular panorama is twice as wide as it is high.")


def _read_picture(path: Path, name: str) -> Rgb:
    with open_image(path) as image:
        _check_shape(*image.size, name)
    return srgb_to_linear(Photo.open(path, name).pixels(KEPT_WIDTH))


def _read_hdr(path: Path, head: bytes, name: str) -> Rgb:
    import cv2

    resolution = re.search(rb"\n-Y (\d+) \+X (\d+)", head)
    if resolution is None:
        raise ValueError("no resolution line in the usual orientation")
    _check_shape(int(resolution[2]), int(resolution[1]), name)
    blue_first = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if blue_first is None:
        raise ValueError("cut short")
    return torch.from_numpy(blue_first).permute(2, 0, 1).flip(0)


def _read_exr(path: Path, name: str) -> Rgb:
    import OpenEXR

    with OpenEXR.File(str(path), header_only=True) as file:
        low, high = file.header()["dataWindow"]
        width, height = map(int, high - low + 1)
        _check_shape(width, height, name)
    with OpenEXR.File(str(path), separate_channels=True) as file:
        # Renderers put a layer's name before each channel's.
        planes = {key.rpartition(".")[2]: channel.pixels for key, channel in sorted(file.channels().items())[::-1]}
        keys = "RGB" if {"R", "G", "B"} <= planes.keys() else "YYY"
        if keys[0] not in planes:
            raise GeoidError(f"{name} has no R, G and B channels.")
        return torch.from_numpy(np.stack([planes[key] for key in keys]).astype(np.float32))
