"""A diffusion model as a predictor: it samples many views, on every device at hand."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch

from geoid_core.errors import GeoidError
from geoid_core.imaging import Rgb
from geoid_core.io.photos import Photo, decoding_bytes
from geoid_core.maths.materials import CHANNELS, Maps
from geoid_core.processing.predictors import sampling
from geoid_core.processing.predictors.diffusion import DiffusionModel
from geoid_core.runtime.cache import COSTLY, Arrays, Cache, each_view, fingerprint
from geoid_core.runtime.per_view import PerView
from geoid_core.runtime.team import Team
from geoid_core.runtime.workers import in_threads, torch_threads


class Job(NamedTuple):
    name: str
    photo: Rgb
    seed: int
    guidance: sampling.Guidance | None


@dataclass(frozen=True)
class Sampler:
    model: DiffusionModel
    seed: int
    team: Team

    @property
    def channels(self) -> list[str]:
        return list(CHANNELS)

    @property
    def guidable(self) -> "Sampler":
        return self

    @property
    def resolution(self) -> int:
        return self.model.resolution

    @property
    def _takes_one_core(self) -> bool:
        return self.model.is_small and self.model.device.type == "cpu"

    def check(self, photos: Sequence[Photo]) -> None:
        """A diffusion model takes any photo."""

    def predict(self, photos: Sequence[Photo], cache: Cache) -> PerView[Maps]:
        keys = [(self.model.key, photo.digest, self.seed) for photo in photos]
        return self._sample_all("Predicting materials", photos, keys, cache, lambda view: None)

    def predict_guided(
        self, photos: Sequence[Photo], guidance: Callable[[int], sampling.Guidance], key: object, cache: Cache
    ) -> PerView[Maps]:
        return self._sample_all("Guided sampling", photos, each_view(key, len(photos)), cache, guidance)

    def _sample_all(
        self,
        description: str,
        photos: Sequence[Photo],
        keys: Sequence[object],
        cache: Cache,
        guidance: Callable[[int], sampling.Guidance | None],
    ) -> PerView[Maps]:
        def job(view: int) -> Job:
            photo = photos[view]
            # A photo's noise follows from its content, not from its place in the list or the device that it gets.
            seed = int(fingerprint((self.seed, photo.digest))[:15], 16)
            return Job(photo.name, photo.pixels(max(2 * self.model.resolution, 1600)), seed, guidance(view))

        def compute(views: list[int]) -> Iterator[Arrays]:
            if self._takes_one_core and self.team.size == 1:
                bytes_each = decoding_bytes(photo.size for photo in photos)
                return in_threads(lambda view: self.sample(job(view)), views, bytes_each)
            return self.team.map(self.sample, map(job, views))

        return cache.per_view(description, keys, compute, lambda arrays: arrays["maps"].float(), f"{COSTLY}samples")

    def sample(self, job: Job) -> Arrays:
        try:
            # Also under torchrun, because sums come out the same only on the same number of threads.
            with torch_threads(1) if self._takes_one_core else nullcontext():
                maps = sampling.sample_maps(self.model, job.photo, job.seed, job.guidance)
        except torch.OutOfMemoryError:
            lower = self.model.resolution * 3 // 4
            raise GeoidError("The GPU ran out of memory. The geometry is kept.", resolution=lower) from None
        if not maps.isfinite().all():
            raise GeoidError(f"{self.model.name} gave values that are not numbers for {job.name}.")
        return {"maps": maps.half()}
