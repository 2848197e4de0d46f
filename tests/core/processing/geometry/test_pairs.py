import torch
import torch.nn.functional as F

from geoid_core.processing.geometry.pairs import pairs_by_appearance, pairs_by_pose
from tests.synthetic import arc


def test_appearance_finds_a_place_seen_again_among_few_pairs():
    places = [F.normalize(torch.rand(150, 128)) for _ in range(40)]
    pairs = pairs_by_appearance([F.normalize(place + 0.01 * torch.randn(150, 128)) for place in places * 2], each=3)
    assert {(view, view + 40) for view in range(40)} | {(7, 8)} <= set(pairs)
    assert len(pairs) <= 80 * 6


def test_poses_pair_neighbours_and_close_the_loop():
    pairs = pairs_by_pose(arc(100, 360), each=4)
    assert {(0, 1), (0, 99)} <= set(pairs)
    assert all(min(b - a, 100 - b + a) <= 4 for a, b in pairs)
