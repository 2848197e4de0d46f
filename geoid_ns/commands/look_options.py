"""The options that say which scene to draw, and in what light."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from tyro.conf import FlagCreatePairsOff

from geoid_core.editing.look import LOOK_FILE, Backdrop, Lighting, Look, Tone, read_look
from geoid_core.errors import GeoidError
from geoid_core.runtime.progress import say, warn
from geoid_ns.options import Unset

if TYPE_CHECKING:
    from geoid_core.stage import Stage


@dataclass(kw_only=True)
class SceneOptions:
    load_config: Path
    """The run's config.yml, or its folder."""
    edits: Unset[Path] = None
    """An edits file to take the edits, the lamps and the up direction from. Default: the run's edits.json."""
    no_edits: FlagCreatePairsOff[bool] = False
    """Leave out the edits and the lamps that the viewer saved."""
    subject: FlagCreatePairsOff[bool] = False
    """Only what the cameras circle, without the floor and the room."""

    def open(self) -> tuple["Stage", Look]:
        """Under the captured light."""
        from geoid_core.stage import Stage

        if self.edits and self.no_edits:
            raise GeoidError("Give --edits or --no-edits, not both.")
        stage = Stage.open(self.load_config)
        look = Look() if self.no_edits else self._announced(stage)
        look = look.but(light=Lighting(up=look.light.up))
        return stage, look.subject_only() if self.subject else look

    def _announced(self, stage: "Stage") -> Look:
        saved = self._saved_look(stage)
        parts = {
            "1 edit": len(saved.active_edits) == 1,
            f"{len(saved.active_edits)} edits": len(saved.active_edits) > 1,
            "the up direction": saved.light.up,
            "the crop": saved.crop,
        }
        if applied := " and ".join(part for part, present in parts.items() if present):
            way_out = "" if self.edits else " Add --no-edits for the scene as it was trained."
            say(f"Applying {applied} from {self.edits or stage.folder / LOOK_FILE}.{way_out}")
        return saved

    def _saved_look(self, stage: "Stage") -> Look:
        return read_look(self.edits) if self.edits else stage.saved_look()


@dataclass(kw_only=True)
class LightOptions(SceneOptions):
    env_map: Unset[str] = None
    """A panorama's file; studio, sun or overcast; estimated; captured; none, for darkness; or saved, the viewer's."""
    lamps: Literal["saved", "none", "three-point"] = "saved"
    """Those of the edits file, none, or a key, a fill and a rim lamp that follow the camera."""
    exposure: Unset[float] = None
    """In stops. Default: automatic."""
    white_balance: Unset[float] = None
    """The temperature of the light that is to come out white, in kelvins. Default: 6500."""
    rotation: Unset[float] = None
    """Of the scene about the vertical, in degrees."""
    sun_elevation: Unset[float] = None
    """For the sun preset, in degrees. Default: 40."""
    tone: Unset[Tone] = None
    """Default: srgb, which clips. neutral is Khronos's PBR Neutral."""
    backdrop: Unset[Backdrop] = None
    """Default: environment."""
    ground: FlagCreatePairsOff[bool] = False
    """Catch the shadow of an isolated object on an unseen floor."""
    shadows: bool = True
    """Shadows, occlusion and bounced light."""

    def open(self) -> tuple["Stage", Look]:
        stage, look = super().open()
        look = look.but(light=self._chosen_light(stage, look.light))
        names = "exposure", "white_balance", "rotation", "sun_elevation", "tone", "backdrop"
        changes = {name: value for name in names if (value := getattr(self, name)) is not None}
        if not (look.light.is_new or self.lamps == "three-point"):
            flags = list(changes) + ([] if self.shadows else ["no_shadows"])
            if self.backdrop == "transparent" or (self.backdrop and look.isolates):
                flags.remove("backdrop")
            if flags and self.env_map != "saved":
                raise GeoidError(f"--{flags[0].replace('_', '-')} applies to a new light. Add --env-map.")
        if self.exposure is not None:
            changes["auto_exposure"] = False
        look = look.lit(**changes, shadows=self.shadows and look.light.shadows, ground=self.ground or look.light.ground)
        if self.lamps == "three-point":
            look = stage.three_point(look)
        stage.renderer.lights.light(look.light)  # a bad file is refused before any slow work
        return stage, look

    def _chosen_light(self, stage: "Stage", captured: Lighting) -> Lighting:
        """Lamps are edits like any other. They were set up in the saved light, so they bring it along."""
        saved = Lighting() if self.no_edits and self.env_map != "saved" else self._saved_look(stage).light
        if self.lamps != "saved" or self.no_edits:
            saved = saved.but(lamps=())
        if self.env_map == "captured":
            return captured.but(lamps=saved.lamps)
        if self.env_map not in (None, "saved"):
            return Look(light=captured).lit(env_map=self.env_map, lamps=saved.lamps).seen_from(Path.cwd()).light
        if self.env_map is None and not saved.but(env_map=None).is_new:
            if saved.env_map:
                say(f"Using the captured light. Add --env-map saved for the one in {self.edits or 'the viewer'}.")
            return captured
        if self.env_map is None:
            say("Using the saved lamps and their light. Add --lamps none for the captured light.")
        elif not saved.is_new and not self.edits:
            warn("No new light has been saved in the viewer, so this is the captured light.")
        return saved
