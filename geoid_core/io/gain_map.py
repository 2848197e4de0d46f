"""The gain map of an Ultra HDR JPEG, which holds the light that its ordinary picture clips."""

import io
import re
from pathlib import Path

import torch
from PIL import Image, ImageOps

from geoid_core.imaging import Rgb, from_pil, size_of
from geoid_core.runtime.progress import warn

DEFAULTS = {"GainMapMin": 0.0, "GainMapMax": 0.0, "Gamma": 1.0, "OffsetSDR": 1 / 64, "OffsetHDR": 1 / 64}


def with_gain_map(linear: Rgb, path: Path, name: str) -> Rgb:
    """By the formula of the format's specification, for a display without limit. Other pictures pass unchanged."""
    with Image.open(path) as image:
        if "mp" not in image.info:
            return linear
        entries, start, exif = image._getmp()[0xB002], image.info["mpoffset"], image.getexif()  # type: ignore[attr-defined]
    content = path.read_bytes()
    for entry in entries[1:]:
        jpeg = content[start + entry["DataOffset"] :][: entry["Size"]]
        if b"hdrgm:GainMapMax" in jpeg:
            low, high, gamma, sdr_offset, hdr_offset = (_setting(jpeg, key) for key in DEFAULTS)
            stored = Image.open(io.BytesIO(jpeg)).convert("RGB")
            stored.info["exif"] = exif.tobytes()  # it lies as the picture is stored
            gains = from_pil(ImageOps.exif_transpose(stored), size_of(linear)) ** (1 / gamma)
            return (linear + sdr_offset) * torch.lerp(low, high, gains).exp2() - hdr_offset
        if b"21496" in jpeg or b"HDRGainMap" in jpeg:
            warn(f"{name} has a kind of gain map that cannot be read, so its sun is clipped. Export it as EXR.")
    return linear


def _setting(jpeg: bytes, key: str) -> torch.Tensor:
    """An attribute, or an element with a value for each colour."""
    tag = b"hdrgm:" + key.encode()
    found = re.search(tag + rb"""=["']([^"']*)|<""" + tag + rb">(.*?)</" + tag, jpeg, re.DOTALL)
    numbers = re.sub(rb"<[^>]*>", b" ", found[1] or found[2]).split() if found else []
    return torch.tensor(list(map(float, numbers)) or [DEFAULTS[key]])[:, None, None]
