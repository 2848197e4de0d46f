"""What processing has to tell, in the same words on the terminal and in the report."""

from dataclasses import dataclass
from pathlib import Path

from geoid_core.processing.capture.left_out import LeftOut
from geoid_core.processing.consensus.metrics import Agreement
from geoid_core.runtime.progress import listed

FLAT_CONTRAST = 0.03
"""A map whose values spread less than this is nearly one value throughout, and would agree with anything."""
LOST_CONTRAST = 0.25
"""A share of the base model's contrast. Averaging its noise away costs less than this."""
LITTLE_DEPTH = 0.05


@dataclass(frozen=True)
class Summary:
    output: Path
    """The dataset's folder."""
    headline: str
    before: dict[str, Agreement]
    after: dict[str, Agreement]
    """By channel, on held-out tracks. Empty where there are too few of those."""
    left_out: list[LeftOut]
    held_out: list[str]
    """The photos that training will keep back by default, to measure on."""
    share_with_depth: float
    """Of the pixels that are neither sky nor masked."""

    @property
    def lacks_depth(self) -> bool:
        return self.share_with_depth < LITTLE_DEPTH

    def notes(self, most_names: int = 8) -> list[str]:
        """What the figures alone would hide, and which photos will not be trained on."""
        notes = [note for channel in self.before if (note := self._lost_contrast(channel))]
        if self.lacks_depth:
            notes.append(
                f"Depth was found on only {self.share_with_depth:.1%} of the pixels, so the views could hardly be "
                "linked and the scene will train badly. The cameras may not fit the photos, the camera may have turned "
                "without moving, or the surfaces may be blank."
            )
        notes += [group.describe(most_names) for group in self.left_out]
        if self.held_out:
            notes.append(
                f"Held out from training, to measure on: {listed(self.held_out, most_names)}. "
                "To train on these too, list every photo under train_filenames, or set the held-out share to 0."
            )
        return notes

    def _lost_contrast(self, channel: str) -> str | None:
        before, after = self.before[channel].contrast, self.after[channel].contrast
        if before < FLAT_CONTRAST or after > (1 - LOST_CONTRAST) * before:
            return None
        outcome = "is now nearly flat" if after < FLAT_CONTRAST else f"lost {1 - after / before:.0%} of its contrast"
        return (
            f"The {channel} map {outcome}: the views agree partly because the predictor's guesses cancelled out. "
            "Check it in the report. Try another predictor, or set it by hand in the viewer."
        )
