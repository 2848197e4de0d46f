"""The last phase: measures the result, and writes it out with its report."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from geoid_core.dataset.folder import publish
from geoid_core.dataset.reader import read_dataset
from geoid_core.dataset.splits import Splits
from geoid_core.maths.up import estimate_up
from geoid_core.processing.consensus.metrics import measure
from geoid_core.processing.consensus.passes import Prediction
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.dataset_files import shareable, write_cloud, write_frames, write_index
from geoid_core.processing.geometry.cloud import dense_cloud
from geoid_core.processing.report import write_report
from geoid_core.processing.summary import Summary
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.progress import listed, warn
from geoid_core.settings import Settings


class Outcome(NamedTuple):
    base: Prediction
    """Each view on its own."""
    result: Prediction
    consensus: Callable[[int], Targets]
    channels: list[str]
    splits: Splits
    geometry_source: str


def write_dataset(outcome: Outcome, settings: Settings, output: Path, cache: Cache, *, overwrite: bool) -> Summary:
    """It is put together in the cache, and enters `output` only when it is whole."""
    linked, channels = outcome.result.linked, outcome.channels
    maps = outcome.base.thumbnails(), outcome.result.thumbnails()
    before, after = (measure(stage, linked.held_out, channels) for stage in maps)
    cloud = dense_cloud(linked.cameras, linked.geometry, linked.thumbnails)
    about = {
        "up": estimate_up(linked.cameras, cloud.normals).tolist(),
        "settings": shareable(settings),
        "model": {"predictor": settings.predictor, "geometry": outcome.geometry_source},
        "figures": {name: {"before": before[name]._asdict(), "after": after[name]._asdict()} for name in before},
    }
    staged = cache.path("dataset", (outcome.result.key, [photo.name for photo in linked.photos]))
    frames = write_frames(staged, outcome.result, channels)
    write_index(staged, frames, outcome.splits, about)
    write_cloud(staged, cloud)

    offered = len(linked.photos) + sum(len(group.names) for group in linked.left_out)
    headline = (
        f"{len(linked.photos)} of {offered} photos; predictor {settings.predictor}, "
        f"geometry {outcome.geometry_source}, consistency {settings.consistency}."
    )
    dataset = read_dataset(staged)
    held_out = [dataset.frames[frame].name for frame in dataset.held_out_frames(dataset.training_frames())]
    summary = Summary(output, headline, before, after, linked.left_out, held_out, linked.share_with_depth())
    write_report(staged / "report.html", summary, linked, maps, outcome.consensus, channels)

    if kept := publish(staged, output, overwrite=overwrite):
        warn(f"Kept as you retouched them: {listed(kept)}. Delete one to have it made anew.")
    return summary
