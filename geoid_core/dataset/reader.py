"""Opens a dataset with material maps: one of ours, or any Nerfstudio dataset whose frames name them."""

import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Float

from geoid_core.camera import Camera
from geoid_core.capture.photos import open_image
from geoid_core.dataset.folder import INDEX, is_ours, made_from
from geoid_core.errors import GeoidError
from geoid_core.geometry.cloud import estimate_up
from geoid_core.imaging import same_shape
from geoid_core.materials import CHANNELS
from geoid_core.progress import listed
from geoid_core.transforms_json import Json, frame_camera, read_transforms, relative_path

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Frame:
    camera: Camera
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
    splits: dict[str, set[Path]]

    def split(self, name: str, held_out_share: float) -> list[int]:
        """The frames of "train", "val" or "test": those that the dataset lists, or else evenly spaced ones."""
        every = range(len(self.frames))
        if self.splits:
            named = {key: [i for i in every if self.frames[i].photo in paths] for key, paths in self.splits.items()}
            held_out = named.get(name) or named.get("val") or named.get("test") or []
            if name == "train" and "train" not in named:
                return [i for i in every if i not in {*named.get("val", []), *named.get("test", [])}]
            return held_out
        count = int(len(self.frames) * held_out_share + 1e-6)
        held_out = [int((k + 0.5) * len(self.frames) / count) for k in range(count)]
        return [i for i in every if i not in held_out] if name == "train" else held_out


def find_dataset(path: Path | None) -> Path:
    """The transforms.json meant by a file, a dataset's folder, its scene's folder, or nothing at all."""
    if path is None:
        patterns = INDEX, f"geoid/{INDEX}", f"*/{INDEX}", f"*/geoid/{INDEX}"
        found = {file for pattern in patterns for file in Path().glob(pattern) if is_ours(file.parent)}
        if len(found) != 1:
            there = listed(str(file.parent) for file in found) or "none"
            raise GeoidError(f"Name a dataset with --data. Processed datasets in this folder: {there}.")
        return found.pop().resolve()
    if path.is_file() and path.suffix.lower() != ".json":  # a video, whose dataset is beside it
        if not made_from(path.parent / "geoid", path):
            raise _no_maps(path)
        path = path.parent / "geoid"
    for file in (path, path / "geoid" / INDEX, path / INDEX):
        if file.is_file():
            return file.resolve()
    if not path.exists():
        raise GeoidError(f"{path} does not exist.")
    if is_ours(path) or is_ours(path / "geoid"):
        raise GeoidError(f"Processing of {path} did not finish. Run the same command again; it goes on from there.")
    raise _no_maps(path)


def read_dataset(path: Path | None) -> Dataset:
    index = find_dataset(path)
    transforms = read_transforms(index)
    about = transforms.get("geoid", {})
    if about.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise GeoidError(f"{index} has format version {about['format_version']}. Update Geo-ID to open it.")
    channels = [c for c in CHANNELS if any(frame.get(f"{c}_file_path") for frame in transforms["frames"])]
    if not channels:
        raise _no_maps(path or index)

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
            if not same_shape(camera.size, image.size):
                raise GeoidError("{} is {}×{}, but its camera is {}×{}.".format(photo, *image.size, *camera.size))
        maps = {channel: found for channel in channels if (found := file(entries, f"{channel}_file_path"))}
        mask, geometry = file(entries, "mask_path"), file(entries, "geometry_file_path")
        return Frame(camera.resized(image.size), photo, maps, mask, geometry)

    frames = sorted(map(frame, transforms["frames"]), key=lambda frame: frame.photo)
    splits = {
        name: {index.parent / relative_path(listed_name) for listed_name in transforms[f"{name}_filenames"]}
        for name in ("train", "val", "test")
        if f"{name}_filenames" in transforms
    }
    up = np.array(about["up"], float) if "up" in about else estimate_up([frame.camera for frame in frames])
    return Dataset(index, frames, channels, up, file(transforms, "ply_file_path"), splits)


def _no_maps(path: Path) -> GeoidError:
    command = shlex.join(["ns-process-data", "geoid", "--data", str(path)])
    return GeoidError(f"{path} has no material maps. Make them with: {command}")
