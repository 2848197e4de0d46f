"""The light and the edits, and the file that keeps them. Positions are in the dataset's frame."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError, field_validator

from geoid_core.editing.lamp import Lamp
from geoid_core.editing.records import Colour, Kelvin, Name, Positive, Record, Share, Vector, first_problem
from geoid_core.editing.steps import AnyStep, Box, Invert, Region, Selection, Subject, Wedge
from geoid_core.errors import GeoidError
from geoid_core.io.json_files import read_json
from geoid_core.runtime.files import AnyPath, atomic

__all__ = ["Box", "Crop", "Edit", "Invert", "Lighting", "Look", "Move", "Placement", "Region", "Wedge"]

FORMAT_VERSION = 2
"""Every file of version 1 is one of version 2 as it stands."""
LOOK_FILE, LIGHTS_FOLDER = "edits.json", "lights"

PRESETS = ("studio", "sun", "overcast")
ESTIMATED, DARKNESS = "estimated", "none"
NAMED_LIGHTS = (*PRESETS, ESTIMATED, DARKNESS)
MOST_LAMPS = 8

Tone = Literal["srgb", "filmic", "neutral"]
Backdrop = Literal["environment", "captured", "black", "white", "transparent"]


class Move(Record):
    """A turn, and then a shift."""

    by: Vector = (0, 0, 0)
    turn: Vector = (0, 0, 0)
    """Along the axis, and as long as the angle in degrees."""
    about: Vector | None = None
    """Default: the middle of the selection."""


class Edit(Record):
    selection: Selection
    name: Name = ""
    enabled: bool = True
    colour: Colour | None = None
    """sRGB: the selection's new mean albedo."""
    texture: Share = 1
    """How much of the old light and dark a new colour keeps. At 0 it is flat."""
    roughness: Share | None = None
    metallicity: Share | None = None
    remove: bool = False
    keep_only: bool = False
    move: Move | None = None
    casts_shadow: bool | None = None

    @property
    def repaints(self) -> bool:
        return (self.colour, self.roughness, self.metallicity) != (None, None, None)

    @property
    def reshapes(self) -> bool:
        """Whether it changes what stands in the light's way."""
        return self.remove or self.keep_only or self.move is not None or self.casts_shadow is not None


class Lighting(Record):
    env_map: str | None = None
    """One of NAMED_LIGHTS, or a file's path from the edits file's folder. None is the captured light."""
    lamps: Annotated[tuple[Lamp, ...], Field(max_length=MOST_LAMPS)] = ()
    rotation: float = 0
    sun_elevation: Annotated[float, Field(ge=0, le=90)] = 40
    auto_exposure: bool = True
    exposure: Annotated[float, Field(ge=-60, le=60)] = 0
    """In stops, on top of the automatic exposure if that is on."""
    white_balance: Kelvin = 6500
    """Light of this temperature comes out white."""
    tone: Tone = "srgb"
    shadows: bool = True
    backdrop: Backdrop = "environment"
    ground: bool = False
    """Whether an unseen floor catches the shadow of what is shown."""
    up: Vector | None = None
    """In place of the dataset's."""

    @property
    def is_new(self) -> bool:
        """Whether there is anything but the captured light."""
        return self.env_map is not None or any(lamp.enabled for lamp in self.lamps)

    @field_validator("env_map", mode="before")
    @classmethod
    def _takes_a_path(cls, env_map: object) -> object:
        return os.fspath(env_map) if isinstance(env_map, os.PathLike) else env_map

    @field_validator("up")
    @classmethod
    def _has_a_direction(cls, up: Vector | None) -> Vector | None:
        if up is not None and not any(up):
            raise ValueError("must not be zero")
        return up


class Crop(Record):
    """Only what is in the box is shown, before a plain background."""

    box: Box
    background: Colour = (0, 0, 0)


class Placement(Record):
    """How an upright export stands."""

    height: Positive | None = None
    """Of what is exported, in metres. Default: in the dataset's units."""
    heading: float = 0
    """In degrees about the vertical, anticlockwise from above."""
    origin: Literal["middle", "ground"] | None = None
    """Default: on the ground under an isolated object, and otherwise where the cameras look."""


class Look(Record):
    """All that is done to a scene to make a picture of it. The default is the scene as it was captured."""

    format_version: int = FORMAT_VERSION
    light: Lighting = Lighting()
    edits: tuple[Edit, ...] = ()
    crop: Crop | None = None
    placement: Placement = Placement()

    @property
    def active_edits(self) -> tuple[Edit, ...]:
        return tuple(edit for edit in self.edits if edit.enabled)

    @property
    def isolates(self) -> bool:
        return any(edit.keep_only for edit in self.active_edits)

    def lit(self, **changes: object) -> "Look":
        """A copy with other values for these fields of its light."""
        return self.but(light=self.light.but(**changes))

    def edited(self, *selection: AnyStep, **changes: object) -> "Look":
        """A copy with one more edit, with these fields, of what the steps select."""
        return self.but(edits=(*self.edits, Edit(selection=selection).but(**changes)))

    def subject_only(self) -> "Look":
        """A copy without the floor and the room."""
        return self.edited(Subject(), keep_only=True, name="The subject")

    def as_captured(self) -> "Look":
        """A copy under the captured light alone."""
        return self.lit(env_map=None, lamps=())

    def seen_from(self, folder: AnyPath) -> "Look":
        """With its panorama, if that is a file, named from `folder`."""
        name = self.light.env_map
        return self if name is None or name in NAMED_LIGHTS else self.lit(env_map=Path(folder, name).as_posix())


def read_look(path: AnyPath) -> Look:
    """With its panorama's path made absolute, so that the look can be used anywhere."""
    return read_look_as_written(Path(path)).seen_from(Path(path).absolute().parent)


def read_look_as_written(path: Path) -> Look:
    content = read_json(path)
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise GeoidError(f"{path} has format version {version}. Update Geo-ID to open it.")
    try:
        return Look.model_validate(content | {"format_version": FORMAT_VERSION})
    except ValidationError as error:
        raise GeoidError(f"In {path}, {first_problem(error)}") from error


def write_look(look: Look, path: AnyPath) -> None:
    """A panorama inside the file's folder is named from there, so that the folder can be moved."""
    folder, panorama = Path(path).absolute().parent, Path(look.light.env_map or "")
    if panorama.is_relative_to(folder):
        look = look.lit(env_map=panorama.relative_to(folder).as_posix())
    with atomic(Path(path)) as partial:
        partial.write_text(look.model_dump_json(indent=1, exclude_none=True), encoding="utf-8")
