"""One photo file, read as upright sRGB."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
import torch
from PIL import ExifTags, Image, ImageCms, ImageOps

from geoid_core.errors import GeoidError
from geoid_core.imaging import Mask, Rgb, Size, fitted_in, from_pil, to_pil
from geoid_core.transforms_json import relative_path

pillow_heif.register_heif_opener()

LOSSLESS_SUFFIXES = {".png", ".tif", ".tiff", ".bmp"}
SUFFIXES = LOSSLESS_SUFFIXES | {".jpg", ".jpeg", ".heic", ".heif", ".webp", ".avif"}
UNREADABLE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, ImageCms.PyCMSError)
"""What the decoders raise for a damaged file."""
MOST_PIXELS = 120_000_000
Image.MAX_IMAGE_PIXELS = MOST_PIXELS

_QUARTER_TURNS = {6: 1, 3: 2, 8: 3}
_MIRRORED = (2, 4, 5, 7)


@dataclass(frozen=True)
class Photo:
    path: Path
    name: str
    """The user's name for it: its path below the folder of photos."""
    digest: str
    size: Size
    """When upright."""
    orientation: int
    """The EXIF tag."""
    lens: str
    """Photos of one size with the same value share their intrinsics."""
    focal_35mm: float | None
    transparent: bool
    mask_path: Path | None = None

    @staticmethod
    def open(path: Path, name: str) -> "Photo":
        """Raises one of UNREADABLE for a file that does not decode to its end, or whose colour profile is damaged."""
        with open_image(path) as image:
            exif = image.getexif()
            details = exif.get_ifd(ExifTags.IFD.Exif)
            orientation = exif.get(ExifTags.Base.Orientation, 1)
            upright = ImageOps.exif_transpose(image)
            _to_srgb(upright.crop((0, 0, 1, 1)))
            transparent = upright.has_transparency_data and np.array(upright.convert("RGBA"))[..., 3].min() < 128
        tags = ExifTags.Base
        lens = str((exif.get(tags.Model), details.get(tags.LensModel), details.get(tags.FocalLength)))
        focal = float(details.get(tags.FocalLengthIn35mmFilm, 0)) or None
        return Photo(path, name, file_digest(path), upright.size, orientation, lens, focal, bool(transparent))

    @property
    def masked(self) -> bool:
        return self.transparent or self.mask_path is not None

    @property
    def quarter_turns(self) -> int:
        """Clockwise, from the stored pixels to upright."""
        if self.orientation in _MIRRORED:
            raise GeoidError(f"{self.name} is stored mirrored, so no given camera or mask fits it. Save it upright.")
        return _QUARTER_TURNS.get(self.orientation, 0)

    def image(self, long_side: int | None = None) -> Image.Image:
        """Upright sRGB with no metadata, at most `long_side` pixels long."""
        size = fitted_in(self.size, long_side or max(self.size))
        with open_image(self.path) as stored:
            image = _to_srgb(ImageOps.exif_transpose(stored))
        image.info = {}
        return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)

    def pixels(self, long_side: int | None = None) -> Rgb:
        return from_pil(self.image(long_side))

    def mask(self, size: Size) -> Mask:
        """True where the photo is to be used."""
        layers = []
        if self.transparent:
            with open_image(self.path) as stored:
                layers.append(ImageOps.exif_transpose(stored).convert("RGBA").getchannel("A").point(_above(127)))
        if self.mask_path:
            with open_image(self.mask_path) as stored:
                mask = stored.convert("L").point(_above(0 if stored.format != "JPEG" else 127))
            # A mask lies as its photo is stored, unless its shape shows that it was made upright.
            turns = self.quarter_turns
            already_upright = turns % 2 and (mask.width > mask.height) == (self.size[0] > self.size[1])
            layers.append(mask if already_upright else mask.rotate(-90 * turns, expand=True))
        keep = torch.ones(size[::-1], dtype=torch.bool)
        for layer in layers:
            keep &= from_pil(layer.resize(size, Image.Resampling.BOX))[0] > 0.5
        return keep


def open_image(path: Path) -> Image.Image:
    try:
        image = Image.open(path)
        if image.width * image.height <= MOST_PIXELS:
            return image
    except Image.DecompressionBombError:
        pass
    raise GeoidError(f"{path} has more than {MOST_PIXELS // 10**6} megapixels. Scale it down.")


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24]


def locate_photo(folder: Path, written: str) -> Path | None:
    """From a `file_path`, which Blender's exporters write without its suffix."""
    path = folder / relative_path(written)
    endings = ["", *sorted(SUFFIXES), *sorted(suffix.upper() for suffix in SUFFIXES)]
    return next((file for ending in endings if (file := Path(f"{path}{ending}")).is_file()), None)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


def _above(threshold: int) -> list[int]:
    return [255 * (value > threshold) for value in range(256)]


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these
        image = to_pil(from_pil(image))
    if profile:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = {"GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "RGB")
        # Editors leave a grey profile on pictures that they have coloured since.
        if mode != "L" or image.mode in ("L", "LA"):
            to_srgb = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
            image = to_srgb.apply(image.convert(mode))
    return image.convert("RGB")
