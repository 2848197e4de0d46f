"""Sparse points, with the places where photos show them."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor


@dataclass(frozen=True)
class Tracks:
    points: Float[Tensor, "points 3"]
    point: Int[Tensor, "observations"]
    view: Int[Tensor, "observations"]
    uv: Float[Tensor, "observations 2"]

    def points_in(self, view: int) -> Float[Tensor, "seen 3"]:
        return self.points[self.point[self.view == view]]

    def where(self, keep: Bool[Tensor, "observations"]) -> "Tracks":
        used, point = self.point[keep].unique(return_inverse=True)
        return Tracks(self.points[used], point, self.view[keep], self.uv[keep])

    def of_views(self, views: list[int]) -> "Tracks":
        """Only these views, renumbered in this order."""
        number = torch.full((max([*views, *self.view.unique().tolist()]) + 1,), -1)
        number[views] = torch.arange(len(views))
        return replace(self, view=number[self.view]).where(number[self.view] >= 0)

    def turned(self, quarter_turns: list[int]) -> "Tracks":
        """After each view is turned clockwise by its own count."""
        uv, turns = self.uv, torch.tensor(quarter_turns)[self.view, None]
        for done in range(3):
            uv = torch.where(turns > done, torch.stack([1 - uv[:, 1], uv[:, 0]], 1), uv)
        return replace(self, uv=uv)

    def split(self) -> tuple["Tracks", "Tracks"]:
        """Four fifths to work with, and a fifth held out to measure on."""
        # By position, because the numbers that COLMAP gives to points follow the order of the photos.
        held_out = (self.points[:, 0].argsort().argsort() % 5 == 0)[self.point]
        return self.where(~held_out), self.where(held_out)
