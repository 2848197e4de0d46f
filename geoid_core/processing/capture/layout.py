"""Which of a folder's files are photos, which are clips, and which are masks."""

import re
from pathlib import Path, PurePosixPath

from geoid_core.dataset.folder import is_ours
from geoid_core.io.photos import RAW_SUFFIXES, MaskFile, is_image
from geoid_core.io.renders import renders_in
from geoid_core.processing.capture.video import is_video

FEWEST_VIEWS, MOST_VIEWS = 3, 3000
MASK_FOLDERS = "masks", "mask"
NOT_PHOTOS = re.compile(
    r"(masks?|images|depths?|normals?|albedo|roughness|metallicity)(_\d+)?|sparse|colmap|maps|outputs|renders|exports",
    re.IGNORECASE,
)
"""The names of subfolders that are never searched."""


def photo_folder(project: Path) -> Path:
    """images/, or else the largest of the shrunken copies that Nerfstudio and Mip-NeRF 360 keep, or else itself."""
    if len(image_files(project, deep=False)) >= FEWEST_VIEWS and not (project / "images").is_dir():
        return project
    copies = (project / name for name in ("images", "images_2", "images_4", "images_8"))
    return next((folder for folder in copies if folder.is_dir() and image_files(folder, deep=True)), project)


def photo_files(project: Path) -> dict[str, Path]:
    """By name. A camera's subfolders are searched where the folder has no capture of its own."""
    folder = photo_folder(project)
    files = image_files(folder, deep=folder != project)
    if len(files) < FEWEST_VIEWS and not clips_in(project):
        files = image_files(folder, deep=True)
    masks = {mask.path for path in files.values() if (mask := _mask_beside(path))}
    developed = {path.with_suffix("") for path in files.values() if path.suffix.lower() not in RAW_SUFFIXES}

    def is_a_second_copy(path: Path) -> bool:
        """Cameras save RAW and JPEG side by side."""
        return path.suffix.lower() in RAW_SUFFIXES and path.with_suffix("") in developed

    return {name: path for name, path in files.items() if path not in masks and not is_a_second_copy(path)}


def clips_in(folder: Path) -> list[Path]:
    """Not our own renders, nor the moment of video that a phone keeps beside a photo of the same name."""
    entries, renders = sorted(folder.iterdir()), renders_in(folder)
    stills = [path.stem for path in entries if is_image(path) and path.name not in renders]
    live = set(stills) if len(stills) >= FEWEST_VIEWS else set()
    return [path for path in entries if is_video(path) and path.name not in renders and path.stem not in live]


def image_files(folder: Path, *, deep: bool) -> dict[str, Path]:
    files = {path.name: path for path in sorted(folder.iterdir()) if is_image(path)}
    for child in sorted(folder.iterdir()) if deep else []:
        # Names that start with . or @ are the thumbnail stores of desktops and network drives.
        if child.is_dir() and child.name[0] not in ".@" and not is_ours(child) and not NOT_PHOTOS.fullmatch(child.name):
            files |= {f"{child.name}/{name}": path for name, path in image_files(child, deep=True).items()}
    return files


def find_mask(photo: Path, name: str) -> MaskFile | None:
    """As COLMAP, Nerfstudio, RealityScan, Metashape and instant-ngp name them. `name` is its path among the photos."""
    root = photo.absolute().parents[len(PurePosixPath(name).parts) - 1]
    places = [root / folder for folder in MASK_FOLDERS]
    if root.name.startswith("images"):
        places += [
            root.with_name(folder + end) for end in (root.name.removeprefix("images"), "") for folder in MASK_FOLDERS
        ]
    stem = PurePosixPath(name).with_suffix("")
    names = f"{name}.png", f"{stem}.png", name, f"{stem}.jpg", f"{stem}_mask.png"
    found = next(
        (place / each for place in places if place.is_dir() for each in names if (place / each).is_file()), None
    )
    return MaskFile(found) if found else _mask_beside(photo)


def _mask_beside(photo: Path) -> MaskFile | None:
    for name in f"{photo.name}.mask.png", f"{photo.stem}.mask.png", f"{photo.stem}_mask.png":
        if photo.with_name(name).is_file():
            return MaskFile(photo.with_name(name))
    dynamic = photo.with_name(f"dynamic_mask_{photo.stem}.png")
    return MaskFile(dynamic, "leave out") if dynamic.is_file() else None
