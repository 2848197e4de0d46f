"""The light and the edits, and the file that keeps them. Positions are in the dataset's frame."""

import os
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from geoid_core.errors import GeoidError
from geoid_core.io.json_files import read_json
from geoid_core.runtime.files import AnyPath, atomic

FORMAT_VERSION = 2
"""Every file of version 1 is one of version 2 as it stands."""
LOOK_FILE, LIGHTS_FOLDER = "edits.json", "lights"

PRESETS = ("studio", "sun", "overcast")

R = TypeVar("R", bound="Record")
Share = Annotated[float, Field(ge=0, le=1)]
Vector = tuple[float, float, float]
Colour = tuple[Share, Share, Share]
Material = tuple[Share, Share, Share, Share, Share]
Mode = Literal["add", "subtract"]
Tone = Literal["srgb", "filmic"]
Backdrop = Literal["environment", "captured", "black", "white"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def but(self: R, **changes: object) -> R:
        """A copy with other values for these fields."""
        try:
            return type(self)(**dict(self) | changes)
        except ValidationError as error:
            raise GeoidError(_first_problem(error)) from error


class Box(Record):
    """The points whose coordinates along `axes` lie between `low` and `high`."""

    low: Vector
    high: Vector
    axes: tuple[Vector, Vector, Vector] = ((1, 0, 0), (0, 1, 0), (0, 0, 1))


class Step(Record):
    within: Box | None = None
    """The step takes nothing outside this: what a crop hid when it was made."""


class Region(Step):
    """All that is connected to `point` through material like `material`."""

    kind: Literal["region"] = "region"
    mode: Mode = "add"
    point: Vector
    material: Material
    tolerance: Share = 0.25


class Wedge(Step):
    """All that lies behind a rectangle on the screen, at any depth."""

    kind: Literal["wedge"] = "wedge"
    mode: Mode = "add"
    eye: Vector
    corners: tuple[Vector, Vector, Vector, Vector]
    """Directions from the eye, clockwise on the screen."""


class Invert(Step):
    kind: Literal["invert"] = "invert"


Selection = tuple[Annotated[Region | Wedge | Invert, Field(discriminator="kind")], ...]
"""Steps, taken in order from nothing selected."""


class Edit(Record):
    selection: Selection
    colour: Colour | None = None
    """sRGB: the selection's new mean albedo."""
    roughness: Share | None = None
    metallicity: Share | None = None


class Lighting(Record):
    env_map: str | None = None
    """A preset, or a file's path from the edits file's folder. None is the captured light."""
    rotation: float = 0
    sun_elevation: Annotated[float, Field(ge=0, le=90)] = 40
    auto_exposure: bool = True
    exposure: Annotated[float, Field(ge=-60, le=60)] = 0
    """In stops, on top of the automatic exposure if that is on."""
    tone: Tone = "srgb"
    shadows: bool = True
    backdrop: Backdrop = "environment"
    up: Vector | None = None
    """In place of the dataset's."""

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


class Look(Record):
    """All that is done to a scene to make a picture of it. The default is the scene as it was captured."""

    format_version: int = FORMAT_VERSION
    light: Lighting = Lighting()
    edits: tuple[Edit, ...] = ()
    crop: Crop | None = None

    def lit(self, **changes: object) -> "Look":
        """A copy with other values for these fields of its light."""
        return self.but(light=self.light.but(**changes))

    def edited(self, *selection: Region | Wedge | Invert, **changes: object) -> "Look":
        """A copy with one more edit: a `colour`, `roughness` or `metallicity` for what these steps select."""
        return self.but(edits=(*self.edits, Edit(selection=selection).but(**changes)))

    def seen_from(self, folder: AnyPath) -> "Look":
        """With its panorama, if that is a file, named from `folder`."""
        name = self.light.env_map
        return self if name is None or name in PRESETS else self.lit(env_map=Path(folder, name).as_posix())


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
        raise GeoidError(f"In {path}, {_first_problem(error)}") from error


def write_look(look: Look, path: AnyPath) -> None:
    """A panorama inside the file's folder is named from there, so that the folder can be moved."""
    folder, panorama = Path(path).absolute().parent, Path(look.light.env_map or "")
    if panorama.is_relative_to(folder):
        look = look.lit(env_map=panorama.relative_to(folder).as_posix())
    with atomic(Path(path)) as partial:
        partial.write_text(look.model_dump_json(indent=1, exclude_none=True), encoding="utf-8")


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    cause = "Unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{'.'.join(map(str, problem['loc']))}: {cause}."
