"""The passes over all views: predict, guide and fuse. Each is kept in the cache view by view."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import torch

from geoid_core.consensus import fusion, sampling
from geoid_core.consensus.targets import Targets
from geoid_core.consensus.voxels import Voxels, voxel_consensus
from geoid_core.dataset.cache import Arrays, Cache, PerView, each_view, fingerprint
from geoid_core.errors import GeoidError
from geoid_core.filters import enlarge, enlarge_maps
from geoid_core.geometry.scene import Scene
from geoid_core.imaging import Rgb, resize, size_of
from geoid_core.materials import Maps, from_additive, to_additive
from geoid_core.predictors.given_maps import GivenMaps
from geoid_core.predictors.interface import DiffusionPredictor
from geoid_core.predictors.loading import Predictor
from geoid_core.settings import Settings
from geoid_core.workers import in_threads

TARGET_ROUNDS, FUSION_ROUNDS = 2, 3


@dataclass(frozen=True)
class Prediction:
    """Maps as a model gave them, and what fusion has added since."""

    scene: Scene
    native: PerView[Maps]
    corrections: PerView[fusion.Correction] | None = None

    @property
    def key(self) -> str:
        return fingerprint((self.native.key, self.corrections and self.corrections.key, self.scene.geometry.key))

    def maps(self, view: int, photo: Rgb) -> Maps:
        """At the size of `photo`, which is the view's photo at any size."""
        maps = enlarge_maps(self.native[view], photo)
        if self.corrections is None:
            return maps
        return from_additive(to_additive(maps).add_(enlarge(self.corrections[view].change, photo)))

    def thumbnails(self) -> PerView[Maps]:
        return PerView(len(self.native), lambda view: self.maps(view, self.scene.thumbnails[view]))


def predict(predictor: Predictor, scene: Scene, settings: Settings, store: Cache) -> Prediction:
    """Every view on its own."""
    if isinstance(predictor, GivenMaps):
        return Prediction(scene, predictor.of(scene.photos))
    keys = [(predictor.key, photo.digest, settings.seed) for photo in scene.photos]
    return _sample_all("Predicting materials", keys, lambda view: None, predictor, scene, settings, store)


def make_consistent(
    predictor: Predictor, base: Prediction, settings: Settings, store: Cache
) -> tuple[Prediction, Callable[[int], Targets]]:
    """By the method that the settings name. Also gives each view's consensus of the first pass, to show."""
    targets = partial(dense_targets, base.scene, base.thumbnails())
    if settings.consistency == "none":
        return base, targets
    if isinstance(predictor, GivenMaps):
        return fuse(base, store), targets
    if settings.consistency == "paper":
        return guide_by_voxels(predictor, base, settings, store)
    return fuse(guide_by_fusion(predictor, base, settings, store), store), targets


def guide_by_voxels(
    predictor: DiffusionPredictor, base: Prediction, settings: Settings, store: Cache
) -> tuple[Prediction, Callable[[int], Targets]]:
    """The paper's second pass, and the targets that it was given."""
    scene = base.scene

    @cache
    def voxels() -> Voxels:
        maps = base.thumbnails()
        return voxel_consensus(scene.cameras, scene.geometry, maps, settings.voxel_statistic, settings.reject_outliers)

    def targets(view: int) -> Targets:
        return voxels().targets(scene.cameras[view], scene.geometry[view])

    key = base.key, settings.guidance_window, settings.voxel_statistic, settings.reject_outliers
    keys = each_view(("voxels", key), len(scene.photos))
    guided = _sample_all(
        "Guided sampling", keys, lambda v: sampling.through_the_network(targets(v)), predictor, scene, settings, store
    )
    return guided, targets


def guide_by_fusion(predictor: DiffusionPredictor, base: Prediction, settings: Settings, store: Cache) -> Prediction:
    """A second pass towards the first one, fused."""
    corrections = _fusion_rounds("Dense targets", TARGET_ROUNDS, base, store)

    def guidance(view: int) -> sampling.Guidance:
        maps, (change, trust) = base.native[view], corrections[view]
        photo = resize(base.scene.photos[view].pixels(predictor.resolution), size_of(maps))
        return sampling.in_latent_space(Targets(from_additive(to_additive(maps) + enlarge(change, photo)), trust[None]))

    keys = each_view(("fusion", corrections.key, settings.guidance_window), len(corrections))
    return _sample_all("Guided sampling", keys, guidance, predictor, base.scene, settings, store)


def fuse(prediction: Prediction, store: Cache) -> Prediction:
    return replace(prediction, corrections=_fusion_rounds("Fusing", FUSION_ROUNDS, prediction, store))


def dense_targets(scene: Scene, maps: PerView[Maps], view: int, turn: int = 0) -> Targets:
    views = view, *fusion.choose_partners(scene.neighbours[view], turn)
    own, *others = (fusion.View(scene.cameras[v], scene.geometry[v], maps[v]) for v in views)
    return fusion.dense_consensus(own, others)


def _fusion_rounds(description: str, rounds: int, prediction: Prediction, store: Cache) -> PerView[fusion.Correction]:
    for turn in range(rounds):
        corrections = _fusion_round(f"{description} {turn + 1} of {rounds}", turn, prediction, store)
        prediction = replace(prediction, corrections=corrections)
    return corrections


def _fusion_round(description: str, turn: int, prediction: Prediction, store: Cache) -> PerView[fusion.Correction]:
    scene, maps = prediction.scene, prediction.thumbnails()

    def correct(view: int) -> Arrays:
        change, trust = fusion.correct(maps[view], dense_targets(scene, maps, view, turn), scene.thumbnails[view])
        so_far = prediction.corrections[view].change if prediction.corrections else 0
        return {"change": (so_far + change).half(), "trust": trust.half()}

    def parse(arrays: Arrays) -> fusion.Correction:
        return fusion.Correction(arrays["change"].float(), arrays["trust"].float())

    return store.per_view(description, each_view(prediction.key, len(maps)), partial(in_threads, correct), parse)


def _sample_all(
    description: str,
    keys: list,
    guidance: Callable[[int], sampling.Guidance | None],
    predictor: DiffusionPredictor,
    scene: Scene,
    settings: Settings,
    store: Cache,
) -> Prediction:
    def compute(views: list[int]) -> Iterator[Arrays]:
        for view in views:
            photo = scene.photos[view]
            # A photo's noise follows from its content, not from its place in the list.
            seed = int(fingerprint((settings.seed, photo.digest))[:15], 16)
            pixels = photo.pixels(max(2 * predictor.resolution, 1600))
            try:
                maps = sampling.sample_maps(predictor, pixels, seed, guidance(view), settings.guidance_window)
            except torch.OutOfMemoryError:
                lower = predictor.resolution * 3 // 4
                raise GeoidError(f"The GPU ran out of memory. Try --resolution {lower}; work so far is kept.") from None
            if not maps.isfinite().all():
                raise GeoidError(f"{predictor.name} gave values that are not numbers for {photo.name}.")
            yield {"maps": maps.half()}

    return Prediction(scene, store.per_view(description, keys, compute, lambda arrays: arrays["maps"].float()))
