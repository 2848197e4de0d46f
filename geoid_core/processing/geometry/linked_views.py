"""The geometry phase: from a capture to cameras, checked depth and the links between views."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from geoid_core.imaging import Rgb, from_pil, size_of
from geoid_core.io.photos import Photo, decoding_bytes
from geoid_core.maths.camera import Camera
from geoid_core.maths.tracks import Tracks
from geoid_core.processing.capture.capture import Capture
from geoid_core.processing.capture.left_out import LeftOut
from geoid_core.processing.capture.panoramas import panoramic_sizes
from geoid_core.processing.geometry import stereo, vggt
from geoid_core.processing.geometry.depth import RawDepth, ViewGeometry
from geoid_core.processing.geometry.pairs import points_seen, rank_neighbours
from geoid_core.processing.geometry.placing import FEWEST_POINTS, place_cameras
from geoid_core.processing.geometry.sky import DepthView
from geoid_core.processing.geometry.verify import verify
from geoid_core.runtime.cache import COSTLY, Arrays, Cache, each_view, weights_key
from geoid_core.runtime.per_view import PerView
from geoid_core.runtime.progress import say
from geoid_core.runtime.workers import in_threads
from geoid_core.settings import Settings

CHECKING_VIEWS = 8


@dataclass(frozen=True)
class LinkedViews:
    photos: list[Photo]
    """Those that have a camera."""
    cameras: list[Camera]
    thumbnails: PerView[Rgb]
    """The photos at the size at which views are compared."""
    geometry: PerView[ViewGeometry]
    neighbours: list[list[int]]
    """For each view, the others that overlap it, the nearest first."""
    tracks: Tracks
    held_out: Tracks
    """Tracks for measuring, which neither depth, guidance nor fusion is given."""
    left_out: list[LeftOut]

    def share_with_depth(self) -> float:
        """Of the pixels that should show a surface."""
        known = expected = 0.0
        for view in range(0, len(self.photos), -(-len(self.photos) // 24)):
            geometry = self.geometry[view]
            known += float((geometry.depth > 0).sum())
            expected += float((self.photos[view].mask(size_of(geometry.depth)) & ~geometry.sky).sum())
        return known / max(expected, 1)


def load_network(settings: Settings, device: torch.device) -> vggt.Network | None:
    """VGGT, or None where geometry is to come from COLMAP."""
    if settings.geometry == "vggt" or (settings.geometry == "auto" and device.type == "cuda" and vggt.is_installed()):
        say("Geometry: VGGT.")
        return vggt.load(settings.vggt_weights, device)
    reason = " (VGGT is not installed)" if device.type == "cuda" else " (VGGT is slow without a GPU)"
    say(f"Geometry: COLMAP and stereo{reason if settings.geometry == 'auto' else ''}.")
    return None


def link_views(
    capture: Capture, network: vggt.Network | None, settings: Settings, cache: Cache, device: torch.device
) -> LinkedViews:
    def estimates_for(photos: list[Photo]) -> PerView[vggt.Estimate] | None:
        return vggt_estimates(network, photos, settings, cache, device) if network else None

    # VGGT knows no panoramas, so COLMAP places those.
    estimates = None if capture.cameras is None and panoramic_sizes(capture.photos) else estimates_for(capture.photos)
    views, placed = place_cameras(capture, estimates, settings.seed, cache)
    if placed.tracks is None:  # SfM found lenses that had to be straightened
        estimates = estimates_for(placed.photos)
        views, placed = place_cameras(placed, estimates, settings.seed, cache)
    photos, cameras, all_tracks = placed.photos, placed.cameras, placed.tracks
    assert cameras and all_tracks
    tracks, held_out = all_tracks.split()
    in_photo_threads = partial(in_threads, bytes_each=decoding_bytes(photo.size for photo in photos))

    def shrink(view: int) -> Arrays:
        return {"rgb": (photos[view].pixels(settings.depth_resolution) * 255).round().byte()}

    thumbnails = cache.per_view(
        "Scaling photos",
        [(photo.digest, settings.depth_resolution) for photo in photos],
        partial(in_photo_threads, shrink),
        lambda arrays: arrays["rgb"] / 255,
    )

    if estimates is None:
        raw = _stereo(cameras, thumbnails, tracks, cache)
    else:
        scale = _spread(cameras) / _spread([estimates[view].camera for view in views])

        def fitted(view: int) -> RawDepth:
            depth = estimates[views[view]].raw.resized(size_of(thumbnails[view]))
            return vggt.fit_to_points(depth, cameras[view], tracks.points_in(view), scale)

        raw = PerView(len(views), fitted, key=(estimates.key, cameras, tracks))
    overlap = tracks if len(tracks.points) >= FEWEST_POINTS else _tracks_from_depth(cameras, raw)
    neighbours = rank_neighbours(cameras, overlap, best_degrees=6)

    def check(view: int) -> Arrays:
        own, *others = (
            DepthView(cameras[v], thumbnails[v], raw[v]) for v in (view, *neighbours[view][:CHECKING_VIEWS])
        )
        size, alpha = size_of(own.raw.depth), photos[view].alpha()
        empty = None if alpha is None else from_pil(alpha, size)[0] < 0.5
        checked, keep = verify(own, others, empty), photos[view].mask(size)
        return {"depth": checked.depth * keep, "confidence": checked.confidence * keep, "sky": checked.sky}

    geometry = cache.per_view(
        "Checking depth",
        each_view((raw.key, thumbnails.key), len(views)),
        partial(in_photo_threads, check),
        lambda a: ViewGeometry(**a),
    )
    return LinkedViews(photos, cameras, thumbnails, geometry, neighbours, tracks, held_out, placed.left_out)


def vggt_estimates(
    network: vggt.Network, photos: list[Photo], settings: Settings, cache: Cache, device: torch.device
) -> PerView[vggt.Estimate]:
    def parse(arrays: Arrays) -> vggt.Estimate:
        return vggt.Estimate(Camera.from_vector(arrays["camera"]), RawDepth(arrays["depth"], arrays["confidence"]))

    def run(_: list[int]) -> Iterator[Arrays]:
        for camera, raw in vggt.estimate(network, photos, settings.vggt_chunk or vggt.chunk_for(device)):
            yield {"camera": camera.to_vector(), **raw._asdict()}

    def stored_in(folder: Path) -> PerView[vggt.Estimate]:
        return Cache(folder).per_view("Running VGGT", each_view(key, len(photos)), run, parse)

    # All or nothing: chunks follow the free memory, and with other chunks the scene has another scale.
    key = [photo.digest for photo in photos], weights_key(settings.vggt_weights), settings.vggt_chunk, vggt.SIDE
    return stored_in(cache.folder(f"{COSTLY}vggt", key, stored_in))


def _stereo(cameras: list[Camera], thumbnails: PerView[Rgb], tracks: Tracks, cache: Cache) -> PerView[RawDepth]:
    sources = rank_neighbours(cameras, tracks, best_degrees=7)

    def match(view: int) -> Arrays:
        depths = cameras[view].project(points_seen(cameras[view], tracks, view))[1]
        views = [view, *sources[view][: stereo.SOURCES]]
        nearest = 0.4 * float(depths.quantile(0.03)) if len(depths) else 1.0
        return stereo.stereo_depth([thumbnails[v] for v in views], [cameras[v] for v in views], nearest)._asdict()

    keys = each_view((thumbnails.key, cameras, tracks), len(cameras))
    return cache.per_view("Stereo", keys, partial(in_threads, match), lambda arrays: RawDepth(**arrays))


def _tracks_from_depth(cameras: list[Camera], raw: PerView[RawDepth]) -> Tracks:
    """One-view tracks, to tell overlap by where a scene has no features to match."""
    parts = [c.world_points(r.depth)[::20, ::20][r.depth[::20, ::20] > 0] for c, r in zip(cameras, raw, strict=True)]
    view = torch.repeat_interleave(torch.tensor([len(part) for part in parts]))
    return Tracks(torch.cat(parts), torch.arange(len(view)), view, torch.zeros(len(view), 2))


def _spread(cameras: list[Camera]) -> float:
    return float(np.linalg.norm(np.std([camera.position for camera in cameras], axis=0))) or 1.0
