"""What a capture's path points at: which photos, and the cameras and tracks that come with them."""

import errno
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonpath
from pathlib import Path, PurePosixPath
from typing import Any

from geoid_core.dataset.splits import read_splits
from geoid_core.errors import GeoidError, TooLarge
from geoid_core.imaging import same_shape
from geoid_core.io import colmap_model
from geoid_core.io.json_files import Json
from geoid_core.io.lenses import Posed
from geoid_core.io.photos import UNREADABLE, MaskFile, Photo, is_image, locate_photo
from geoid_core.io.transforms_json import posed_frame, read_transforms, relative_path
from geoid_core.maths.camera import Camera
from geoid_core.processing.capture import video
from geoid_core.processing.capture.benchmark_layouts import is_benchmark, merged_transforms
from geoid_core.processing.capture.capture import Capture, check_count
from geoid_core.processing.capture.developing import open_photo
from geoid_core.processing.capture.layout import FEWEST_VIEWS, Files, files_in, find_media, without_renders
from geoid_core.processing.capture.left_out import Cause, LeftOut, leave_out
from geoid_core.processing.capture.masks import with_found_masks
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.progress import listed, say, track


def find_source(data: Path) -> Path:
    """`data` itself, or the video in a folder that has no other media."""
    if not data.exists():
        raise GeoidError(f"{data} does not exist.")
    if data.is_file() or (data / "transforms.json").is_file():
        return data
    photos, clips, elsewhere = find_media(data)
    is_alone = len(clips) == 1 and not without_renders(photos) and not elsewhere
    return clip if is_alone and (clip := next(iter(clips.values()))).parent == data else data


def read_capture(data: Path, cache: Cache, video_frames: int) -> Capture:
    """With cameras, photos are ordered by content, so that neither their names nor their order changes a result."""
    if (data := find_source(data)).is_file():
        if data.suffix.lower() == ".json":
            return _from_transforms(read_transforms(data), data, cache)
        if not video.is_video(data):
            raise GeoidError(f"{data} is neither a folder, a transforms.json nor a video.")
        return _open_all(_frames_of({data.name: data}, cache, video_frames), cache)
    if (index := data / "transforms.json").is_file():
        return _from_transforms(read_transforms(index), index, cache)
    if is_benchmark(data):
        return _from_transforms(merged_transforms(data), index, cache)

    files, clips, elsewhere = find_media(data)
    files, left_out = _without_renders(files, may_be_all=not clips)
    if not files and not clips:
        raise GeoidError(f"There are no photos or videos in {data} or in its subfolders.")
    if files and (model := colmap_model.find_largest(data)):
        return _from_colmap(model, files, left_out, cache)
    if data.absolute().name.startswith("images") and colmap_model.model_folders(data.absolute().parent):
        say("Estimating the cameras anew. To use the COLMAP model beside this folder, give the folder above.")
    left_out += leave_out(elsewhere, Cause.ELSEWHERE)
    readable = {name: clip for name, clip in clips.items() if video.seconds_of(clip) is not None}
    if readable or len(files) >= FEWEST_VIEWS:  # or else the first clip's own fault is the thing to tell
        clips, left_out = readable, left_out + leave_out(clips.keys() - readable.keys(), Cause.UNREADABLE)
    if clips:
        if len(files) < FEWEST_VIEWS:
            files, left_out = {}, left_out + leave_out(files, Cause.COVER)
        files = files | _frames_of(clips, cache, video_frames)
    return _open_all(files, cache, left_out)


def _frames_of(clips: Files, cache: Cache, count: int) -> Files:
    key = [(name, clip.stat().st_size, clip.stat().st_mtime_ns) for name, clip in clips.items()], count
    frames = cache.folder("video", key, lambda folder: video.extract_frames(clips, folder, count))
    return files_in(frames, is_image, deep=True)


def _from_colmap(model: Any, files: Files, left_out: list[LeftOut], cache: Cache) -> Capture:
    poses, tracks = colmap_model.read(model)
    names = _as_on_disk([relative_path(name).as_posix() for name in poses], files)
    absent = leave_out(set(names) - set(files), Cause.MISSING)
    unposed = leave_out(set(files) - set(names), Cause.UNPOSED)
    opened = _open_all({name: files[name] for name in names if name in files}, cache, left_out + absent + unposed)
    photos = sorted(opened.photos, key=lambda photo: photo.digest)
    order = [names.index(photo.name) for photo in photos]
    given = [list(poses.values())[index] for index in order]
    turns = [_turns_to_fit(pose.camera, photo) for pose, photo in zip(given, photos, strict=True)]
    tracks = tracks.of_views(order).turned(turns)
    return replace(opened, photos=photos).posed(list(map(_fitted, given, photos)), tracks, cache)


def _as_on_disk(names: list[str], files: Files) -> list[str]:
    """Photos may have been converted since the model was made, and either side may name more of their folders."""

    def backwards(name: str) -> tuple[str, ...]:
        return PurePosixPath(name.casefold()).with_suffix("").parts[::-1]

    unclaimed = defaultdict(list)
    for name in sorted(files.keys() - set(names)):
        unclaimed[backwards(name)[0]].append(name)

    def claim(name: str) -> str:
        namesakes = unclaimed[backwards(name)[0]]
        for each in namesakes:
            if all(map(operator.eq, backwards(name), backwards(each))):
                namesakes.remove(each)
                return each
        return name

    return [name if name in files else claim(name) for name in names]


def _from_transforms(transforms: Json, path: Path, cache: Cache) -> Capture:
    check_count(len(transforms["frames"]))
    located = [(locate_photo(path.parent, frame["file_path"]), frame) for frame in transforms["frames"]]
    frames = {file: frame for file, frame in located if file}
    absent = [frame["file_path"] for file, frame in located if not file]
    if absent and len(frames) < FEWEST_VIEWS:
        raise GeoidError(f"{path} names photos that do not exist: {listed(absent)}")
    listed_files = read_splits(transforms, path, frames)
    root = Path(commonpath([file.absolute().parent for file in frames]))
    files = {file.absolute().relative_to(root).as_posix(): file for file in frames}
    masks = {
        name: path.parent / relative_path(mask) for name in files if (mask := frames[files[name]].get("mask_path"))
    }
    if lost := next((mask for mask in masks.values() if not mask.is_file()), None):
        raise GeoidError(f"The mask {lost} does not exist.")
    opened = _open_all(files, cache, leave_out(absent, Cause.MISSING), masks)

    photos, poses = sorted(opened.photos, key=lambda photo: photo.digest), []
    for photo in photos:
        stored_size = photo.size[::-1] if photo.quarter_turns % 2 else photo.size
        poses.append(_fitted(posed_frame(transforms, frames[files[photo.name]], stored_size), photo))
    read_from = {files[photo.name]: photo.path for photo in photos}
    splits = {split: [read_from[file] for file in each if file in read_from] for split, each in listed_files.items()}
    return replace(opened, photos=photos, splits=splits).posed(poses, None, cache)


def _without_renders(files: Files, *, may_be_all: bool) -> tuple[Files, list[LeftOut]]:
    """A folder of nothing but renders is taken as it is meant."""
    photos = without_renders(files)
    return (photos, leave_out(files.keys() - photos.keys(), Cause.RENDER)) if photos or not may_be_all else (files, [])


def _open_all(files: Files, cache: Cache, left_out: Sequence[LeftOut] = (), masks: Files | None = None) -> Capture:
    """`masks` are those that a transforms.json names."""
    check_count(len(files))
    photos: dict[str, Photo] = {}
    failed: dict[Cause, list[str]] = {Cause.UNREADABLE: [], Cause.TOO_LARGE: [], Cause.COPY: []}
    for name, path in track(files.items(), "Reading photos"):
        try:
            photo = open_photo(path, name, cache)
        except TooLarge:
            failed[Cause.TOO_LARGE].append(name)
        except UNREADABLE as error:
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise
            failed[Cause.UNREADABLE].append(name)
        else:
            if photos.setdefault(photo.digest, photo) is not photo:
                failed[Cause.COPY].append(name)
    left_out = [*left_out, *(group for cause, names in failed.items() for group in leave_out(names, cause))]
    check_count(len(photos))
    named = [
        each.with_mask(MaskFile(masks[each.name])) if masks and each.name in masks else each for each in photos.values()
    ]
    return Capture(named if masks else with_found_masks(named, files), left_out=left_out)


def _turns_to_fit(camera: Camera, photo: Photo) -> int:
    """COLMAP and Nerfstudio describe the stored pixels; a camera whose shape fits only the upright photo is upright."""
    for turns in (photo.quarter_turns, 0):
        if same_shape(camera.size[::-1] if turns % 2 else camera.size, photo.size):
            return turns
    raise GeoidError("{} is {}×{}, but its camera is {}×{}.".format(photo.name, *photo.size, *camera.size))


def _fitted(pose: Posed, photo: Photo) -> Posed:
    for _ in range(_turns_to_fit(pose.camera, photo)):
        pose = pose.turned_clockwise()
    return pose._replace(camera=pose.camera.resized(photo.size))
