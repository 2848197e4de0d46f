"""Robust statistics over groups of unequal size."""

import torch
from jaxtyping import Float, Int
from torch import Tensor

Values = Float[Tensor, "samples planes"]
Weights = Float[Tensor, "samples"]
Groups = Int[Tensor, "samples"]
"""Numbered from 0, with no gaps."""
PerGroup = Float[Tensor, "groups planes"]


def weighted_mean(values: Values, weights: Weights, groups: Groups) -> PerGroup:
    totals = groups.bincount(weights)
    return torch.stack([groups.bincount(weights * plane) / totals for plane in values.T], 1).to(values)


def weighted_median(values: Values, weights: Weights, groups: Groups) -> PerGroup:
    """Where the weight splits evenly it is the mean of the two middle values, which `torch.median` is not."""
    totals = groups.bincount(weights.double())
    # In sorted order, group g's cumulative share then runs from g to g + 1.
    shares, halves = weights.double() / totals[groups], torch.arange(len(totals)).double() + 0.5
    medians = []
    for plane in values.T:
        order = plane.argsort()
        order = order[groups[order].argsort(stable=True)]
        cumulative = shares[order].cumsum(0)
        low, high = (plane[order[torch.searchsorted(cumulative, halves + nudge)]] for nudge in (-1e-6, 1e-6))
        medians.append((low + high) / 2)
    return torch.stack(medians, 1)


def median_deviation(values: Values, centres: PerGroup, groups: Groups) -> PerGroup:
    return weighted_median((values - centres[groups]).abs(), torch.ones(len(values)), groups)
