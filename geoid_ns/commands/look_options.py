"""The options that say which scene to draw, and in what light."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import FlagCreatePairsOff

from geoid_core.editing.look import LOOK_FILE, Backdrop, Lighting, Look, Tone, read_look
from geoid_core.errors import GeoidError
from geoid_core.runtime.progress import say, warn

if TYPE_CHECKING:
    from geoid_core.stage import Stage


@dataclass(kw_only=True)
class SceneOptions:
    load_config: Path
    """The run's config.yml, or its folder."""
    edits: Path | None = None
    """An edits file to take the material edits and the up direction from. Default: the run's edits.json."""
    no_edits: FlagCreatePairsOff[bool] = False
    """Leave out the edits that the viewer saved."""

    def open(self) -> tuple["Stage", Look]:
        """Under the captured light."""
        from geoid_core.stage import Stage

        if self.edits and self.no_edits:
            raise GeoidError("Give --edits or --no-edits, not both.")
        stage = Stage.open(self.load_config)
        if self.no_edits:
            return stage, Look()
        saved = self._saved_look(stage)
        parts = {
            "1 edit": len(saved.edits) == 1,
            f"{len(saved.edits)} edits": len(saved.edits) > 1,
            "the up direction": saved.light.up,
            "the crop": saved.crop,
        }
        if applied := " and ".join(part for part, present in parts.items() if present):
            way_out = "" if self.edits else " Add --no-edits for the scene as it was trained."
            say(f"Applying {applied} from {self.edits or stage.folder / LOOK_FILE}.{way_out}")
        return stage, saved.but(light=Lighting(up=saved.light.up))

    def _saved_look(self, stage: "Stage") -> Look:
        return read_look(self.edits) if self.edits else stage.saved_look()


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
        stage, look = super().open()
        names = "exposure", "rotation", "sun_elevation", "tone", "backdrop"
        changes = {name: value for name in names if (value := getattr(self, name)) is not None}
        if self.env_map is None:
            if flags := list(changes) + ([] if self.shadows else ["no_shadows"]):
                raise GeoidError(f"--{flags[0].replace('_', '-')} applies to a new light. Add --env-map.")
            if not (self.no_edits or self.edits) and stage.saved_look().light.env_map:
                say("Using the captured light. Add --env-map saved for the one that was set in the viewer.")
            return stage, look
        if self.env_map == "saved":
            look = look.but(light=self._saved_look(stage).light)
            if look.light.env_map is None:
                warn("No new light has been saved in the viewer, so this is the captured light.")
                return stage, look
        else:
            look = look.lit(env_map=self.env_map).seen_from(Path.cwd())
        if self.exposure is not None:
            changes["auto_exposure"] = False
        look = look.lit(**changes, shadows=self.shadows and look.light.shadows)
        stage.renderer.light(look.light)  # a bad file is refused before any slow work
        return stage, look
