"""One photo file, read as upright sRGB."""

import hashlib
import io
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, ImageChops, ImageCms, ImageOps

from geoid_core.errors import GeoidError, TooLarge
from geoid_core.imaging import Mask, Rgb, Size, fitted_in, from_pil, same_shape, to_pil
from geoid_core.io.straightening import Cut
from geoid_core.io.transforms_json import relative_path

LOSSLESS_SUFFIXES = {".png", ".tif", ".tiff", ".bmp"}
HEIF_SUFFIXES = {".heic", ".heif", ".hif", ".avif"}
RAW_SUFFIXES = {
    ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf", ".rw2", ".rwl", ".pef",
    ".srw", ".3fr", ".fff", ".iiq", ".erf", ".mos", ".mrw",
}  # fmt: skip
SUFFIXES = LOSSLESS_SUFFIXES | HEIF_SUFFIXES | RAW_SUFFIXES | {".jpg", ".jpeg", ".jfif", ".webp", ".exr"}
PHOTO_FOLDERS = "images", "images_2", "images_4", "images_8"
"""A project's photos, and the shrunken copies that Nerfstudio and Mip-NeRF 360 keep."""
UNREADABLE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, ImageCms.PyCMSError)
"""What the decoders raise for a damaged file."""
MOST_PIXELS = 260_000_000

BYTES_A_PIXEL = 24
"""What it takes at most to decode a photo, convert its colours and resize it."""
OPAQUE_ABOVE = 127
"""A pixel with no more alpha than this is not part of the photo."""

_QUARTER_TURNS = {6: 1, 3: 2, 8: 3}
_MIRRORED = (2, 4, 5, 7)


class MaskFile(NamedTuple):
    path: Path
    meaning: Literal["keep", "leave out", "object"] = "keep"
    """Of its bright pixels. Round an object there is nothing, as round a transparent photo's."""
    may_be_soft: bool = False
    """As a matting tool's is. Otherwise all that is not black is bright, as Nerfstudio has it."""


class Origin(NamedTuple):
    """The photo that a straightened view was cut from."""

    photo: "Photo"
    cut: Cut


@dataclass(frozen=True)
class Photo:
    path: Path
    """The user's file, or a copy in the cache that is easier to read."""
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
    mask_file: MaskFile | None = None
    origin: Origin | None = None

    @staticmethod
    def open(path: Path, name: str) -> "Photo":
        """Raises one of UNREADABLE for a file that does not decode to its end, or whose colour profile is damaged."""
        with open_image(path) as image:
            exif = image.getexif()
            details = exif.get_ifd(ExifTags.IFD.Exif)
            orientation = exif.get(ExifTags.Base.Orientation, 1)
            ImageOps.exif_transpose(image, in_place=True)
            to_srgb(image.crop((0, 0, 1, 1)))
            transparent = _hidden_pixels(image) is not None
        tags = ExifTags.Base
        lens = str((exif.get(tags.Model), details.get(tags.LensModel), details.get(tags.FocalLength)))
        focal = float(details.get(tags.FocalLengthIn35mmFilm, 0)) or None
        digest = file_digest(path) + ("-masked" if transparent else "")
        return Photo(path, name, digest, image.size, orientation, lens, focal, transparent)

    def with_mask(self, file: MaskFile) -> "Photo":
        digest = f"{self.digest}-{file_digest(file.path)}" + ("" if file.meaning == "keep" else file.meaning)
        return replace(self, mask_file=file, digest=digest, transparent=self.transparent or file.meaning == "object")

    @property
    def masked(self) -> bool:
        return self.transparent or self.mask_file is not None

    @property
    def quarter_turns(self) -> int:
        """Clockwise, from the stored pixels to upright."""
        if self.orientation in _MIRRORED:
            raise GeoidError(f"{self.name} is stored mirrored, so no given camera or mask fits it. Save it upright.")
        return _QUARTER_TURNS.get(self.orientation, 0)

    def image(self, long_side: int | None = None) -> Image.Image:
        """Upright sRGB with no metadata, at most `long_side` pixels long. It is black where it is transparent."""
        size = fitted_in(self.size, long_side or max(self.size))
        stored = self._upright()
        image = blank_hidden(to_srgb(stored), stored)
        image.info = {}
        return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=2)

    def pixels(self, long_side: int | None = None) -> Rgb:
        return from_pil(self.image(long_side))

    def alpha(self) -> Image.Image | None:
        return alpha_of(self._upright()) if self.transparent else None

    def mask(self, size: Size) -> Mask:
        """True where the photo is to be used."""
        layers = []
        if self.transparent and (hidden := _hidden_pixels(open_upright(self.path))) is not None:
            layers.append(ImageChops.invert(hidden))
        if self.mask_file:
            layers.append(self.given_mask())
        keep = torch.ones(size[::-1], dtype=torch.bool)
        for layer in layers:
            keep &= from_pil(layer.resize(size, Image.Resampling.BOX))[0] > 0.5
        return keep

    def _upright(self) -> Image.Image:
        stored = open_upright(self.path)
        if self.mask_file and self.mask_file.meaning == "object":
            stored = to_srgb(stored)
            stored.info = {}
            stored.putalpha(self.given_mask().resize(stored.size, Image.Resampling.BOX))
        return stored

    def given_mask(self) -> Image.Image:
        """Upright, and white where the photo is used. It lies as its photo is stored, unless its shape says not."""
        assert self.mask_file
        with open_image(self.mask_file.path) as stored:
            if (hidden := _hidden_pixels(stored)) is not None:  # a cut-out
                mask = ImageChops.invert(hidden)
            else:
                grey = stored.convert("L")
                is_soft = stored.format == "JPEG" or (
                    self.mask_file.may_be_soft and np.asarray(grey).max() > OPAQUE_ABOVE
                )
                mask = grey.point(_above(OPAQUE_ABOVE if is_soft else 0))
        if self.mask_file.meaning == "leave out":
            mask = ImageChops.invert(mask)
        turns = self.quarter_turns
        fits_as_stored = same_shape(mask.size, self.size[::-1] if turns % 2 else self.size)
        made_upright = same_shape(mask.size, self.size) and not fits_as_stored
        return mask if made_upright else mask.rotate(-90 * turns, expand=True)


def open_image(path: Path) -> Image.Image:
    prepare_pillow()
    try:
        image = Image.open(path)
        if image.width * image.height <= MOST_PIXELS:
            return image
    except Image.DecompressionBombError:
        pass
    raise TooLarge(f"{path} has more than {MOST_PIXELS // 10**6} megapixels. Scale it down.")


def open_upright(path: Path) -> Image.Image:
    """Decoded, and turned as its EXIF tag says."""
    with open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
    return image


def planes_of(image: Image.Image, *, colour: bool) -> Image.Image:
    """A map's red, green and blue, or else its first plane, with no change to their values."""
    if image.mode.startswith(("I", "F")) or image.mode == ("RGB" if colour else "L"):
        return image
    return image.convert("RGB") if colour else image.convert("RGB").getchannel("R")


def alpha_of(image: Image.Image) -> Image.Image | None:
    if not image.has_transparency_data:
        return None
    return (image if "A" in image.getbands() else image.convert("RGBA")).getchannel("A")


def blank_hidden(picture: Image.Image, stored: Image.Image) -> Image.Image:
    """Blackens `picture` where `stored` is transparent. Editors leave there what the user erased."""
    if (hidden := _hidden_pixels(stored)) is not None:
        picture.paste(0, mask=hidden)
    return picture


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:24]


def decoding_bytes(sizes: Iterable[Size]) -> int:
    """The memory that a thread needs for the largest of these pictures."""
    return BYTES_A_PIXEL * max(map(math.prod, sizes), default=1)


def locate_photo(folder: Path, written: str) -> Path | None:
    """From a `file_path`, which Blender's exporters write without its suffix. Only shrunken copies may be left."""
    below = relative_path(written)
    if below.parts[:1] == ("images",):
        kept = next((name for name in PHOTO_FOLDERS if (folder / name).is_dir()), "images")
        below = Path(kept, *below.parts[1:])
    path = folder / below
    endings = ["", *sorted(SUFFIXES), *sorted(suffix.upper() for suffix in SUFFIXES)]
    return next((file for ending in endings if (file := Path(f"{path}{ending}")).is_file()), None)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and path.is_file()


@cache
def prepare_pillow() -> None:
    """At the first photo and not on import, because Pillow has these only as settings of the whole process."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, 4 * MOST_PIXELS)  # so our refusal comes first


def _hidden_pixels(image: Image.Image) -> Image.Image | None:
    """White where the image is transparent, or None if it is so nowhere."""
    if (alpha := alpha_of(image)) is None:
        return None
    hidden = ImageChops.invert(alpha.point(_above(OPAQUE_ABOVE)))
    return hidden if hidden.getbbox() else None


def _above(threshold: int) -> list[int]:
    return [255 * (value > threshold) for value in range(256)]


def to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these
        image = to_pil(from_pil(image))
    if profile:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = {"GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "RGB")
        # Editors leave a grey profile on pictures that they have coloured since.
        if mode != "L" or image.mode in ("L", "LA"):
            transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
            image = transform.apply(image.convert(mode))
    return image.convert("RGB")
