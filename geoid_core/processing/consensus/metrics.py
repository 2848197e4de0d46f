"""How well views agree, with the two figures that expose agreement bought by greying out or blurring."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from geoid_core.imaging import sample
from geoid_core.maths.materials import CHANNELS, Maps
from geoid_core.maths.tracks import Tracks
from geoid_core.processing.consensus.statistics import median_deviation, weighted_median

SHORTEST_TRACK, FEWEST_TRACKS = 3, 10


class Agreement(NamedTuple):
    mad: float
    """Mean over tracks of the median absolute deviation across views."""
    contrast: float
    """Standard deviation of the tracks' medians."""
    detail: float
    """Mean absolute difference between neighbouring pixels."""


def long_tracks(tracks: Tracks) -> Tracks:
    return tracks.where(tracks.point.bincount()[tracks.point] >= SHORTEST_TRACK)


def measure(maps: Sequence[Maps], tracks: Tracks, channels: Sequence[str]) -> dict[str, Agreement]:
    """Empty where there are too few tracks to say."""
    tracks = long_tracks(tracks)
    if len(tracks.points) < FEWEST_TRACKS:
        return {}
    values, detail = torch.zeros(len(tracks.uv), 5), torch.zeros(5)
    for view, image in enumerate(maps):
        values[tracks.view == view] = sample(image, tracks.uv[tracks.view == view]).T
        detail += sum(image.diff(dim=axis).abs().mean((1, 2)) for axis in (1, 2)) / (2 * len(maps))
    centres = weighted_median(values, torch.ones(len(values)), tracks.point)
    figures = median_deviation(values, centres, tracks.point).mean(0), centres.std(0), detail
    return {name: Agreement(*(float(figure[CHANNELS[name]].mean()) for figure in figures)) for name in channels}
