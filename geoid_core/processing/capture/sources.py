"""What a capture's path points at: which photos, and the cameras and tracks that come with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os.path import commonpath
from pathlib import Path
from typing import Any

from geoid_core.dataset.folder import is_ours
from geoid_core.dataset.splits import read_splits
from geoid_core.errors import GeoidError
from geoid_core.imaging import same_shape
from geoid_core.io import colmap_model
from geoid_core.io.photos import UNREADABLE, Photo, file_digest, is_image, locate_photo
from geoid_core.io.renders import renders_in
from geoid_core.io.transforms_json import frame_camera, read_transforms, relative_path
from geoid_core.maths.camera import Camera
from geoid_core.maths.tracks import Tracks
from geoid_core.processing.capture import video
from geoid_core.processing.capture.left_out import Cause, LeftOut, leave_out
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.progress import listed, track

FEWEST_VIEWS, MOST_VIEWS = 3, 3000


@dataclass(frozen=True)
class Capture:
    photos: list[Photo]
    cameras: list[Camera] | None = None
    tracks: Tracks | None = None
    splits: dict[str, list[Path]] = field(default_factory=dict)
    """Nerfstudio's lists of photos, by "train", "val" and "test"."""
    left_out: list[LeftOut] = field(default_factory=list)


def find_source(data: Path) -> Path:
    """`data` itself, or the video in a folder that has no other media."""
    if not data.exists():
        raise GeoidError(f"{data} does not exist.")
    if data.is_file():
        return data
    renders = renders_in(data)
    entries = [path for path in data.iterdir() if path.name not in renders]
    if any(is_image(path) or path.name in ("images", "transforms.json") for path in entries):
        return data
    videos = [path for path in entries if path.suffix.lower() in video.SUFFIXES and path.name[0] != "."]
    if len(videos) > 1:
        raise GeoidError(f"{data} holds several videos. Name one of them in place of the folder.")
    return videos[0] if videos else data


def read_capture(data: Path, cache: Cache, video_frames: int) -> Capture:
    """With cameras, photos are ordered by content, so that neither their names nor their order changes a result."""
    if (data := find_source(data)).is_file():
        if data.suffix.lower() == ".json":
            return _from_transforms(data)
        if data.suffix.lower() not in video.SUFFIXES:
            raise GeoidError(f"{data} is neither a folder, a transforms.json nor a video.")
        key = data.name, data.stat().st_size, data.stat().st_mtime_ns, video_frames
        frames = cache.folder("video", key, lambda folder: video.extract_frames(data, folder, video_frames))
        return _open_all(_image_files(frames, deep=False))
    if (data / "transforms.json").is_file():
        return _from_transforms(data / "transforms.json")

    deep = (data / "images").is_dir()
    files = _image_files(data / "images" if deep else data, deep=deep)
    if not files:
        raise GeoidError(f"There are no photos in {data} or in its images/ folder.")
    files, left_out = _without_renders(files)
    model = colmap_model.find_largest(data)
    return _open_all(files, left_out) if model is None else _from_colmap(model, files, left_out)


def _from_colmap(model: Any, files: dict[str, Path], left_out: list[LeftOut]) -> Capture:
    cameras, tracks = colmap_model.read(model)
    names = [relative_path(name).as_posix() for name in cameras]
    absent = leave_out(set(names) - set(files), Cause.MISSING)
    unposed = leave_out(set(files) - set(names), Cause.UNPOSED)
    opened = _open_all({name: files[name] for name in names if name in files}, left_out + absent + unposed)
    photos = sorted(opened.photos, key=lambda photo: photo.digest)
    order = [names.index(photo.name) for photo in photos]
    given = [list(cameras.values())[index] for index in order]
    turns = [_turns_to_fit(camera, photo) for camera, photo in zip(given, photos, strict=True)]
    tracks = tracks.of_views(order).turned(turns)
    return Capture(photos, list(map(_fitted, given, photos)), tracks, left_out=opened.left_out)


def _from_transforms(path: Path) -> Capture:
    transforms = read_transforms(path)
    _check_count(len(transforms["frames"]))
    located = [(locate_photo(path.parent, frame["file_path"]), frame) for frame in transforms["frames"]]
    frames = {file: frame for file, frame in located if file}
    absent = [frame["file_path"] for file, frame in located if not file]
    if absent and len(frames) < FEWEST_VIEWS:
        raise GeoidError(f"{path} names photos that do not exist: {listed(absent)}")
    splits = read_splits(transforms, path, frames)
    root = Path(commonpath([file.absolute().parent for file in frames]))
    by_name = {file.absolute().relative_to(root).as_posix(): file for file in frames}
    opened = _open_all(by_name, leave_out(absent, Cause.MISSING))

    posed = []
    for photo in opened.photos:
        frame = frames[photo.path]
        if frame.get("mask_path"):
            mask = path.parent / relative_path(frame["mask_path"])
            if not mask.is_file():
                raise GeoidError(f"The mask {mask} does not exist.")
            photo = replace(photo, mask_path=mask, digest=f"{photo.digest}-{file_digest(mask)}")
        stored_size = photo.size[::-1] if photo.quarter_turns % 2 else photo.size
        posed.append((photo, _fitted(frame_camera(transforms, frame, stored_size), photo)))
    posed.sort(key=lambda pair: pair[0].digest)
    photos, cameras = map(list, zip(*posed, strict=True))
    return Capture(photos, cameras, splits=splits, left_out=opened.left_out)


def _without_renders(files: dict[str, Path]) -> tuple[dict[str, Path], list[LeftOut]]:
    """A folder of nothing but renders is taken as it is meant."""
    rendered = {folder: renders_in(folder) for folder in {path.parent for path in files.values()}}
    photos = {name: path for name, path in files.items() if path.name not in rendered[path.parent]}
    return (photos, leave_out(files.keys() - photos.keys(), Cause.RENDER)) if photos else (files, [])


def _image_files(folder: Path, *, deep: bool) -> dict[str, Path]:
    files = {path.name: path for path in sorted(folder.iterdir()) if is_image(path)}
    for child in sorted(folder.iterdir()) if deep else []:
        # Names that start with . or @ are the thumbnail stores of desktops and network drives.
        if child.is_dir() and child.name[0] not in ".@" and not is_ours(child):
            files |= {f"{child.name}/{name}": path for name, path in _image_files(child, deep=True).items()}
    return files


def _open_all(files: dict[str, Path], left_out: Sequence[LeftOut] = ()) -> Capture:
    _check_count(len(files))
    photos: dict[str, Photo] = {}
    unreadable, copies = [], []
    for name, path in track(files.items(), "Reading photos"):
        try:
            photo = Photo.open(path, name)
        except UNREADABLE:
            unreadable.append(name)
            continue
        if photos.setdefault(photo.digest, photo) is not photo:
            copies.append(name)
    left_out = [*left_out, *leave_out(unreadable, Cause.UNREADABLE), *leave_out(copies, Cause.COPY)]
    _check_count(len(photos))
    return Capture(list(photos.values()), left_out=left_out)


def _check_count(count: int) -> None:
    if not FEWEST_VIEWS <= count <= MOST_VIEWS:
        raise GeoidError(f"A capture needs between {FEWEST_VIEWS} and {MOST_VIEWS} photos; this one has {count}.")


def _turns_to_fit(camera: Camera, photo: Photo) -> int:
    """COLMAP and Nerfstudio describe the stored pixels; a camera whose shape fits only the upright photo is upright."""
    for turns in (photo.quarter_turns, 0):
        if same_shape(camera.size[::-1] if turns % 2 else camera.size, photo.size):
            return turns
    raise GeoidError("{} is {}×{}, but its camera is {}×{}.".format(photo.name, *photo.size, *camera.size))


def _fitted(camera: Camera, photo: Photo) -> Camera:
    for _ in range(_turns_to_fit(camera, photo)):
        camera = camera.turned_clockwise()
    return camera.resized(photo.size)
