"""For the commands' help."""

from typing import Annotated, TypeVar

from tyro.conf import arg

T = TypeVar("T")

Unset = Annotated[T | None, arg(help_behavior_hint="")]
"""An option whose own help says what happens without it, so that "(default: None)" is not added."""
