"""What the pipeline asks of a source of single-view maps."""

from collections.abc import Callable, Sequence
from typing import Protocol

from geoid_core.io.photos import Photo
from geoid_core.maths.materials import Maps
from geoid_core.processing.predictors.sampling import Guidance
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.per_view import PerView


class Guidable(Protocol):
    """A predictor that can make its maps again, steered towards the other views."""

    @property
    def resolution(self) -> int:
        """The long side at which it looks at a photo."""

    def predict_guided(
        self, photos: Sequence[Photo], guidance: Callable[[int], Guidance], key: object, cache: Cache
    ) -> PerView[Maps]:
        """`key` stands for all that the views' guidance depends on."""


class Predictor(Protocol):
    @property
    def channels(self) -> list[str]:
        """Those that it gives. Its maps hold neutral values for the rest."""

    @property
    def guidable(self) -> Guidable | None:
        """Without this, its maps are only fused."""

    def check(self, photos: Sequence[Photo]) -> None:
        """Raises GeoidError, before any slow work, if it cannot serve these photos."""

    def predict(self, photos: Sequence[Photo], cache: Cache) -> PerView[Maps]:
        """At any size of each photo's shape. The result's `key` must change whenever the maps would."""
