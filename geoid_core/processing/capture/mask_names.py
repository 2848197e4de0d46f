"""Where COLMAP, Nerfstudio, RealityScan, Metashape and instant-ngp keep a photo's mask. Case and format are free."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from geoid_core.io.photos import PHOTO_FOLDERS, MaskFile, is_image
from geoid_core.runtime.progress import warn

MASK_FOLDERS = "masks", "mask"
LEAVES_OUT = "dynamic_mask_"
"""instant-ngp's are white where the photo is not to be used."""


def masks_among(pictures: Collection[Path]) -> set[Path]:
    names = {(picture.parent, stem) for picture in pictures for stem in _stems_beside(picture)}
    return {picture for picture in pictures if (picture.parent, picture.stem.casefold()) in names}


def find_masks(photos: dict[str, Path]) -> dict[str, MaskFile]:
    """By the photos' names, which are their paths below the folder of photos."""
    listing, folders_near = cache(_pictures_by_stem), cache(_mask_folders)
    are_distinct = len({photo.stem for photo in photos.values()}) == len(photos)
    found, folders = {}, set()
    for name, photo in photos.items():
        subfolder = PurePosixPath(name).parent
        near = folders_near(photo.absolute().parents[len(subfolder.parts)])
        folders.update(near)
        places = [folder / subfolder for folder in near] + (near if are_distinct else [])
        wanted = [(place, stem) for place in places for stem in _stems_apart(photo)]
        wanted += [(photo.parent, stem) for stem in _stems_beside(photo)]
        if file := next(filter(None, (listing(place).get(stem) for place, stem in wanted)), None):
            found[name] = MaskFile(file, "leave out" if file.name.startswith(LEAVES_OUT) else "keep", may_be_soft=True)
    if not found and (unused := next(filter(listing, sorted(folders)), None)):
        warn(f"No mask in {unused} is named after a photo, so none is used.")
    return found


def _stems_beside(photo: Path) -> list[str]:
    name, stem = photo.name.casefold(), photo.stem.casefold()
    return [f"{name}.mask", f"{stem}.mask", f"{stem}_mask", LEAVES_OUT + stem]


def _stems_apart(photo: Path) -> list[str]:
    return [photo.name.casefold(), photo.stem.casefold(), *_stems_beside(photo)]


def _mask_folders(root: Path) -> list[Path]:
    """Among the photos, or beside their folder. masks_4/ goes with images_4/."""
    folders = list(_subfolders(root, MASK_FOLDERS))
    if (name := root.name.casefold()) in (*PHOTO_FOLDERS, "photos"):
        for ending in dict.fromkeys([name.removeprefix("images"), ""]):
            folders += _subfolders(root.parent, [folder + ending for folder in MASK_FOLDERS])
    return folders


def _subfolders(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    return (child for child in sorted(folder.iterdir()) if child.name.casefold() in names and child.is_dir())


def _pictures_by_stem(folder: Path) -> dict[str, Path]:
    return {path.stem.casefold(): path for path in sorted(folder.glob("*")) if is_image(path)}
