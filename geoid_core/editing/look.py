"""The light and the edits, and the file that keeps them. Positions are in the dataset's frame."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from geoid_core.errors import GeoidError
from geoid_core.files import atomic
from geoid_core.transforms_json import read_json

FORMAT_VERSION = 1
LOOK_FILE, LIGHTS_FOLDER = "edits.json", "lights"

Share = Annotated[float, Field(ge=0, le=1)]
Vector = tuple[float, float, float]
Material = tuple[Share, Share, Share, Share, Share]
Mode = Literal["add", "subtract"]
Tone = Literal["srgb", "filmic"]
Backdrop = Literal["environment", "captured", "black", "white"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Region(Record):
    """All that is connected to `point` through material like `material`."""

    kind: Literal["region"] = "region"
    mode: Mode = "add"
    point: Vector
    material: Material
    tolerance: Share = 0.25


class Wedge(Record):
    """All that lies behind a rectangle on the screen, at any depth."""

    kind: Literal["wedge"] = "wedge"
    mode: Mode = "add"
    eye: Vector
    corners: tuple[Vector, Vector, Vector, Vector]
    """Directions from the eye, clockwise on the screen."""


class Invert(Record):
    kind: Literal["invert"] = "invert"


Selection = tuple[Annotated[Region | Wedge | Invert, Field(discriminator="kind")], ...]
"""Steps, taken in order from nothing selected."""


class Edit(Record):
    selection: Selection
    colour: tuple[Share, Share, Share] | None = None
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

    @field_validator("up")
    @classmethod
    def _has_a_direction(cls, up: Vector | None) -> Vector | None:
        if up is not None and not any(up):
            raise ValueError("must not be zero")
        return up


class Look(Record):
    format_version: int = FORMAT_VERSION
    light: Lighting = Lighting()
    edits: tuple[Edit, ...] = ()

    def lit(self, **changes: object) -> "Look":
        try:
            return Look(light=Lighting.model_validate(dict(self.light) | changes), edits=self.edits)
        except ValidationError as error:
            raise GeoidError(_first_problem(error)) from error


def read_look(path: Path) -> Look:
    content = read_json(path)
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise GeoidError(f"{path} has format version {version}. Update Geo-ID to open it.")
    try:
        return Look.model_validate(content)
    except ValidationError as error:
        raise GeoidError(f"In {path}, {_first_problem(error)}") from error


def write_look(look: Look, path: Path) -> None:
    with atomic(path) as partial:
        partial.write_text(look.model_dump_json(indent=1), encoding="utf-8")


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    cause = "Unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{'.'.join(map(str, problem['loc']))}: {cause}."
