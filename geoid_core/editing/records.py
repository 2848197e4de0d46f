"""What the records of a look are made of."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from geoid_core.errors import GeoidError

R = TypeVar("R", bound="Record")
Share = Annotated[float, Field(ge=0, le=1)]
Vector = tuple[float, float, float]
Colour = tuple[Share, Share, Share]
Kelvin = Annotated[float, Field(ge=1500, le=15_000)]
Positive = Annotated[float, Field(gt=0)]
Name = Annotated[str, Field(max_length=80)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def but(self: R, **changes: object) -> R:
        """A copy with other values for these fields."""
        try:
            return type(self)(**dict(self) | changes)
        except ValidationError as error:
            raise GeoidError(first_problem(error)) from error


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    cause = "Unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{'.'.join(map(str, problem['loc']))}: {cause}."
