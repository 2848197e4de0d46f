"""Radiance's .hdr files. OpenCV decodes only the commonest header, so it is given that one, and we undo the rest."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from geoid_core.imaging import Rgb, Size, shrunk
from geoid_core.maths.colour import SRGB_FROM_XYZ, srgb_from_primaries

RESOLUTION = re.compile(rb"\n([-+])([XY]) +(\d+) +([-+])[XY] +(\d+)\r?\n")


class Header(NamedTuple):
    text: bytes
    """With the resolution line."""
    scanlines: int
    length: int
    runs_down_columns: bool
    is_bottom_up: bool
    is_right_to_left: bool

    @staticmethod
    def parse(head: bytes) -> "Header":
        if (found := RESOLUTION.search(head)) is None:
            raise ValueError("no resolution line")
        first_sign, first_axis, scanlines, second_sign, length = found.groups()
        y_sign, x_sign = (second_sign, first_sign) if first_axis == b"X" else (first_sign, second_sign)
        return Header(
            head[: found.end()], int(scanlines), int(length), first_axis == b"X", y_sign == b"+", x_sign == b"-"
        )

    @property
    def size(self) -> Size:
        return (self.scanlines, self.length) if self.runs_down_columns else (self.length, self.scanlines)


def read_radiance(path: Path, header: Header, size: Size) -> Rgb:
    """Shrunk to `size`. EXPOSURE lines are ignored, as Blender and Mitsuba ignore them."""
    import cv2

    usual = b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %d +X %d\n" % (header.scanlines, header.length)
    content = np.concatenate([np.frombuffer(usual, np.uint8), np.fromfile(path, np.uint8, offset=len(header.text))])
    blue_first = cv2.imdecode(content, cv2.IMREAD_UNCHANGED)
    if blue_first is None:
        raise ValueError("cut short")
    del content
    planes = [blue_first[..., plane].T if header.runs_down_columns else blue_first[..., plane] for plane in (2, 1, 0)]
    image = torch.stack([shrunk(plane, size) for plane in planes])
    image = image.flip([dim for dim, flips in ((1, header.is_bottom_up), (2, header.is_right_to_left)) if flips])

    primaries = re.search(rb"\nPRIMARIES=(.*)", header.text)
    matrix = np.eye(3)
    if b"rle_xyze" in header.text:
        matrix = SRGB_FROM_XYZ
    elif primaries and all(numbers := list(map(float, primaries[1].split()))) and len(numbers) == 8:
        matrix = np.eye(3) if math.isclose(numbers[0], 0.64, abs_tol=0.005) else srgb_from_primaries(numbers)
    return torch.einsum("ij,jhw->ihw", torch.tensor(matrix).float(), image)
