"""A lamp, as users describe it."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from geoid_core.editing.records import Colour, Kelvin, Name, Record, Share, Vector

LampKind = Literal["point", "spot", "rectangle", "sun"]
Attachment = Literal["scene", "camera"]


class Lamp(Record):
    kind: LampKind = "point"
    name: Name = ""
    enabled: bool = True
    position: Vector
    """A sun shines along the line from here to its target."""
    target: Vector | None = None
    """Default: the middle of the scene."""
    attached_to: Attachment = "scene"
    """On the camera, positions count from the middle of the scene: to the right, up, and towards the camera."""
    colour: Colour = (1, 1, 1)
    """sRGB."""
    temperature: Kelvin | None = None
    """Tints the colour. 6500 is white."""
    intensity: Annotated[float, Field(ge=0, le=1e30)] = 1
    """The irradiance that it gives one unit away, or a sun anywhere, in the units of the environment map."""
    size: Annotated[float, Field(ge=0)] = 0
    """A diameter or a rectangle's width. A sun's is in degrees."""
    height: Annotated[float, Field(ge=0)] | None = None
    """A rectangle's. Default: its width."""
    cone: Annotated[float, Field(gt=0, le=180)] = 50
    """A spot's whole angle, in degrees."""
    blend: Share = 0.25
    """The share of the cone over which a spot fades."""

    @model_validator(mode="after")
    def _points_somewhere(self) -> "Lamp":
        if self.kind != "point" and self.position == self.target:
            raise ValueError("a lamp's target must differ from its position")
        return self
