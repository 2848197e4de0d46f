"""The options that say which scene to draw, and in what light."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from geoid_core.editing.look import LOOK_FILE, Backdrop, Look, Tone, read_look
from geoid_core.errors import GeoidError

if TYPE_CHECKING:
    from geoid_core.stage import Stage


@dataclass(kw_only=True)
class SceneOptions:
    load_config: Path
    """The run's config.yml."""
    edits: Path | None = None
    """An edits.json saved by the viewer: its material edits and its up direction."""

    def open(self) -> tuple["Stage", Look]:
        from geoid_core.stage import Stage

        look = read_look(self.edits) if self.edits else Look()
        return Stage.open(self.load_config), Look(edits=look.edits).lit(up=look.light.up)


@dataclass(kw_only=True)
class LightOptions(SceneOptions):
    env_map: str | None = None
    """A panorama's file; studio, sun or overcast; or `saved`, for the light last set in the viewer."""
    exposure: float | None = None
    """In stops. Default: automatic."""
    rotation: float | None = None
    """Of the scene about the vertical, in degrees."""
    sun_elevation: float | None = None
    """For the sun preset, in degrees. Default: 40."""
    tone: Tone | None = None
    """Default: srgb, which clips."""
    backdrop: Backdrop | None = None
    """Default: environment."""
    shadows: bool = True
    """Shadows, occlusion and bounced light."""

    def open(self) -> tuple["Stage", Look]:
        from geoid_core.shading.environment import PRESETS

        stage, look = super().open()
        names = "exposure", "rotation", "sun_elevation", "tone", "backdrop"
        changes = {name: value for name in names if (value := getattr(self, name)) is not None}
        if self.env_map is None:
            if flags := [*changes, *["no_shadows"] * (not self.shadows)]:
                raise GeoidError(f"--{flags[0].replace('_', '-')} applies to a new light. Add --env-map.")
            return stage, look
        if self.env_map == "saved":
            file = self.edits or stage.folder / LOOK_FILE
            look, stage.folder = Look(light=read_look(file).light, edits=look.edits), file.parent
        else:
            look = look.lit(env_map=self.env_map if self.env_map in PRESETS else str(Path(self.env_map).resolve()))
        changes |= {"auto_exposure": False} if self.exposure is not None else {}
        look = look.lit(**changes, shadows=self.shadows and look.light.shadows)
        if look.light.env_map is not None:
            stage.light(look.light)  # a bad file is refused before any slow work
        return stage, look
