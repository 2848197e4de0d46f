"""The passes over all views that make them agree: guiding and fusing. Each is kept in the cache view by view."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import torch

from geoid_core.imaging import resize, size_of
from geoid_core.maths.filters import Guide, enlarge, enlarge_maps
from geoid_core.maths.materials import Maps, from_additive, to_additive
from geoid_core.processing.consensus import fusion
from geoid_core.processing.consensus.dense import Observation, Opinion, choose_partners, dense_consensus
from geoid_core.processing.consensus.guidance import InLatentSpace, ThroughTheNetwork
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.consensus.voxels import Voxels, voxel_consensus
from geoid_core.processing.geometry.linked_views import LinkedViews
from geoid_core.processing.predictors.predictor import Guidable
from geoid_core.processing.predictors.sampling import Guidance
from geoid_core.runtime.cache import Arrays, Cache, each_view, fingerprint
from geoid_core.runtime.per_view import PerView
from geoid_core.runtime.workers import in_threads
from geoid_core.settings import Settings

TARGET_ROUNDS, FUSION_ROUNDS = 2, 3
MAPS_AT_ONCE = 30
"""Fusing one view takes as much memory as this many copies of its maps."""
MANY_VIEWS = 100
"""Past this, a view's partners are so small a sample of all that agreement takes one more round to spread."""


@dataclass(frozen=True)
class Prediction:
    """Maps as a model gave them, and what fusion has added since."""

    linked: LinkedViews
    native: PerView[Maps]
    corrections: PerView[fusion.Correction] | None = None

    @property
    def key(self) -> str:
        return fingerprint((self.native.key, self.corrections and self.corrections.key, self.linked.geometry.key))

    def enlarged(self, view: int, guide: Guide, strips: Iterable[slice]) -> Iterator[Maps]:
        """These rows of the maps, at the size of `guide`, which is the view's photo at any size."""
        native = self.native[view]
        # Maps too large for single precision are fine enough to need no guide, which would take several copies of them.
        if native.shape[-1] > guide.size[0] or native.dtype == torch.half:
            native = resize(native, guide.size)
        for rows in strips:
            maps = enlarge_maps(native, guide, rows)
            if self.corrections is not None:
                maps = from_additive(to_additive(maps).add_(enlarge(self.corrections[view].change, guide, rows)))
            yield maps

    def thumbnail(self, view: int) -> Maps:
        return next(self.enlarged(view, Guide(self.linked.thumbnails[view]), [slice(None)]))

    def thumbnails(self) -> PerView[Maps]:
        return PerView(len(self.native), self.thumbnail)


def make_consistent(
    model: Guidable | None, base: Prediction, settings: Settings, store: Cache
) -> tuple[Prediction, Callable[[int], Targets]]:
    """By the method that the settings name. Also gives each view's consensus of the first pass, to show."""
    targets = partial(dense_targets, base.linked, base.thumbnails())
    if settings.consistency == "none":
        return base, targets
    if model is None:
        return fuse(base, store), targets
    if settings.consistency == "paper":
        return guide_by_voxels(model, base, settings, store)
    return fuse(guide_by_fusion(model, base, settings.guidance_window, store), store), targets


def guide_by_voxels(
    model: Guidable, base: Prediction, settings: Settings, store: Cache
) -> tuple[Prediction, Callable[[int], Targets]]:
    """The paper's second pass, and the targets that it was given."""
    linked, pooling = base.linked, (settings.voxel_statistic, settings.reject_outliers)

    @cache
    def voxels() -> Voxels:
        return voxel_consensus(linked.cameras, linked.geometry, base.thumbnails(), *pooling)

    def targets(view: int) -> Targets:
        return voxels().targets(linked.cameras[view], linked.geometry[view])

    def guidance(view: int) -> Guidance:
        return ThroughTheNetwork(targets(view), settings.guidance_window)

    key = "voxels", base.key, settings.guidance_window, pooling
    return Prediction(linked, model.predict_guided(linked.photos, guidance, key, store)), targets


def guide_by_fusion(model: Guidable, base: Prediction, window: float, store: Cache) -> Prediction:
    """A second pass towards the first one, fused."""
    linked, corrections = base.linked, _fusion_rounds("Dense targets", TARGET_ROUNDS, base, store)

    def guidance(view: int) -> Guidance:
        maps, (change, trust) = base.native[view], corrections[view]
        photo = resize(linked.photos[view].pixels(model.resolution), size_of(maps))
        wanted = from_additive(to_additive(maps) + enlarge(change, Guide(photo)))
        return InLatentSpace(Targets(wanted, trust[None]), window)

    key = "fusion", corrections.key, window
    return Prediction(linked, model.predict_guided(linked.photos, guidance, key, store))


def fuse(prediction: Prediction, store: Cache) -> Prediction:
    rounds = FUSION_ROUNDS + (len(prediction.native) > MANY_VIEWS)
    return replace(prediction, corrections=_fusion_rounds("Fusing", rounds, prediction, store))


def dense_targets(linked: LinkedViews, maps: PerView[Maps], view: int) -> Targets:
    partners = [
        Opinion.of(_observed(linked, maps[other], other)) for other in choose_partners(linked.neighbours[view], 0)
    ]
    return dense_consensus(_observed(linked, maps[view], view), partners)


def _observed(linked: LinkedViews, maps: Maps, view: int) -> Observation:
    return Observation(linked.cameras[view], linked.geometry[view], linked.thumbnails[view], maps)


def _fusion_rounds(description: str, rounds: int, prediction: Prediction, store: Cache) -> PerView[fusion.Correction]:
    for turn in range(rounds):
        corrections = _fusion_round(f"{description} {turn + 1} of {rounds}", turn, prediction, store)
        prediction = replace(prediction, corrections=corrections)
    return corrections


def _fusion_round(description: str, turn: int, prediction: Prediction, store: Cache) -> PerView[fusion.Correction]:
    linked, count = prediction.linked, len(prediction.native)

    def observe(view: int) -> Arrays:
        maps = prediction.thumbnail(view)
        return {"maps": maps, "texels": Opinion.of(_observed(linked, maps, view)).texels}

    def correct_all(views: list[int]) -> Iterator[Arrays]:
        with store.spilled(in_threads(observe, range(count), 2 * prediction.native[0].nbytes)) as observed:
            yield from in_threads(partial(correct, observed), views, MAPS_AT_ONCE * observed[0]["maps"].nbytes)

    def correct(observed: PerView[Arrays], view: int) -> Arrays:
        partners = choose_partners(linked.neighbours[view], turn)
        opinions = [Opinion(linked.cameras[other], observed[other]["texels"]) for other in partners]
        own = _observed(linked, observed[view]["maps"], view)
        # The correction is smoothed, so half of the pixels each turn are enough.
        change, trust = fusion.correct(own.maps, dense_consensus(own, opinions, turn), own.photo)
        so_far = prediction.corrections[view].change if prediction.corrections else 0
        return {"change": (so_far + change).half(), "trust": trust.half()}

    def parse(arrays: Arrays) -> fusion.Correction:
        return fusion.Correction(arrays["change"].float(), arrays["trust"].float())

    return store.per_view(description, each_view(prediction.key, count), correct_all, parse)
