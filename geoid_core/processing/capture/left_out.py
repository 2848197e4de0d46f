"""Photos that processing could not use, and what the user can do about them."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from geoid_core.io.photos import MOST_PIXELS
from geoid_core.runtime.progress import listed, warn


class Cause(Enum):
    """Each has its reason and its advice."""

    UNREADABLE = "cannot be read", "Copy or export these again."
    TOO_LARGE = f"over {MOST_PIXELS // 10**6} megapixels", "Scale these down."
    COVER = "beside a video, and too few to be a capture", "Nothing is lost if these are only cover pictures."
    ELSEWHERE = "apart from the other photos and clips", "If these belong to the capture, put them with the rest."
    COPY = "the same as another photo", "Nothing is lost."
    RENDER = "written by `geoid render`", "Keep renders in a folder of their own."
    MISSING = "named with the cameras but not found", "Put these back, or correct their names."
    UNPOSED = "not in the COLMAP model", "To have all cameras estimated anew, give the folder of photos alone."
    UNPLACED = "no camera was found", "Take more photos between these and their neighbours, sharp and 10° apart."

    def __init__(self, reason: str, advice: str) -> None:
        self.reason = reason
        self.advice = advice


class LeftOut(NamedTuple):
    cause: Cause
    names: list[str]

    def describe(self, most_names: int = 8) -> str:
        return f"Left out ({self.cause.reason}): {listed(self.names, most_names)}. {self.cause.advice}"


def leave_out(names: Iterable[str], cause: Cause) -> list[LeftOut]:
    """Tells the user now, and gives what the summary and the report will repeat: nothing if there are no names."""
    group = LeftOut(cause, sorted(names))
    if not group.names:
        return []
    warn(group.describe())
    return [group]
