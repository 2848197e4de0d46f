"""`geoid render`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tyro.conf import FlagCreatePairsOff

from geoid_core.errors import GeoidError
from geoid_core.io.renders import claim_names
from geoid_core.runtime.files import atomic
from geoid_core.runtime.progress import say, track
from geoid_ns.commands.look_options import LightOptions
from geoid_ns.failures import one_line_failures


@dataclass(kw_only=True)
class Render(LightOptions):
    """Draw a trained scene under its captured light or a new one, or one of its channels."""

    output_dir: Path
    """The folder for the images or the video."""
    cameras: Path | None = None
    """A transforms.json or a camera path from the viewer. Default: a turntable."""
    frames: int = 120
    """Of the turntable."""
    long_side: int | None = None
    """In pixels. Default: that of --cameras, or for the turntable that of training."""
    channel: Literal["albedo", "roughness", "metallicity", "depth", "normal"] | None = None
    video: bool = False
    """Write video.mp4 in place of images."""
    fps: float = 30
    overwrite: FlagCreatePairsOff[bool] = False
    """Replace the folder's earlier video, or all of its earlier images. Other files are never replaced."""

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.export.camera_paths import LONGEST_SIDE, read_cameras, read_crop, turntable
            from geoid_core.export.video import write_video
            from geoid_core.imaging import scaled_to, to_pil

            if self.channel and self.env_map:
                raise GeoidError("A channel does not depend on the light. Give --channel or --env-map, not both.")
            stage, look = self.open()
            if self.cameras:
                cameras = read_cameras(self.cameras, stage.scene.frame)
                look = look.but(crop=look.crop or read_crop(self.cameras, stage.scene.frame))
            else:
                cameras = turntable(stage.cameras, self.frames, stage.renderer.upright_from_model(look.light))
            if not cameras:
                raise GeoidError("There are no cameras to render from.")
            if self.long_side is not None:
                if not 16 <= self.long_side <= LONGEST_SIDE:
                    raise GeoidError(f"--long-side must be between 16 and {LONGEST_SIDE}.")
                cameras = {name: c.resized(scaled_to(c.size, self.long_side)) for name, c in cameras.items()}
            names = ["video.mp4"] if self.video else [f"{name}.png" for name in cameras]
            files = [self.output_dir / name for name in names]
            for stale in claim_names(self.output_dir, names, overwrite=self.overwrite):
                stale.unlink()

            images = (
                to_pil(stage.photograph(camera, look, self.channel)) for camera in track(cameras.values(), "Rendering")
            )
            if self.video:
                write_video(files[0], images, self.fps)
            else:
                for image, file in zip(images, files, strict=True):
                    with atomic(file) as partial:
                        image.save(partial)
            say(f"Wrote {files[0]}" if len(files) == 1 else f"Wrote {len(files)} images to {self.output_dir}")
