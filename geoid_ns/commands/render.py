"""`geoid render`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from geoid_core.errors import GeoidError
from geoid_core.files import atomic
from geoid_core.progress import say, track
from geoid_ns.commands.failures import one_line_failures
from geoid_ns.commands.look_options import LightOptions

MARKER = ".geoid-render"


@dataclass(kw_only=True)
class Render(LightOptions):
    """Draw a trained scene under its captured light or a new one, or one of its channels."""

    output_dir: Path
    """Only earlier renders in it are replaced."""
    cameras: Path | None = None
    """A transforms.json or a camera path from the viewer. Default: a turntable."""
    frames: int = 120
    """Of the turntable."""
    long_side: int | None = None
    """In pixels. Default: that of --cameras, or for the turntable that of training."""
    channel: Literal["albedo", "roughness", "metallicity", "depth", "normal"] | None = None
    video: bool = False
    """Write video.mp4 in place of images."""
    fps: int = 30

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.camera_paths import LONGEST_SIDE, read_cameras, turntable
            from geoid_core.export.video import write_video
            from geoid_core.imaging import scaled_to, to_pil

            if self.channel and self.env_map:
                raise GeoidError("A channel does not depend on the light. Give --channel or --env-map, not both.")
            stage, look = self.open()
            if self.cameras:
                cameras = read_cameras(self.cameras, stage.frame)
            else:
                cameras = turntable(stage.cameras, self.frames, stage.upright_from_model(look.light))
            if not cameras:
                raise GeoidError("There are no cameras to render from.")
            if self.long_side is not None:
                if not 16 <= self.long_side <= LONGEST_SIDE:
                    raise GeoidError(f"--long-side must be between 16 and {LONGEST_SIDE}.")
                cameras = {name: c.resized(scaled_to(c.size, self.long_side)) for name, c in cameras.items()}
            files = [
                self.output_dir / name for name in (["video.mp4"] if self.video else (f"{n}.png" for n in cameras))
            ]
            self._claim(files)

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

    def _claim(self, files: list[Path]) -> None:
        """Renders are named like the photos, so a wrong folder would cost the user photos or maps."""
        marker = self.output_dir / MARKER
        ours = set(json.loads(marker.read_bytes())) if marker.exists() else set()
        if taken := [file for file in files if file.exists() and file.name not in ours]:
            raise GeoidError(f"{taken[0]} exists and is not a render. Choose another --output-dir.")
        with atomic(marker) as partial:
            partial.write_text(json.dumps(sorted(ours | {file.name for file in files})))
