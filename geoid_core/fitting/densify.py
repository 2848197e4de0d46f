"""Adds Gaussians where the pictures need them, within a budget, and removes those that do nothing."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from geoid_core.maths.rotations import matrix_from_quat
from geoid_core.splat.gaussians import Gaussians

SEEDED_SHARE = 0.3
"""Of the budget of Gaussians, what training starts with."""
SUBJECT_RADIUS = 0.6
"""In the model's units. The cameras look at the middle, so further from it than this, detail counts less and less."""
FEWEST_VIEWS = 16
"""With fewer, much of the scene is in only one or two."""
LARGEST_RADIUS = 0.04
"""In the model's units, and beyond the cameras a share of the distance from the middle."""
LONGEST_ASPECT = math.exp(2.3)


@dataclass
class Densifier:
    """Ranks Gaussians by absgrad (Ye et al. 2024): the summed size of every pixel's gradient on a splat's centre."""

    view_count: int
    most_gaussians: int
    growth_ends: float = 0.6
    """The share of the schedule by which the budget is spent."""
    pruning_ends: float = 0.9
    """Later, no steps would be left to close the holes."""
    faintest: float = 0.03
    """Gaussians of less opacity are removed."""
    most_growth: float = 0.15
    """A share of the present number, each time."""
    shrink: float = 1.6
    """How much shorter the halves of a split Gaussian are."""
    fewest_photos: int = 3
    """A Gaussian that shows in fewer is a floater, or a surface whose place nothing confirms."""
    _absgrad: Tensor | float = field(default=0.0, init=False)
    _sightings: Tensor | float = field(default=0.0, init=False)
    _witnesses: list[Tensor] = field(default_factory=list, init=False)
    _views_seen: int = field(default=0, init=False)

    @property
    def _has_heard_every_photo(self) -> bool:
        """Any run of two epochs' length holds a whole one."""
        return self._views_seen >= 2 * self.view_count and self.view_count >= FEWEST_VIEWS

    @property
    def interval(self) -> int:
        """In steps: long enough to see every view twice, within reason."""
        return min(max(2 * self.view_count, 50), 300)

    def observe(self, absgrad: Float[Tensor, "splats 2"], in_frame: Bool[Tensor, "splats"], photo: int) -> None:
        """`in_frame` is true of the centres that the step's view holds, and `photo` numbers its photo."""
        size = absgrad.norm(dim=1)
        self._views_seen += 1
        self._absgrad = self._absgrad + size
        self._sightings = self._sightings + (size > 0)

        # The first few different photos in which each shows, or −1. A tail that hangs into the frame does not count.
        self._witnesses = self._witnesses or [torch.full_like(size, -1)] * self.fewest_photos
        is_new = (size > 0) & in_frame
        for rank, earlier in enumerate(self._witnesses):
            self._witnesses[rank] = torch.where(is_new & (earlier < 0), photo, earlier)
            is_new = is_new & (self._witnesses[rank] != photo)

    @torch.no_grad()
    def act(
        self, gaussians: Gaussians, optimisers: Iterable[torch.optim.Optimizer], step: int, progress: float
    ) -> None:
        """Call it after `observe`, on every step."""
        if (step + 1) % self.interval or progress >= self.pruning_ends:
            return
        share = SEEDED_SHARE + (1 - SEEDED_SHARE) * progress / self.growth_ends
        budget = int(self.most_gaussians * share) if progress < self.growth_ends else 0
        priority = self._absgrad / torch.as_tensor(self._sightings).clamp(min=1).sqrt()
        priority = priority / (1 + gaussians.means.square().sum(1) / SUBJECT_RADIUS**2)
        if self._has_heard_every_photo:
            gaussians.opacity_logits[self._witnesses[-1] < 0] = -math.inf
        self.prune_and_split(gaussians, optimisers, priority, budget)
        self._absgrad = self._sightings = 0.0
        self._witnesses, self._views_seen = [], 0

    @torch.no_grad()
    def prune_and_split(
        self,
        gaussians: Gaussians,
        optimisers: Iterable[torch.optim.Optimizer],
        priority: Float[Tensor, "splats"],
        budget: int,
    ) -> None:
        """In place. Those of the highest priority are split along their long axis, until there are `budget`."""
        alive = (gaussians.opacity_logits.sigmoid() > self.faintest) & gaussians.means.isfinite().all(1)
        kept = alive.nonzero()[:, 0]
        count = min(budget - len(kept), int(self.most_growth * len(kept)), int(priority[kept].count_nonzero()))
        parents = priority[kept].topk(max(count, 0)).indices
        _reindex(gaussians, optimisers, torch.cat([kept, kept[parents]]))

        rows = torch.arange(len(parents), device=kept.device)
        twins = rows + len(kept)
        log_radius, axis = gaussians.log_radii[parents].max(1)
        # Two such halves have the spread of the whole.
        distance = log_radius.exp() * (1 - self.shrink**-2) ** 0.5
        offset = matrix_from_quat(gaussians.quats[parents])[rows, :, axis] * distance[:, None]
        opacity = 1 - (1 - gaussians.opacity_logits[parents].sigmoid()) ** 0.75
        for half, sign in ((parents, 1), (twins, -1)):
            gaussians.means[half] += sign * offset
            gaussians.log_radii[half, axis] = log_radius - math.log(self.shrink)
            gaussians.opacity_logits[half] = opacity.logit(1e-4)


def limit_shapes(gaussians: Gaussians) -> None:
    """No needles and no sheets: neither has a meaningful normal, and both show from new viewpoints."""
    largest = (LARGEST_RADIUS * gaussians.means.norm(dim=1, keepdim=True).clamp(min=1)).log()
    longest = gaussians.log_radii.flip(1) + math.log(LONGEST_ASPECT)
    gaussians.log_radii.clamp_(max=torch.minimum(longest, largest))


def _reindex(gaussians: Gaussians, optimisers: Iterable[torch.optim.Optimizer], rows: Int[Tensor, "splats"]) -> None:
    """The optimisers hold the very Parameter objects: one that was replaced would silently stop learning."""
    parameters = list(gaussians.tensors().values())
    for parameter in parameters:
        parameter.grad = None
        torch.utils.swap_tensors(parameter, nn.Parameter(parameter.detach()[rows]))
    for optimiser in optimisers:
        for parameter, state in optimiser.state.items():
            if any(parameter is ours for ours in parameters):
                state.update({name: moment[rows] for name, moment in state.items() if moment.ndim})
