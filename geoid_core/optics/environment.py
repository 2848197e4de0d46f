"""Environment maps from files, as clean linear radiance."""

from pathlib import Path

import numpy as np
import torch
from PIL import UnidentifiedImageError

from geoid_core.errors import GeoidError
from geoid_core.imaging import Rgb, Size, from_pil, resize, shrunk
from geoid_core.io.exr import exr_size, read_exr
from geoid_core.io.gain_map import with_gain_map
from geoid_core.io.heif import read_as_srgb, unusual_colours
from geoid_core.io.photos import UNREADABLE, open_image, open_upright, to_srgb
from geoid_core.io.radiance import Header, read_radiance
from geoid_core.io.to_sdr import HDR_TRANSFERS
from geoid_core.maths.colour import srgb_to_linear
from geoid_core.optics.layouts import as_panorama, layout_of
from geoid_core.runtime.progress import warn

MOST_PIXELS, KEPT_WIDTH, LARGEST_FILE = 20_000 * 10_000, 2048, 2 * 2**30


def read_environment(path: Path, name: str | None = None) -> Rgb:
    """.hdr, .exr, a float TIFF or an ordinary picture, told apart by content. Messages call it `name`."""
    name = name or str(path)
    if not path.is_file():
        raise GeoidError(f"{name} is not a file.")
    check_file_size(path.stat().st_size, name)
    with path.open("rb") as file:
        head = file.read(1 << 16)
    is_cube = False
    try:
        if head.startswith(b"#?"):
            header = Header.parse(head)
            radiance = read_radiance(path, header, _kept_size(header.size, name))
        elif head.startswith(b"v/1\x01"):
            radiance, _, is_cube = read_exr(path, name, _kept_size(exr_size(path), name))
        elif head[:2] in (b"II", b"MM") and (floats := _read_float_tiff(path, name)) is not None:
            radiance = floats
        else:
            radiance = _read_picture(path, name)
    except UnidentifiedImageError:
        raise GeoidError(f"{name} is not an .hdr, an .exr or a picture.") from None
    except (*UNREADABLE, IndexError) as error:
        raise GeoidError(f"{name} is damaged and cannot be read.") from error
    panorama = as_panorama(radiance.clamp(0, 1e12), name, is_openexr_cube=is_cube)
    width = min(panorama.shape[2], KEPT_WIDTH) // 2 * 2
    return resize(panorama, (width, width // 2))


def check_file_size(size: int, name: str) -> None:
    if size > LARGEST_FILE:
        raise GeoidError(f"{name} is larger than {LARGEST_FILE // 2**30} GB. A 2k or 4k map is plenty.")


def _kept_size(size: Size, name: str) -> Size:
    """Refuses from the header what cannot be used."""
    if size[0] * size[1] > MOST_PIXELS:
        raise GeoidError(f"{name} is {size[0]}×{size[1]}; the most is 20000×10000. A 2k or 4k map is plenty.")
    across, down = layout_of(size, name)
    side = min(size[1] // down, KEPT_WIDTH // min(max(across, down), 4))
    return across * side, down * side


def _read_picture(path: Path, name: str) -> Rgb:
    with open_image(path) as image:
        _kept_size(image.size, name)
    colours = unusual_colours(path)
    if colours and colours.transfer in HDR_TRANSFERS:
        warn(f"{name} is clipped at white, so it has no sun. Save it as EXR to keep its full range.")
    upright = read_as_srgb(path, colours) if colours else open_upright(path)
    size = _kept_size(upright.size, name)
    if upright.mode in ("RGB", "RGBA", "L"):  # before any copy is made of a large one
        upright = upright.reduce(upright.width // size[0])
    return with_gain_map(srgb_to_linear(from_pil(to_srgb(upright), size)), path, name)


def _read_float_tiff(path: Path, name: str) -> Rgb | None:
    """None for a TIFF of whole numbers, which is an ordinary picture."""
    import cv2
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if page.dtype is None or page.dtype.kind != "f":
            return None
        size = _kept_size((page.imagewidth, page.imagelength), name)
        if page.compression == tifffile.COMPRESSION.LZW or page.predictor > 1:  # which only OpenCV has codecs for
            pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
            if pixels is None:
                raise GeoidError(f"{name} is a kind of float TIFF that cannot be read. Save it as EXR.")
            planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)[::-1]
        else:
            planes = np.moveaxis(page.asarray(), page.axes.index("S"), 0) if "S" in page.axes else page.asarray()[None]
    return torch.stack([shrunk(plane, size) for plane in planes[: 3 if len(planes) > 2 else 1]]).expand(3, -1, -1)
