"""`geoid process`, which is also `ns-process-data geoid`."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import FlagCreatePairsOff

from geoid_core.errors import GeoidError, WeightsUnavailable
from geoid_core.runtime.progress import say, warn
from geoid_core.settings import Consistency, GeometrySource, PredictorName, Settings, load_settings
from geoid_ns.failures import as_flags, one_line_failures
from geoid_ns.options import Unset

if TYPE_CHECKING:
    from geoid_core.processing.summary import Summary


@dataclass
class Process:
    """Turn photos into a dataset with albedo, roughness and metallicity maps that agree across views."""

    data: Path
    """A folder of photos, a folder holding images/, videos, a Nerfstudio dataset or a COLMAP project."""
    output_dir: Unset[Path] = None
    """Where the dataset goes. Default: geoid/ inside the scene's folder."""
    config: Unset[str] = None
    """A preset (paper, quality, fast, preview) or a YAML file of settings. Flags override it."""
    predictor: Unset[PredictorName] = None
    """The single-view model. Default: marigold. rgbx is non-commercial; lite is bundled; maps reads --maps."""
    weights: Unset[str] = None
    """The predictor's weights, as a Hugging Face id or a folder."""
    maps: Unset[str] = None
    """With --predictor maps: a folder holding albedo/, roughness/ and metallicity/, named like the photos."""
    steps: Unset[int] = None
    """Denoising steps. Default: the model's own."""
    resolution: Unset[int] = None
    """The long side at which the model works. Maps always come out at the photo's size."""
    geometry: Unset[GeometrySource] = None
    """Default: auto, which is VGGT where it is installed and there is a GPU, else COLMAP."""
    consistency: Unset[Consistency] = None
    """Default: full. paper is the published method; none is the base model."""
    seed: Unset[int] = None
    """Default: 0."""
    overwrite: FlagCreatePairsOff[bool] = False
    """Replace files of the dataset that you have changed since it was written."""

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.pipeline import process

            flags = {name: value for name, value in vars(self).items() if value is not None and name != "overwrite"}
            changes = {name: value for name, value in flags.items() if name not in ("data", "output_dir", "config")}
            settings = (load_settings(self.config) if self.config else Settings()).updated(changes, "the command")
            try:
                summary = process(self.data, self.output_dir, settings, overwrite=self.overwrite)
            except WeightsUnavailable as error:
                same = {name: value for name, value in flags.items() if name != "weights"}
                raise GeoidError(
                    f"{error} With a copy in a folder, run `{_command(same | {'weights': 'FOLDER'})}`; "
                    f"to try the small bundled model, `{_command(same | {'predictor': 'lite'})}`."
                ) from error
            _tell(summary)


def _tell(summary: "Summary") -> None:
    if summary.lacks_depth:
        say(f"\nWritten, but with almost no depth: {summary.headline}", "bold yellow")
    else:
        say(f"\nDone: {summary.headline}", "bold green")
    if summary.before:
        say(f"  {'':<12} {'Disagreement between views':<28}Contrast")
    else:
        say("Too few features were matched to measure agreement.")
    for channel, before in summary.before.items():
        after = summary.after[channel]
        say(f"  {channel:<12} {_change(before.mad, after.mad):<28}{_change(before.contrast, after.contrast)}")
    for note in summary.notes():
        warn(note)
    say(f"Report: {summary.output / 'report.html'}")
    say(f"Next:   {shlex.join(['ns-train', 'geoid-splat', '--data', str(summary.output)])}")


def _change(before: float, after: float) -> str:
    share = f" ({after / before - 1:+.0%})" if before >= 0.001 else ""
    return f"{before:.4f} -> {after:.4f}{share}"


def _command(flags: dict[str, object]) -> str:
    return shlex.join(["ns-process-data", "geoid", *as_flags(flags)])
