"""How long and how finely a scene is trained."""

from dataclasses import dataclass, replace

from geoid_core.dataset.splits import HELD_OUT_SHARE
from geoid_core.errors import GeoidError

FEWEST_GAUSSIANS = 100
SHORTEST_SIDE = 16


@dataclass(frozen=True)
class Plan:
    steps: int
    """Of the whole schedule, over however many sittings."""
    long_side: int
    """The most pixels along a training view's long side."""
    most_gaussians: int
    sh_degree: int
    """Of the captured colour."""
    held_out_share: float = HELD_OUT_SHARE
    """The share of the photos kept for evaluation, where the dataset lists none."""
    refine: bool = True
    """Whether it ends by estimating the light and refining the materials."""

    def __post_init__(self) -> None:
        rules = {
            "Training needs at least one step": self.steps >= 1,
            f"The long side must be at least {SHORTEST_SIDE} pixels": self.long_side >= SHORTEST_SIDE,
            f"The most Gaussians must be at least {FEWEST_GAUSSIANS}": self.most_gaussians >= FEWEST_GAUSSIANS,
            "The degree of the harmonics must be 0, 1, 2 or 3": self.sh_degree in range(4),
            "The held-out share must be at least 0 and below 1": 0 <= self.held_out_share < 1,
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise GeoidError(f"{broken[0]}.")

    @staticmethod
    def on(device_type: str) -> "Plan":
        """The defaults."""
        if device_type == "cuda":
            return Plan(steps=30_000, long_side=1600, most_gaussians=1_500_000, sh_degree=3)
        return Plan(steps=6000, long_side=480, most_gaussians=40_000, sh_degree=2)

    def updated(self, **choices: float | None) -> "Plan":
        """With those of the choices that are not None."""
        return replace(self, **{name: value for name, value in choices.items() if value is not None})  # type: ignore[arg-type]
