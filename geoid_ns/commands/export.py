"""`geoid export splat` and `geoid export mesh`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from geoid_core.runtime.progress import say
from geoid_ns.commands.look_options import LightOptions, SceneOptions
from geoid_ns.failures import one_line_failures


@dataclass(kw_only=True)
class Destination:
    output: Path
    """The file to write."""
    frame: Literal["upright", "dataset"] = "upright"
    """Standing up by the format's convention, or where the dataset's cameras are."""
    overwrite: bool = False
    """Replace the file if it exists."""


@dataclass(kw_only=True)
class Splat(LightOptions, Destination):
    """Write a 3D Gaussian PLY with materials. A new light and edits are baked into its colours."""

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.export.splat import export_splat

            count = export_splat(*self.open(), self.output, self.frame, overwrite=self.overwrite)
            say(f"Wrote {count:,} Gaussians to {self.output}")


@dataclass(kw_only=True)
class Mesh(SceneOptions, Destination):
    """Write a GLB with base-colour and metallic-roughness textures."""

    faces: int = 60_000
    texture_size: int = 2048
    crop: tuple[float, float, float, float, float, float] | None = None
    """A box in the file's own frame: the lowest x, y and z, then the highest."""

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.export.mesh import export_mesh

            count = export_mesh(
                *self.open(),
                self.output,
                self.frame,
                self.faces,
                self.texture_size,
                self.crop,
                overwrite=self.overwrite,
            )
            say(f"Wrote {count:,} faces to {self.output}")
