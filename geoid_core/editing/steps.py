"""The steps of a selection. They name places on the scene as it was trained, in the dataset's frame."""

import base64
from typing import Annotated, Literal

from pydantic import Field, field_validator

from geoid_core.editing.records import Positive, Record, Share, Vector

Material = tuple[Share, Share, Share, Share, Share]
Mode = Literal["add", "subtract"]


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


class InBox(Step, Box):
    """All that lies in a box."""

    kind: Literal["box"] = "box"
    mode: Mode = "add"


class Cloud(Step):
    """All that is nearer to a point of `inside` than to any of `outside`, and within `reach` of it."""

    kind: Literal["cloud"] = "cloud"
    mode: Mode = "add"
    origin: Vector
    unit: Positive
    reach: Positive
    inside: str = Field(repr=False)
    outside: str = Field(repr=False)
    """In Base64, three little-endian 16-bit numbers a point: how many `unit`s it lies from `origin`."""

    @field_validator("inside", "outside")
    @classmethod
    def _holds_points(cls, text: str) -> str:
        if len(base64.b64decode(text, validate=True)) % 6:
            raise ValueError("must hold six bytes a point")
        return text


class Subject(Step):
    """What the cameras circle, without the floor and the room."""

    kind: Literal["subject"] = "subject"
    mode: Mode = "add"


class Invert(Step):
    kind: Literal["invert"] = "invert"


Taking = Region | Wedge | InBox | Cloud | Subject
AnyStep = Taking | Invert
Selection = tuple[Annotated[AnyStep, Field(discriminator="kind")], ...]
"""Steps, taken in order from nothing selected."""
