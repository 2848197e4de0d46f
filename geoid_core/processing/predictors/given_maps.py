"""Another model's maps, read from a folder."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import torch
from PIL import Image

from geoid_core.errors import GeoidError
from geoid_core.imaging import Size, from_pil, same_shape, strips
from geoid_core.io.photos import UNREADABLE, Photo, blank_hidden, file_digest, is_image, open_upright, planes_of
from geoid_core.maths.materials import CHANNELS, NEUTRAL, Maps
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.per_view import PerView
from geoid_core.runtime.progress import listed, track

LARGE_MAP = 30_000_000
"""In pixels. Larger maps are held in half precision, which is still finer than the 8 bits that are written."""


class GivenMaps:
    guidable = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, dict[str, Path]] = {}
        """By the photo's digest, then by channel."""
        self.channels = [channel for channel in CHANNELS if (folder / channel).is_dir()]
        if not self.channels:
            raise GeoidError(f"{folder} has none of the folders {', '.join(f'{c}/' for c in CHANNELS)}.")

    def check(self, photos: Sequence[Photo]) -> None:
        """Every photo must have a readable map of its shape in each channel that is there at all."""
        folder, photos = self.folder, list({_as_shot(photo).digest: _as_shot(photo) for photo in photos}.values())
        by_stem: dict[str, list[Path]] = {}
        for path in sorted(path for c in self.channels for path in (folder / c).rglob("*") if is_image(path)):
            by_stem.setdefault(path.relative_to(folder).with_suffix("").as_posix(), []).append(path)
        stems = [str(PurePosixPath(photo.name).with_suffix("")) for photo in photos]

        self.files = {photo.digest: {} for photo in photos}
        problems = []
        for photo, stem in zip(track(photos, "Checking maps"), stems, strict=True):
            for channel in self.channels:
                name = photo.name if stems.count(stem) > 1 or f"{channel}/{photo.name}" in by_stem else stem
                found = by_stem.get(f"{channel}/{name}", [])
                if problem := _problem(found, photo.size):
                    problems.append(f"{channel}/{name} {problem}")
                else:
                    self.files[photo.digest][channel] = found[0]
        if problems:
            raise GeoidError(f"In {folder}: {listed(problems)}.")

    def predict(self, photos: Sequence[Photo], cache: Cache | None = None) -> PerView[Maps]:
        if any(_as_shot(photo).digest not in self.files for photo in photos):
            self.check(photos)

        def load(view: int) -> Maps:
            given = {
                channel: read_map(path, channel) for channel, path in self.files[_as_shot(photos[view]).digest].items()
            }
            if origin := photos[view].origin:
                given = {channel: origin.cut(image) for channel, image in given.items()}
            width, height = size = max(image.size for image in given.values())
            precision = torch.half if width * height > LARGE_MAP else torch.float
            maps = torch.tensor(NEUTRAL, dtype=precision)[:, None, None].repeat(1, height, width)
            for channel, image in given.items():
                if image.size != size:
                    maps[CHANNELS[channel]] = from_pil(image, size)
                    continue
                for rows in strips(size):
                    maps[CHANNELS[channel], rows] = from_pil(image.crop((0, rows.start, width, rows.stop)))
            return maps.clamp_(0, 1)

        key = [[(c, file_digest(path)) for c, path in self.files[_as_shot(photo).digest].items()] for photo in photos]
        cuts = [photo.origin.cut for photo in photos if photo.origin]
        return PerView(len(photos), load, (key, cuts), remembered=0)


def _as_shot(photo: Photo) -> Photo:
    """Maps are made from the user's photos, and so are straightened as those are."""
    return photo.origin.photo if photo.origin else photo


def read_map(path: Path, channel: str) -> Image.Image:
    stored = open_upright(path)
    return blank_hidden(planes_of(stored, colour=channel == "albedo"), stored)


def _problem(found: list[Path], size: Size) -> str | None:
    if len(found) != 1:
        return f"is there {len(found)} times" if found else "is missing"
    try:
        actual = open_upright(found[0]).size
    except UNREADABLE:
        return "cannot be read"
    return None if same_shape(actual, size) else "is {}×{} for a photo of {}×{}".format(*actual, *size)
