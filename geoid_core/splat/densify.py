"""Adds Gaussians where the pictures pull hardest, within a budget, and removes those that do nothing."""

from collections.abc import Iterable

import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from geoid_core.rotations import matrix_from_quat

FAINTEST = 0.03
MOST_GROWTH = 0.15
SHRINK = 1.6


@torch.no_grad()
def refine(
    parameters: nn.ParameterDict,
    optimisers: Iterable[torch.optim.Optimizer],
    pull: Float[Tensor, "splats"],
    budget: int,
) -> None:
    """Prune, then split the most pulled along their long axis until there are `budget`."""
    alive = (parameters["opacity_logits"].sigmoid() > FAINTEST) & parameters["means"].isfinite().all(1)
    kept = alive.nonzero()[:, 0]
    count = min(budget - len(kept), int(MOST_GROWTH * len(kept)), int(pull[kept].count_nonzero()))
    parents = pull[kept].topk(max(count, 0)).indices
    _reindex(parameters, optimisers, torch.cat([kept, kept[parents]]))

    twins = torch.arange(len(parents), device=kept.device) + len(kept)
    log_radius, axis = parameters["log_radii"][parents].max(1)
    rows = torch.arange(len(parents), device=kept.device)
    # Two such halves have the spread of the whole.
    distance = log_radius.exp() * (1 - SHRINK**-2) ** 0.5
    offset = matrix_from_quat(parameters["quats"][parents])[rows, :, axis] * distance[:, None]
    opacity = 1 - (1 - parameters["opacity_logits"][parents].sigmoid()) ** 0.75
    for half, sign in ((parents, 1), (twins, -1)):
        parameters["means"][half] += sign * offset
        parameters["log_radii"][half, axis] = log_radius - torch.tensor(SHRINK).log()
        parameters["opacity_logits"][half] = opacity.logit(1e-4)


def _reindex(
    parameters: nn.ParameterDict, optimisers: Iterable[torch.optim.Optimizer], rows: Int[Tensor, "splats"]
) -> None:
    for parameter in parameters.values():
        resize_in_place(parameter, parameter[rows])
    for optimiser in optimisers:
        for parameter, state in optimiser.state.items():
            if any(parameter is ours for ours in parameters.values()):
                state.update({name: moment[rows] for name, moment in state.items() if moment.ndim})


def resize_in_place(parameter: Tensor, values: Tensor) -> None:
    """The optimisers hold this very object: replaced by another, it would silently stop learning."""
    parameter.grad = None
    torch.utils.swap_tensors(parameter, nn.Parameter(values.detach().to(parameter.device, copy=True)))
