"""Which Gaussians touch which."""

import numba
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch import Tensor

from geoid_core.splat.gaussians import Gaussians

Chosen = Bool[Tensor, "splats"]

NEIGHBOURS = 16
FIRM_OPACITY = 0.2
"""Fainter Gaussians lie about in all sorts of places, and must not be bridges."""


class Neighbours:
    """On the CPU."""

    def __init__(self, gaussians: Gaussians) -> None:
        means, radii = gaussians.means.cpu(), gaussians.log_radii.amax(1).exp().cpu()
        opacities = gaussians.opacity_logits.sigmoid().cpu()
        ranks = [min(rank, len(means)) for rank in range(1, NEIGHBOURS + 1)]
        apart, nearest = map(torch.from_numpy, KDTree(means).query(means, ranks, workers=-1))

        def matrix(values: Tensor) -> csr_array:
            starts = np.arange(len(nearest) + 1) * NEIGHBOURS
            entries = values.flatten().numpy(), nearest.flatten().numpy(), starts
            return csr_array(entries, (len(nearest),) * 2, copy=True)

        touching = matrix(apart < 2 * (radii[:, None] + radii[nearest]))
        self.is_firm = opacities > FIRM_OPACITY
        self._touching = (touching + touching.T).tocsr()
        self._around = matrix(opacities[nearest] / opacities[nearest].sum(1, keepdim=True))

    def mean_around(self, values: Tensor) -> Float[Tensor, "splats"]:
        """Over each one's nearest, by their opacity."""
        return torch.from_numpy(self._around @ values.float().numpy())

    def reached_from(self, seeds: Int[Tensor, "seeds"], passable: Chosen) -> Chosen:
        graph = self._touching
        return torch.from_numpy(_flood(graph.indptr, graph.indices, (passable & self.is_firm).numpy(), seeds.numpy()))

    def pieces(self, among: Chosen) -> Int[Tensor, "among"]:
        """The same number for those that are connected."""
        rows = among.nonzero()[:, 0].numpy()
        return torch.from_numpy(connected_components(self._touching[rows][:, rows], directed=False)[1]).long()


@numba.njit(cache=True, nogil=True)
def _flood(starts: np.ndarray, neighbours: np.ndarray, passable: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Which nodes of a graph in CSR form can be reached from the seeds through passable ones."""
    reached, waiting = np.zeros(len(passable), np.bool_), [np.int64(seed) for seed in seeds]
    while waiting:
        node = waiting.pop()
        if passable[node] and not reached[node]:
            reached[node] = True
            for other in neighbours[starts[node] : starts[node + 1]]:
                if not reached[other]:
                    waiting.append(np.int64(other))
    return reached
