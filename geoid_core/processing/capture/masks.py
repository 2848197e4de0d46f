"""Gives photos the masks that lie near them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from geoid_core.errors import GeoidError
from geoid_core.imaging import same_shape
from geoid_core.io.photos import UNREADABLE, Photo, file_digest
from geoid_core.processing.capture.mask_names import find_masks
from geoid_core.runtime.progress import say

JUDGED = 12
OPEN_BORDER = 0.1
LARGEST_OBJECT = 0.6
"""Shares of a picture's border and of its area."""


def with_found_masks(photos: Sequence[Photo], files: dict[str, Path]) -> list[Photo]:
    """`files` are the user's, by name. A photo that has a mask already keeps it."""
    found = find_masks({photo.name: files[photo.name] for photo in photos if not photo.mask_file})
    masked = {photo.name: photo.with_mask(mask) for photo in photos if (mask := found.get(photo.name))}
    for photo in masked.values():
        _check(photo)
    if masked and _outline_an_object(list(masked.values())):
        say(f"Using {len(masked)} masks. They outline an object, so all round it is taken as empty.")
        masked = {
            photo.name: photo.with_mask(mask._replace(meaning="object"))
            for photo in photos
            if (mask := found.get(photo.name))
        }
    elif masked:
        say(f"Using {len(masked)} masks. What they hide is left out.")
    return [masked.get(photo.name, photo) for photo in photos]


def _check(photo: Photo) -> None:
    assert photo.mask_file
    try:
        size = photo.given_mask().size
    except UNREADABLE as error:
        raise GeoidError(f"The mask {photo.mask_file.path} cannot be read.") from error
    if not same_shape(size, photo.size):
        raise GeoidError("The mask {} is {}×{} for a photo of {}×{}.".format(photo.mask_file.path, *size, *photo.size))


def _outline_an_object(photos: Sequence[Photo]) -> bool:
    """As on a turntable. Masks of passers-by keep the border, and that of a fisheye's circle is always the same."""
    judged = photos[:: -(-len(photos) // JUDGED)]
    files = [photo.mask_file for photo in judged if photo.mask_file]
    if any(file.meaning != "keep" for file in files) or len({file_digest(file.path) for file in files}) == 1:
        return False
    masks = np.array([photo.mask((64, 64)).numpy() for photo in judged])
    border = np.concatenate([masks[:, [0, -1]], masks[:, :, [0, -1]].swapaxes(1, 2)], 1)
    return bool(border.mean() < OPEN_BORDER and masks.mean() < LARGEST_OBJECT)
