"""What `--data` points at: which photos, and the cameras and tracks that come with them."""

from dataclasses import dataclass, field, replace
from os.path import commonpath
from pathlib import Path

from geoid_core.camera import Camera
from geoid_core.capture import video
from geoid_core.capture.photos import UNREADABLE, Photo, file_digest, is_image, locate_photo
from geoid_core.dataset.cache import Cache
from geoid_core.dataset.folder import is_ours
from geoid_core.errors import GeoidError
from geoid_core.geometry import colmap_model
from geoid_core.geometry.tracks import Tracks
from geoid_core.imaging import same_shape
from geoid_core.progress import listed, track, warn
from geoid_core.transforms_json import frame_camera, read_transforms, relative_path

FEWEST_VIEWS, MOST_VIEWS = 3, 3000
_SPLITS = ("train_filenames", "val_filenames", "test_filenames")


@dataclass(frozen=True)
class Capture:
    photos: list[Photo]
    cameras: list[Camera] | None = None
    tracks: Tracks | None = None
    splits: dict[str, list[Path]] = field(default_factory=dict)
    """Nerfstudio's lists of training and test photos."""


def find_source(data: Path) -> Path:
    """`data` itself, or the video in a folder that has no other media."""
    if not data.exists():
        raise GeoidError(f"{data} does not exist.")
    if data.is_file() or any(is_image(path) or path.name in ("images", "transforms.json") for path in data.iterdir()):
        return data
    videos = [path for path in data.iterdir() if path.suffix.lower() in video.SUFFIXES and path.name[0] != "."]
    if len(videos) > 1:
        raise GeoidError(f"{data} holds several videos. Give one of them as --data.")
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
        return Capture(_open_all(_image_files(frames, deep=False)))
    if (data / "transforms.json").is_file():
        return _from_transforms(data / "transforms.json")

    deep = (data / "images").is_dir()
    files = _image_files(data / "images" if deep else data, deep=deep)
    if not files:
        raise GeoidError(f"There are no photos in {data} or in its images/ folder.")
    model = colmap_model.find_largest(data)
    if model is None:
        return Capture(_open_all(files))

    cameras, tracks = colmap_model.read(model)
    names = [relative_path(name).as_posix() for name in cameras]
    if absent := set(names) - set(files):
        warn(f"In the COLMAP model but not among the photos, left out: {listed(absent)}")
    if unposed := set(files) - set(names):
        warn(f"Not in the COLMAP model, left out: {listed(unposed)}")
    photos = sorted(_open_all({name: files[name] for name in names if name in files}), key=lambda photo: photo.digest)
    order = [names.index(photo.name) for photo in photos]
    given = [list(cameras.values())[index] for index in order]
    turns = [_turns_to_fit(camera, photo) for camera, photo in zip(given, photos, strict=True)]
    return Capture(photos, list(map(_fitted, given, photos)), tracks.of_views(order).turned(turns))


def _from_transforms(path: Path) -> Capture:
    transforms = read_transforms(path)
    _check_count(len(transforms["frames"]))
    located = [(locate_photo(path.parent, frame["file_path"]), frame) for frame in transforms["frames"]]
    frames = {file: frame for file, frame in located if file}
    if absent := [frame["file_path"] for file, frame in located if not file]:
        if len(frames) < FEWEST_VIEWS:
            raise GeoidError(f"{path} names photos that do not exist: {listed(absent)}")
        warn(f"Named in {path.name} but not found, left out: {listed(absent)}")
    root = Path(commonpath([file.absolute().parent for file in frames]))
    photos = _open_all({file.absolute().relative_to(root).as_posix(): file for file in frames})

    posed = []
    for photo in photos:
        frame = frames[photo.path]
        if frame.get("mask_path"):
            mask = path.parent / relative_path(frame["mask_path"])
            if not mask.is_file():
                raise GeoidError(f"The mask {mask} does not exist.")
            photo = replace(photo, mask_path=mask, digest=photo.digest + file_digest(mask))
        stored_size = photo.size[::-1] if photo.quarter_turns % 2 else photo.size
        posed.append((photo, _fitted(frame_camera(transforms, frame, stored_size), photo)))
    posed.sort(key=lambda pair: pair[0].digest)
    splits = {
        split: [file for name in transforms[split] if (file := locate_photo(path.parent, name))]
        for split in _SPLITS
        if split in transforms
    }
    return Capture([photo for photo, _ in posed], [camera for _, camera in posed], splits=splits)


def _image_files(folder: Path, *, deep: bool) -> dict[str, Path]:
    files = {path.name: path for path in sorted(folder.iterdir()) if is_image(path)}
    for child in sorted(folder.iterdir()) if deep else []:
        # Names that start with . or @ are the thumbnail stores of desktops and network drives.
        if child.is_dir() and child.name[0] not in ".@" and not is_ours(child):
            files |= {f"{child.name}/{name}": path for name, path in _image_files(child, deep=True).items()}
    return files


def _open_all(files: dict[str, Path]) -> list[Photo]:
    _check_count(len(files))
    photos: dict[str, Photo] = {}
    for name, path in track(files.items(), "Reading photos"):
        try:
            photo = Photo.open(path, name)
        except UNREADABLE as error:
            warn(f"Left out {name}, which cannot be read: {error}")
            continue
        if photos.setdefault(photo.digest, photo) is not photo:
            warn(f"Left out {name}, which is a copy of {photos[photo.digest].name}.")
    _check_count(len(photos))
    return list(photos.values())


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
