"""Cameras and tracks for a capture, by whichever way suits what it came with."""

import json
from dataclasses import asdict, replace

import torch

from geoid_core.errors import GeoidError
from geoid_core.io.lenses import Lens, Posed
from geoid_core.maths.camera import Camera
from geoid_core.maths.tracks import Tracks
from geoid_core.processing.capture.capture import Capture
from geoid_core.processing.capture.layout import FEWEST_VIEWS
from geoid_core.processing.capture.left_out import Cause, leave_out
from geoid_core.processing.geometry import sparse, vggt
from geoid_core.runtime.cache import COSTLY, Arrays, Cache
from geoid_core.runtime.per_view import PerView

FEWEST_POINTS = 30


def place_cameras(
    capture: Capture, estimates: PerView[vggt.Estimate] | None, seed: int, cache: Cache
) -> tuple[list[int], Capture]:
    """The indices of the photos that have cameras, and a capture of those. It has no tracks if any was straightened."""
    photos = capture.photos
    if capture.cameras and capture.tracks and len(capture.tracks.points) >= FEWEST_POINTS:
        return list(range(len(photos))), capture
    key = [photo.digest for photo in photos], capture.cameras, estimates and estimates.key, seed, "any lens"

    def solve() -> Arrays:
        folder = cache.path("colmap", key)
        if capture.cameras:
            poses = dict(enumerate(map(Posed, capture.cameras)))
            tracks = sparse.triangulate(photos, capture.cameras, folder, seed)
        elif estimates:
            poses, tracks = sparse.refine(photos, [estimate.camera for estimate in estimates], folder, seed)
        else:
            poses, tracks = sparse.reconstruct(photos, folder, seed)
        _check(len(poses), len(photos), has_points=bool(estimates) or len(tracks.points) >= FEWEST_POINTS)
        lenses = json.dumps([lens and asdict(lens) for _, lens in poses.values()])
        return {
            "views": torch.tensor(list(poses)),
            "cameras": torch.stack([camera.to_vector() for camera, _ in poses.values()]),
            "lenses": torch.tensor(list(lenses.encode()), dtype=torch.uint8),
            **vars(tracks),
        }

    arrays = cache.arrays(f"{COSTLY}cameras", key, solve)
    views, cameras = arrays.pop("views").tolist(), map(Camera.from_vector, arrays.pop("cameras"))
    lenses = [entry and Lens(**entry) for entry in json.loads(arrays.pop("lenses").numpy().tobytes())]
    unplaced = leave_out((photos[view].name for view in set(range(len(photos))) - set(views)), Cause.UNPLACED)
    placed = replace(capture, photos=[photos[view] for view in views], left_out=capture.left_out + unplaced)
    return views, placed.posed(list(map(Posed, cameras, lenses)), Tracks(**arrays), cache)


def _check(placed: int, offered: int, *, has_points: bool) -> None:
    if placed < max(FEWEST_VIEWS, offered * 2 / 3):
        raise GeoidError(
            f"Only {placed} of {offered} photos could be placed together. Take more photos in smaller steps, so that "
            "each surface is in several. On a turntable, mask all but the object.",
            geometry="vggt",
        )
    if not has_points:
        raise GeoidError(
            "Almost no features line up under the given cameras. Check that they belong to these photos and that "
            "transform_matrix is camera-to-world with OpenGL's axes, or give the photos alone."
        )
