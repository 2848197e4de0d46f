"""Which photos are trained on, and which are held out to measure on."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from geoid_core.errors import GeoidError
from geoid_core.io.json_files import Json
from geoid_core.io.photos import locate_photo
from geoid_core.runtime.progress import listed, warn

Splits = dict[str, list[Path]]
"""The photos that a transforms.json lists as "train", "val" or "test", for the lists that it has."""

HELD_OUT_SHARE = 0.1


def read_splits(transforms: Json, index: Path, photos: Iterable[Path]) -> Splits:
    """`photos` are those of the frames. A list that names none of them is a mistake, and is never taken for no list."""
    known = {photo.resolve(): photo for photo in photos}
    splits = {}
    for split in ("train", "val", "test"):
        key = f"{split}_filenames"
        if (names := transforms.get(key)) is None:
            continue
        if not isinstance(names, list):
            raise GeoidError(f"{key} in {index} must be a list of the frames' file paths.")
        located = {str(name): locate_photo(index.parent, name) for name in names}
        matched = {name: known[file.resolve()] for name, file in located.items() if file and file.resolve() in known}
        unmatched = located.keys() - matched.keys()
        if not matched and (unmatched or split == "train"):
            example = f"It has {listed(unmatched, 3)}" if unmatched else "It is empty"
            raise GeoidError(f"{key} in {index} names none of the frames' photos. {example}.")
        if unmatched:
            warn(f"{key} in {index} names photos that no frame has: {listed(unmatched)}")
        splits[split] = list(matched.values())
    return splits


def training_frames(photos: Sequence[Path], splits: Splits, held_out_share: float) -> list[int]:
    """Those that the lists name or leave over; with no lists, all but an evenly spaced share."""
    if "train" in splits:
        chosen = set(splits["train"])
    elif splits:
        chosen = set(photos).difference(*splits.values())
    else:
        count = int(len(photos) * held_out_share + 1e-6)
        chosen = set(photos) - {photos[int((k + 0.5) * len(photos) / count)] for k in range(count)}
    if not chosen:
        raise GeoidError("Every photo is held out, so there is none to train on.")
    return [frame for frame, photo in enumerate(photos) if photo in chosen]


def held_out_frames(photos: Sequence[Path], splits: Splits, split: str, trained: Iterable[int]) -> list[int]:
    """Those of the "val" or "test" list, or else of the other one, or else all: never one that was trained on."""
    candidates = set(splits.get(split) or splits.get("val") or splits.get("test") or photos)
    seen = set(trained)
    return [frame for frame, photo in enumerate(photos) if photo in candidates and frame not in seen]
