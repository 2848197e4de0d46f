"""`geoid export splat`, `mesh` and `light`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from geoid_core.editing.look import Look, Placement
from geoid_core.errors import GeoidError
from geoid_core.runtime.progress import say
from geoid_ns.commands.look_options import LightOptions, SceneOptions
from geoid_ns.failures import one_line_failures
from geoid_ns.options import Unset


@dataclass(kw_only=True)
class Destination:
    output: Path
    """The file to write."""
    overwrite: bool = False
    """Replace the file if it exists."""


@dataclass(kw_only=True)
class Placed(Destination):
    frame: Literal["upright", "dataset"] = "upright"
    """Standing up by the format's convention, or where the dataset's cameras are."""
    height: Unset[float] = None
    """The real height of what is exported, in metres. Default: as saved, or in the dataset's units."""
    heading: Unset[float] = None
    """A turn about the vertical, in degrees."""
    origin: Unset[Literal["middle", "ground"]] = None
    """Default: on the ground under an isolated object, and otherwise where the cameras look."""

    def placed(self, look: Look) -> Look:
        changes = {name: value for name in Placement.model_fields if (value := getattr(self, name)) is not None}
        if changes and self.frame == "dataset":
            raise GeoidError(f"--{next(iter(changes))} applies to the upright frame, not to the dataset's.")
        return look.but(placement=look.placement.but(**changes))


@dataclass(kw_only=True)
class Splat(LightOptions, Placed):
    """Write Gaussians as .ply (with materials), .spz or .glb. A new light and edits are baked into its colours."""

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.export.splat import export_splat

            stage, look = self.open()
            count = export_splat(stage, self.placed(look), self.output, self.frame, overwrite=self.overwrite)
            say(f"Wrote {count:,} Gaussians to {self.output}")


@dataclass(kw_only=True)
class Mesh(SceneOptions, Placed):
    """Write a GLB with base-colour, metallic-roughness and normal textures."""

    faces: int = 60_000
    texture_size: int = 2048
    crop: Unset[tuple[float, float, float, float, float, float]] = None
    """A box in the file's own frame: the lowest x, y and z, then the highest."""

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.export.mesh import export_mesh

            stage, look = self.open()
            count = export_mesh(
                stage,
                self.placed(look),
                self.output,
                self.frame,
                self.faces,
                self.texture_size,
                self.crop,
                overwrite=self.overwrite,
            )
            say(f"Wrote {count:,} faces to {self.output}")


@dataclass(kw_only=True)
class Light(Destination):
    """Write the light that was estimated from the photos, as an equirectangular EXR."""

    load_config: Path
    """The run's config.yml, or its folder."""

    def main(self) -> None:
        with one_line_failures():
            from geoid_core.export.light import export_light
            from geoid_core.stage import Stage

            stage = Stage.open(self.load_config)
            export_light(stage, stage.saved_look(), self.output, overwrite=self.overwrite)
            say(f"Wrote {self.output}")
