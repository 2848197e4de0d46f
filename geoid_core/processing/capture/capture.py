"""A capture's photos and cameras, with every special lens made a pinhole."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from geoid_core.errors import GeoidError
from geoid_core.io.lenses import Lens, Posed
from geoid_core.io.photos import MaskFile, Origin, Photo, decoding_bytes
from geoid_core.io.straightening import cuts_of, is_too_wide
from geoid_core.maths.camera import Camera
from geoid_core.maths.tracks import Tracks
from geoid_core.processing.capture.layout import FEWEST_VIEWS, MOST_VIEWS
from geoid_core.processing.capture.left_out import LeftOut
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.files import atomic
from geoid_core.runtime.progress import track
from geoid_core.runtime.workers import in_threads


@dataclass(frozen=True)
class Capture:
    photos: list[Photo]
    cameras: list[Camera] | None = None
    tracks: Tracks | None = None
    splits: dict[str, list[Path]] = field(default_factory=dict)
    """Nerfstudio's lists of photos, by "train", "val" and "test"."""
    left_out: list[LeftOut] = field(default_factory=list)

    def posed(self, poses: Sequence[Posed], tracks: Tracks | None, cache: Cache) -> "Capture":
        """With these cameras, which fit the upright photos. Straightening any photo costs the tracks."""
        lenses = [lens or (Lens.of(camera) if is_too_wide(camera) else None) for camera, lens in poses]
        if not any(lenses):
            return replace(self, cameras=[pose.camera for pose in poses], tracks=tracks)

        def views_of(index: int) -> list[tuple[Photo, Camera]]:
            photo, camera, lens = self.photos[index], poses[index].camera, lenses[index]
            return _straightened(photo, camera, lens, cache) if lens else [(photo, camera)]

        indices = range(len(self.photos))
        bytes_each = decoding_bytes(photo.size for photo in self.photos)
        groups = list(track(in_threads(views_of, indices, bytes_each), "Straightening photos", len(indices)))
        paths = {photo.path: [view.path for view, _ in views] for photo, views in zip(self.photos, groups, strict=True)}
        splits = {
            split: [path for file in files for path in paths.get(file, [])] for split, files in self.splits.items()
        }
        photos, cameras = map(list, zip(*(view for views in groups for view in views), strict=True))
        check_count(len(photos))
        return Capture(photos, cameras, None, splits, self.left_out)


def check_count(count: int) -> None:
    if not FEWEST_VIEWS <= count <= MOST_VIEWS:
        raise GeoidError(f"A capture needs between {FEWEST_VIEWS} and {MOST_VIEWS} photos; this one has {count}.")


def _straightened(photo: Photo, camera: Camera, lens: Lens, cache: Cache) -> list[tuple[Photo, Camera]]:
    cuts = cuts_of(lens, photo.size)
    suffix = ".png" if photo.transparent else ".jpg"
    has_mask = photo.mask_file is not None and photo.mask_file.meaning != "object"

    def fill(folder: Path) -> None:
        image = photo.image()
        if alpha := photo.alpha():
            image.putalpha(alpha)
        for index, cut in enumerate(cuts):
            with atomic(folder / f"{index}{suffix}") as partial:
                cut(image).save(partial, quality=98, subsampling=0, compress_level=1)
            if has_mask:
                cut(photo.given_mask()).point(lambda value: 255 * (value > 200)).save(folder / f"{index}.mask.png")

    folder, views = cache.folder("straightened", (photo.digest, cuts), fill), []
    for index, cut in enumerate(cuts):
        name = photo.name if len(cuts) == 1 else f"{PurePosixPath(photo.name).with_suffix('')}_{index}{suffix}"
        view = replace(Photo.open(folder / f"{index}{suffix}", name), origin=Origin(photo, cut))
        view = view.with_mask(MaskFile(folder / f"{index}.mask.png")) if has_mask else view
        views.append((view, replace(cut.view, world_from_camera=camera.world_from_camera @ cut.view.world_from_camera)))
    return views
