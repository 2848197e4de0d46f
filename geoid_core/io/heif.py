"""HEIF and AVIF pictures that name their colours as video does, HDR among them. Pillow would take them as sRGB."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from geoid_core.io.photos import open_image
from geoid_core.io.to_sdr import needs_converting, srgb_image


class Colours(NamedTuple):
    """The codes of ITU-T H.273."""

    transfer: int
    primaries: int


def unusual_colours(path: Path) -> Colours | None:
    """None for any picture that Pillow reads rightly."""
    with open_image(path) as image:
        if image.info.get("icc_profile"):
            return None
        if profile := image.info.get("nclx_profile"):
            colours = Colours(profile["transfer_characteristics"], profile["color_primaries"])
        elif image.format == "AVIF":
            colours = _colours_of_avif(path)
        else:
            return None
    return colours if needs_converting(*colours) else None


def read_as_srgb(path: Path, colours: Colours) -> Image.Image:
    """With the EXIF data that fits its pixels."""
    import av
    import pillow_heif

    with open_image(path) as image:
        deep = (
            image.convert("RGB") if image.format == "AVIF" else pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
        )
        pixels, exif = np.ascontiguousarray(np.asarray(deep)[..., :3]), image.info.get("exif")
    frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.dtype == np.uint8 else "rgb48le")
    frame.color_trc, frame.color_primaries = colours
    converted = srgb_image(frame)
    if exif:
        converted.info["exif"] = exif
    return converted


def _colours_of_avif(path: Path) -> Colours:
    import av

    with av.open(str(path), metadata_errors="ignore") as container:
        codec = container.streams.video[0].codec_context
        return Colours(codec.color_trc, codec.color_primaries)
