"""Photos to a dataset with consistent material maps: the phases in order."""

from pathlib import Path

from geoid_core.dataset import folder
from geoid_core.processing.capture.sources import find_source, read_capture
from geoid_core.processing.consensus.passes import Prediction, make_consistent
from geoid_core.processing.geometry.linked_views import link_views, load_network
from geoid_core.processing.predictors.loading import load_predictor, load_sampler
from geoid_core.processing.summary import Summary
from geoid_core.processing.writer import Outcome, write_dataset
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.devices import own_device
from geoid_core.runtime.files import AnyPath, naming_a_full_disk
from geoid_core.runtime.heap import keep_freed_memory
from geoid_core.runtime.progress import console
from geoid_core.runtime.team import Team, join_team
from geoid_core.settings import Settings


def process(
    data: AnyPath, output: AnyPath | None = None, settings: Settings = Settings(), *, overwrite: bool = False
) -> Summary:
    """Makes a dataset of a capture, by default in its folder's `geoid/`. Under torchrun, every process calls this.

    Called again, it redoes only what has changed. `overwrite` lets it replace files of the dataset that you changed.
    """
    with join_team() as team:
        settings = team.agree_on(settings)
        if team.rank > 0:
            console.quiet = True
            sampler = None if settings.maps else load_sampler(settings, own_device(), team)
            return team.serve(sampler.sample if sampler else lambda job: None)

        source = find_source(Path(data))
        destination = Path(output) if output else (source if source.is_dir() else source.parent) / "geoid"
        folder.refuse_inputs_inside(destination, [source, Path(settings.maps or source)])
        with naming_a_full_disk(destination), folder.claim(destination) as cache_folder:
            if not output:
                folder.refuse_another_source(destination, source)
            if not overwrite:
                folder.refuse_hand_edits(destination)
            summary = _run_phases(source, destination, settings, Cache(cache_folder), team, overwrite)
        team.dismiss(summary)
        return summary


def _run_phases(source: Path, output: Path, settings: Settings, cache: Cache, team: Team, overwrite: bool) -> Summary:
    keep_freed_memory()
    device = own_device()
    predictor = load_predictor(settings, device, team)
    network = load_network(settings, device)

    capture = read_capture(source, cache, settings.video_frames)
    folder.refuse_inputs_inside(output, [photo.path for photo in capture.photos])
    predictor.check(capture.photos)

    linked = link_views(capture, network, settings, cache, device)
    base = Prediction(linked, predictor.predict(linked.photos, cache))
    result, consensus = make_consistent(predictor.guidable, base, settings, cache)

    outcome = Outcome(base, result, consensus, predictor.channels, capture.splits, "vggt" if network else "colmap")
    summary = write_dataset(outcome, settings, output, cache, overwrite=overwrite)
    cache.drop_unused()
    return summary
