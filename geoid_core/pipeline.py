"""Photos to a dataset with consistent material maps: the phases in order."""

from pathlib import Path

from geoid_core.dataset import folder
from geoid_core.dataset.reader import read_dataset
from geoid_core.maths.materials import CHANNELS
from geoid_core.maths.up import estimate_up
from geoid_core.processing import writer
from geoid_core.processing.capture.sources import find_source, read_capture
from geoid_core.processing.consensus import passes
from geoid_core.processing.consensus.metrics import measure
from geoid_core.processing.geometry.cloud import dense_cloud
from geoid_core.processing.geometry.linked_views import link_views, load_network
from geoid_core.processing.predictors.given_maps import GivenMaps
from geoid_core.processing.predictors.loading import load_model
from geoid_core.processing.predictors.sampler import Sampler
from geoid_core.processing.report import write_report
from geoid_core.processing.summary import Summary
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.devices import own_device
from geoid_core.runtime.progress import console, listed, say, warn
from geoid_core.runtime.team import Team, join_team
from geoid_core.settings import Settings


def process(
    data: Path, output: Path | None = None, settings: Settings = Settings(), *, overwrite: bool = False
) -> Summary:
    """Raises GeoidError for anything that the user can put right. Under torchrun, every process calls this."""
    with join_team() as team:
        settings = team.agree_on(settings)
        if team.rank > 0:
            console.quiet = True
            sampler = _load_sampler(settings, team)
            return team.serve(sampler.sample if sampler else lambda job: None)
        summary = _run_phases(find_source(data), output, settings, team, overwrite)
        team.dismiss(summary)
        return summary


def _load_sampler(settings: Settings, team: Team) -> Sampler | None:
    if not (model := load_model(settings, own_device())):
        return None
    if team.size > 1:
        say(f"Sampling on {team.size} processes.")
    return Sampler(model, settings.seed, team)


def _run_phases(data: Path, chosen_output: Path | None, settings: Settings, team: Team, overwrite: bool) -> Summary:
    output, device = chosen_output or (data if data.is_dir() else data.parent) / "geoid", own_device()
    folder.refuse_inputs_inside(output, [data, Path(settings.maps or data)])
    with folder.claim(output) as cache_folder:
        if not chosen_output:
            folder.refuse_another_source(output, data)
        if not overwrite:
            folder.refuse_hand_edits(output)
        sampler, network = _load_sampler(settings, team), load_network(settings, device)

        cache = Cache(cache_folder)
        capture = read_capture(data, cache, settings.video_frames)
        folder.refuse_inputs_inside(output, [photo.path for photo in capture.photos])
        source = sampler or GivenMaps(Path(str(settings.maps)), capture.photos)

        linked = link_views(capture, network, settings, cache, device)

        base = passes.predict(source, linked, cache)
        result, targets = passes.make_consistent(source, base, settings, cache)

        channels = source.channels if isinstance(source, GivenMaps) else list(CHANNELS)
        maps = base.thumbnails(), result.thumbnails()
        before, after = (measure(stage, linked.held_out, channels) for stage in maps)
        cloud = dense_cloud(linked.cameras, linked.geometry, linked.thumbnails)
        geometry = "vggt" if network else "colmap"
        offered = len(linked.photos) + sum(len(group.names) for group in linked.left_out)
        headline = (
            f"{len(linked.photos)} of {offered} photos; predictor {settings.predictor}, "
            f"geometry {geometry}, consistency {settings.consistency}."
        )
        about = {
            "up": estimate_up(linked.cameras, cloud.normals).tolist(),
            "settings": writer.shareable(settings),
            "model": {"predictor": settings.predictor, "geometry": geometry},
            "figures": {name: {"before": before[name]._asdict(), "after": after[name]._asdict()} for name in before},
        }

        staged = cache.path("dataset", (result.key, [photo.name for photo in linked.photos]))
        frames = writer.write_frames(staged, result, channels)
        writer.write_cloud(staged, cloud)
        writer.write_index(staged, frames, capture.splits, about)
        dataset = read_dataset(staged)
        held_out = [dataset.frames[frame].name for frame in dataset.held_out_frames(dataset.training_frames())]
        summary = Summary(output, headline, before, after, linked.left_out, held_out)
        write_report(staged / "report.html", summary, linked, maps, targets, channels)
        if kept := folder.publish(staged, output, overwrite=overwrite):
            warn(f"Kept as you retouched them: {listed(kept)}. Delete one to have it made anew.")
        cache.drop_unused()
    return summary
