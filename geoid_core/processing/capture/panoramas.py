"""Tells a 360° photo from an ordinary one. Editors often drop the metadata that says."""

import re
from collections.abc import Sequence

from geoid_core.errors import GeoidError
from geoid_core.imaging import Size
from geoid_core.io.photos import Photo, open_image

JUDGED = 5
SEAMLESS = 2.0
"""A panorama's two ends differ by at most this many times what neighbouring columns do."""
LEAST_VARIATION = 0.02
"""Along those ends. A plain backdrop also matches itself."""


def panoramic_sizes(photos: Sequence[Photo]) -> set[Size]:
    """Photos of one size are of one kind."""
    sizes = set()
    for size in {photo.size for photo in photos}:
        alike = [photo for photo in photos if photo.size == size]
        judged = alike[:: -(-len(alike) // JUDGED)]
        is_declared = any(map(_says_so, judged))
        if is_declared and abs(size[0] / size[1] - 2) > 0.02:
            raise GeoidError(f"{alike[0].name} is part of a panorama. Give whole 360° photos, or ordinary ones.")
        if abs(size[0] / size[1] - 2) <= 0.02 and (is_declared or sum(map(_wraps_round, judged)) > len(judged) / 2):
            sizes.add(size)
    return sizes


def _says_so(photo: Photo) -> bool:
    with open_image(photo.path) as image:
        return re.search(rb"ProjectionType\W+equirectangular", image.info.get("xmp") or b"") is not None


def _wraps_round(photo: Photo) -> bool:
    pixels = photo.pixels(256)
    seam = (pixels[..., 0] - pixels[..., -1]).abs().mean()
    beside = max((pixels[..., a] - pixels[..., b]).abs().mean() for a, b in ((0, 1), (-1, -2)))
    poles = pixels[:, [0, -1]].std(2).mean()
    return bool(seam < SEAMLESS * beside + 0.004 and pixels[..., 0].std(1).mean() > LEAST_VARIATION and poles < 0.1)
