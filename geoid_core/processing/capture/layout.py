"""Which of a folder's files are its capture's photos and clips."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from geoid_core.dataset.folder import is_ours
from geoid_core.io.photos import PHOTO_FOLDERS, RAW_SUFFIXES, is_image
from geoid_core.io.renders import renders_in
from geoid_core.processing.capture.mask_names import masks_among
from geoid_core.processing.capture.video import is_video, seconds_of

FEWEST_VIEWS, MOST_VIEWS = 3, 3000
LONGEST_LIVE_PHOTO = 4.0
"""In seconds."""
NOT_PHOTOS = re.compile(
    r"(masks?|images|depths?|normals?|albedo|roughness|metallicity)(_\d+)?|sparse|colmap|maps|outputs|renders|exports",
    re.IGNORECASE,
)
"""The names of subfolders that are never searched."""

Files = dict[str, Path]
"""By their paths below a folder."""


class Media(NamedTuple):
    photos: Files
    clips: Files
    elsewhere: list[str]
    """The names of others, which lie apart from these and may or may not belong with them."""


def find_media(project: Path) -> Media:
    """Subfolders, such as a camera's, are searched where the folder has no capture of its own."""
    if (folder := _photo_folder(project)) != project:
        return Media(*_media_in(folder, deep=True), list(_media_in(project, deep=False)[1]))
    (photos, clips), (all_photos, all_clips) = (_media_in(project, deep=deep) for deep in (False, True))
    if len(photos) < FEWEST_VIEWS and not clips:
        return Media(all_photos, all_clips, [])
    others = (all_photos | all_clips).items() - (photos | clips).items()
    return Media(photos, clips, list(without_renders(dict(others))))


def without_renders(files: Files) -> Files:
    rendered = {folder: renders_in(folder) for folder in {path.parent for path in files.values()}}
    return {name: path for name, path in files.items() if path.name not in rendered[path.parent]}


def files_in(folder: Path, is_wanted: Callable[[Path], bool], *, deep: bool) -> Files:
    files = {path.name: path for path in sorted(folder.iterdir()) if is_wanted(path)}
    for child in sorted(folder.iterdir()) if deep else []:
        if _is_searched(child):
            files |= {f"{child.name}/{name}": path for name, path in files_in(child, is_wanted, deep=True).items()}
    return files


def _is_searched(child: Path) -> bool:
    """Names that start with . or @ are the thumbnail stores of desktops and network drives."""
    if child.name[0] in ".@" or NOT_PHOTOS.fullmatch(child.name):
        return False
    return child.is_dir() and os.access(child, os.R_OK | os.X_OK) and not is_ours(child)


def _photo_folder(project: Path) -> Path:
    folders = {child.name.casefold(): child for child in sorted(project.iterdir()) if child.is_dir()}
    if len(files_in(project, is_image, deep=False)) >= FEWEST_VIEWS and "images" not in folders:
        return project
    candidates = (folders[name] for name in PHOTO_FOLDERS if name in folders)
    return next((folder for folder in candidates if files_in(folder, is_image, deep=True)), project)


def _media_in(folder: Path, *, deep: bool) -> tuple[Files, Files]:
    pictures = files_in(folder, is_image, deep=deep)
    masks = masks_among(pictures.values())
    developed = {path.stem.casefold() for path in pictures.values() if path.suffix.lower() not in RAW_SUFFIXES}

    def is_a_second_copy(path: Path) -> bool:
        """Cameras save RAW and JPEG side by side, and people sort them into a folder each."""
        return path.suffix.lower() in RAW_SUFFIXES and path.stem.casefold() in developed

    photos = {name: path for name, path in pictures.items() if path not in masks and not is_a_second_copy(path)}
    stills = {path.with_suffix("") for path in photos.values()}

    def is_live(clip: Path) -> bool:
        """Phones keep a moment of video beside a photo of the same name."""
        is_paired = len(stills) >= FEWEST_VIEWS and clip.with_suffix("") in stills
        return is_paired and (seconds_of(clip) or 0) < LONGEST_LIVE_PHOTO

    clips = without_renders(files_in(folder, is_video, deep=deep))
    return photos, {name: clip for name, clip in clips.items() if not is_live(clip)}
