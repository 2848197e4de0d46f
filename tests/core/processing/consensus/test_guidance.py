"""The default guidance, on a model whose every step is known."""

from types import SimpleNamespace

import pytest
import torch

from geoid_core.processing.consensus.guidance import InLatentSpace
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.predictors.diffusion import Denoiser, Step
from geoid_core.processing.predictors.lite import Lite
from geoid_core.processing.predictors.sampling import sample_maps

CPU = torch.device("cpu")


def test_clean_estimates_move_by_their_weight_and_keep_their_noise_until_the_last_step():
    schedule = [Step(2, 0.6, 0.8), Step(1, 0.8, 1.0)]
    model = SimpleNamespace(schedule=schedule, device=CPU, from_dataset=lambda maps: 2 * maps)
    guess, latent = torch.full((1, 5, 1, 3), 0.2), torch.randn(1, 5, 1, 3)
    denoiser = Denoiser(guess.shape, lambda *_: guess, lambda latent: latent[0] - 1, lambda maps: maps[None] + 1)
    guide = InLatentSpace(Targets(torch.full((5, 1, 3), 0.1), torch.tensor([[[0, 0.5, 1]]]))).guide(model, denoiser)

    clean, noise = guide(latent, schedule[0])
    assert clean[0, 0, 0].tolist() == pytest.approx([0.2, 0.7, 1.2])
    assert torch.allclose(0.6 * guess + 0.8 * noise, latent, atol=1e-6)
    assert torch.equal(guide(latent, schedule[1])[0], guess)


def test_a_real_model_is_steered_and_no_weight_or_no_window_changes_nothing(shots):
    model, photo = Lite(None, CPU, 12, 96), shots[0].photo
    wanted, plain = (sample_maps(model, photo, seed) for seed in (1, 2))

    def guided(weight, window=0.8):
        return sample_maps(model, photo, 2, InLatentSpace(Targets(wanted, torch.full_like(wanted[:1], weight)), window))

    assert (guided(1) - wanted).abs().mean() < 0.5 * (plain - wanted).abs().mean()
    assert torch.equal(guided(0), plain) and torch.equal(guided(1, window=0), plain)
