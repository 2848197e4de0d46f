"""`geoid render`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import FlagCreatePairsOff

from geoid_core.errors import GeoidError
from geoid_core.runtime.progress import say
from geoid_ns.commands.look_options import LightOptions
from geoid_ns.failures import one_line_failures
from geoid_ns.options import Unset


@dataclass(kw_only=True)
class Render(LightOptions):
    """Draw a trained scene under its captured light or a new one, or one of its channels."""

    output_dir: Path
    """The folder for the images or the video."""
    cameras: Unset[Path] = None
    """A transforms.json or a camera path from the viewer. Default: a turntable."""
    frames: int = 120
    """Of the turntable."""
    height: Unset[float] = None
    """Of the turntable's camera, in degrees above the level. Default: as the photos were taken."""
    distance: float = 1
    """Of the turntable's camera, as a multiple of the usual one."""
    bearing: float = 0
    """Where the turntable starts, in degrees from the first photo."""
    turn: Literal["camera", "light"] = "camera"
    """What goes round."""
    long_side: Unset[int] = None
    """In pixels. Default: that of --cameras, or for the turntable the photos', up to 1080p."""
    format: Literal["png", "exr"] = "png"
    """An EXR is linear, with no tone curve."""
    channel: Unset[Literal["albedo", "roughness", "metallicity", "depth", "normal", "casters"]] = None
    """Draw this in place of the picture. casters shows in blue what casts no shadow."""
    video: bool = False
    """Write video.mp4 in place of images."""
    fps: float = 30
    overwrite: FlagCreatePairsOff[bool] = False
    """Replace the folder's earlier video, or all of its earlier images. Other files are never replaced."""

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.export.pictures import render
            from geoid_core.export.turntable import Turntable

            if self.channel and self.env_map:
                raise GeoidError("A channel does not depend on the light. Give --channel or --env-map, not both.")
            turntable = Turntable(self.frames, self.height, self.distance, self.bearing, self.turn)
            if self.cameras and turntable != Turntable(self.frames):
                raise GeoidError("--height, --distance, --bearing and --turn are the turntable's. Leave out --cameras.")
            files = render(
                *self.open(),
                self.output_dir,
                self.cameras or turntable,
                format=self.format,
                long_side=self.long_side,
                channel=self.channel,
                video=self.video,
                fps=self.fps,
                overwrite=self.overwrite,
            )
            say(f"Wrote {files[0]}" if len(files) == 1 else f"Wrote {len(files)} images to {self.output_dir}")
