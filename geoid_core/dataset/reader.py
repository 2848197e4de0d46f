"""Opens a dataset with material maps: one of ours, or any Nerfstudio dataset whose frames name them."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from geoid_core.dataset.folder import INDEX, is_ours, made_from
from geoid_core.dataset.splits import HELD_OUT_SHARE, Splits, held_out_frames, read_splits, training_frames
from geoid_core.errors import GeoidError, NotProcessed
from geoid_core.imaging import same_shape
from geoid_core.io.json_files import Json
from geoid_core.io.photos import open_image
from geoid_core.io.transforms_json import frame_camera, read_transforms, relative_path
from geoid_core.maths.camera import Camera
from geoid_core.maths.materials import CHANNELS
from geoid_core.maths.up import estimate_up
from geoid_core.runtime.progress import listed

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Frame:
    camera: Camera
    name: str
    """The user's name for the photo."""
    photo: Path
    maps: dict[str, Path]
    mask: Path | None
    geometry: Path | None


@dataclass(frozen=True)
class Dataset:
    index: Path
    frames: list[Frame]
    """In the order of their photos' paths."""
    channels: list[str]
    up: Float[np.ndarray, "3"]
    points: Path | None
    splits: Splits

    def training_frames(self, held_out_share: float = HELD_OUT_SHARE) -> list[int]:
        return training_frames([frame.photo for frame in self.frames], self.splits, held_out_share)

    def held_out_frames(self, trained: Iterable[int], split: str = "test") -> list[int]:
        return held_out_frames([frame.photo for frame in self.frames], self.splits, split, trained)


def find_dataset(path: Path | None) -> Path:
    """The transforms.json meant by a file, a dataset's folder, its scene's folder, or nothing at all."""
    if path is None:
        patterns = INDEX, f"geoid/{INDEX}", f"*/{INDEX}", f"*/geoid/{INDEX}"
        found = {file for pattern in patterns for file in Path().glob(pattern) if is_ours(file.parent)}
        if len(found) != 1:
            there = listed(str(file.parent) for file in found) or "none"
            raise GeoidError(f"Name the data to train on. Processed datasets in this folder: {there}.")
        return found.pop().resolve()
    if path.is_file() and path.suffix.lower() != ".json":  # a video, whose dataset is beside it
        if not made_from(path.parent / "geoid", path):
            raise NotProcessed(path)
        path = path.parent / "geoid"
    for file in (path, path / "geoid" / INDEX, path / INDEX):
        if file.is_file():
            return file.resolve()
    if not path.exists():
        raise GeoidError(f"{path} does not exist.")
    if is_ours(path) or is_ours(path / "geoid"):
        raise GeoidError(f"Processing of {path} did not finish. Run the same command again; it goes on from there.")
    raise NotProcessed(path)


def read_dataset(path: Path | None) -> Dataset:
    index = find_dataset(path)
    transforms = read_transforms(index)
    about = transforms.get("geoid") or {}
    if about.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise GeoidError(f"{index} has format version {about['format_version']}. Update Geo-ID to open it.")
    channels = [c for c in CHANNELS if any(frame.get(f"{c}_file_path") for frame in transforms["frames"])]
    if not channels:
        raise NotProcessed(path or index)

    def file(entries: Json, key: str) -> Path | None:
        if not entries.get(key):
            return None
        if not (found := index.parent / relative_path(entries[key])).is_file():
            raise GeoidError(f"{index} names {entries[key]}, which does not exist.")
        return found

    def frame(entries: Json) -> Frame:
        photo = file(entries, "file_path") or index
        with open_image(photo) as image:
            camera = frame_camera(transforms, entries, image.size)
            if camera.is_panoramic:
                raise GeoidError(f"{photo} is a panorama. Process the capture, which cuts it into views.")
            if not same_shape(camera.size, image.size):
                raise GeoidError("{} is {}×{}, but its camera is {}×{}.".format(photo, *image.size, *camera.size))
        maps = {channel: found for channel in channels if (found := file(entries, f"{channel}_file_path"))}
        mask, geometry = file(entries, "mask_path"), file(entries, "geometry_file_path")
        name = str(entries.get("source_name") or photo.name)
        return Frame(camera.resized(image.size), name, photo, maps, mask, geometry)

    frames = sorted(map(frame, transforms["frames"]), key=lambda frame: frame.photo)
    splits = read_splits(transforms, index, (frame.photo for frame in frames))
    up = estimate_up([frame.camera for frame in frames]) if about.get("up") is None else _direction(about["up"], index)
    return Dataset(index, frames, channels, up, file(transforms, "ply_file_path"), splits)


def _direction(up: object, index: Path) -> Float[np.ndarray, "3"]:
    with suppress(TypeError, ValueError):
        vector = np.array(up, float)
        if vector.shape == (3,) and 0 < np.linalg.norm(vector) < np.inf:
            return vector
    raise GeoidError(
        f'"up" in {index} must be three numbers, not all zero; it is {json.dumps(up)}. Remove it to have it estimated.'
    )
