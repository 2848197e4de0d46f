import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from geoid_core.processing.consensus.statistics import median_deviation, weighted_median

samples = st.lists(st.tuples(st.floats(0, 1, width=32), st.integers(1, 5)), min_size=1, max_size=9)


@given(st.lists(samples, min_size=1, max_size=6), st.randoms())
def test_a_weight_counts_as_that_many_copies(groups, random):
    rows = [(value, weight, group) for group, members in enumerate(groups) for value, weight in members]
    random.shuffle(rows)
    values, weights, group = torch.tensor(rows).T
    expected = [np.median(np.repeat(*zip(*members, strict=True))) for members in groups]
    assert np.allclose(weighted_median(values[:, None], weights, group.long())[:, 0], expected, atol=1e-6)


def test_two_views_that_differ_have_a_deviation():
    values, groups = torch.tensor([[0.25], [0.75]]), torch.tensor([0, 0])
    assert median_deviation(values, weighted_median(values, torch.ones(2), groups), groups) == 0.25
