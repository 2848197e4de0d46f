"""Photos that Pillow would misread, or that are slow or huge, are converted once into the cache."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image

from geoid_core.imaging import to_pil
from geoid_core.io.exr import read_exr
from geoid_core.io.heif import read_as_srgb, unusual_colours
from geoid_core.io.photos import RAW_SUFFIXES, Photo, file_digest, open_image
from geoid_core.maths.colour import linear_to_srgb
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.files import atomic

KEPT_PIXELS = 120_000_000
"""Larger photos are shrunk by a whole factor."""
SRGB_CURVE = 2.4, 12.92
"""Its power and its slope, as LibRaw takes them."""


def open_photo(path: Path, name: str, cache: Cache) -> Photo:
    """Raises one of UNREADABLE, or TooLarge."""
    if (develop := _developer_for(path)) is None:
        return Photo.open(path, name)

    def fill(folder: Path) -> None:
        image = develop(path)
        kept = {key: image.info[key] for key in ("exif", "icc_profile", "xmp") if image.info.get(key)}
        with atomic(folder / ("photo.png" if image.has_transparency_data else "photo.jpg")) as file:
            image.save(file, quality=98, subsampling=0, compress_level=1, **kept)

    return Photo.open(next(cache.folder("developed", file_digest(path), fill).iterdir()), name)


def _developer_for(path: Path) -> Callable[[Path], Image.Image] | None:
    suffix = path.suffix.lower()
    if suffix in RAW_SUFFIXES:
        return _raw
    if suffix == ".exr":
        return _exr
    with open_image(path) as image:
        if image.width * image.height > KEPT_PIXELS:
            return _shrunk
    colours = unusual_colours(path)
    return partial(read_as_srgb, colours=colours) if colours else None


def _raw(path: Path) -> Image.Image:
    """With the camera's white balance and no brightening, so that all photos are treated alike."""
    import rawpy

    try:
        with path.open("rb") as file, rawpy.imread(file) as raw:
            pixels = raw.postprocess(use_camera_wb=True, no_auto_bright=True, adjust_maximum_thr=0, gamma=SRGB_CURVE)
            focal = raw.other.focal_length
    except rawpy.LibRawError as error:
        raise ValueError(error) from error
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLength: focal}  # it tells one zoom setting from another
    image.info["exif"] = exif.tobytes()
    return image


def _exr(path: Path) -> Image.Image:
    colour, alpha, _ = read_exr(path, path.name)
    if alpha is None or alpha.min() >= 1:
        return to_pil(linear_to_srgb(colour.nan_to_num()))
    return to_pil(torch.cat([linear_to_srgb((colour / alpha.clamp(min=1e-4)).nan_to_num()), alpha]))


def _shrunk(path: Path) -> Image.Image:
    with open_image(path) as image:
        factor = math.ceil(math.sqrt(image.width * image.height / KEPT_PIXELS))
        if image.mode.startswith("I"):
            return Image.fromarray((np.asarray(image.convert("I").reduce(factor)) // 257).astype(np.uint8))
        plain = (
            image
            if image.mode in ("RGB", "RGBA", "L")
            else image.convert("RGBA" if image.has_transparency_data else "RGB")
        )
        return plain.reduce(factor)
