"""Samples many views, on every device at hand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from geoid_core.errors import GeoidError
from geoid_core.imaging import Rgb
from geoid_core.io.photos import Photo
from geoid_core.maths.materials import Maps
from geoid_core.processing.predictors import sampling
from geoid_core.processing.predictors.interface import DiffusionPredictor
from geoid_core.runtime.cache import COSTLY, Arrays, Cache, fingerprint
from geoid_core.runtime.per_view import PerView
from geoid_core.runtime.team import Team


class Job(NamedTuple):
    name: str
    photo: Rgb
    seed: int
    guidance: sampling.Guidance | None


@dataclass(frozen=True)
class Sampler:
    predictor: DiffusionPredictor
    seed: int
    team: Team

    def sample_all(
        self,
        description: str,
        photos: Sequence[Photo],
        keys: Sequence[object],
        store: Cache,
        guidance: Callable[[int], sampling.Guidance | None] = lambda view: None,
    ) -> PerView[Maps]:
        def job(view: int) -> Job:
            photo = photos[view]
            # A photo's noise follows from its content, not from its place in the list or the device that it gets.
            seed = int(fingerprint((self.seed, photo.digest))[:15], 16)
            return Job(photo.name, photo.pixels(max(2 * self.predictor.resolution, 1600)), seed, guidance(view))

        def compute(views: list[int]) -> Iterator[Arrays]:
            return self.team.map(self.sample, map(job, views))

        return store.per_view(description, keys, compute, lambda arrays: arrays["maps"].float(), f"{COSTLY}samples")

    def sample(self, job: Job) -> Arrays:
        try:
            maps = sampling.sample_maps(self.predictor, job.photo, job.seed, job.guidance)
        except torch.OutOfMemoryError:
            lower = self.predictor.resolution * 3 // 4
            raise GeoidError(f"The GPU ran out of memory. Try --resolution {lower}; the geometry is kept.") from None
        if not maps.isfinite().all():
            raise GeoidError(f"{self.predictor.name} gave values that are not numbers for {job.name}.")
        return {"maps": maps.half()}
