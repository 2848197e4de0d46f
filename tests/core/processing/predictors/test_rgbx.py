import string

import torch
from diffusers import DDIMScheduler
from transformers import CLIPTextModel, CLIPTokenizer

from geoid_core.maths.colour import srgb_to_linear
from geoid_core.processing.consensus.guidance import ThroughTheNetwork
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.predictors import sampling
from geoid_core.processing.predictors.loading import load_model
from geoid_core.settings import Settings
from training.tiny_marigold import tiny_pipeline


def saved_weights(tmp_path):
    """Returns the parts, and the scheduler as upstream's demo sets it."""
    parts = tiny_pipeline(channels=(8, 4)).components
    letters = [letter + end for letter in string.ascii_lowercase + "()" for end in ("", "</w>")]
    vocabulary = {token: index for index, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    parts["text_encoder"].config.vocab_size = len(vocabulary)
    parts["text_encoder"] = CLIPTextModel(parts["text_encoder"].config).eval()
    parts["tokenizer"] = CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77)
    scheduler = parts["scheduler"]
    # The stored scheduler lacks the two settings that upstream's demo overrides.
    parts["scheduler"] = DDIMScheduler.from_config(
        scheduler.config, rescale_betas_zero_snr=False, timestep_spacing="leading"
    )
    for name in ("unet", "vae", "scheduler", "text_encoder", "tokenizer"):
        parts[name].save_pretrained(tmp_path / name)
    return parts, scheduler


@torch.no_grad()
def test_each_channel_is_encoded_alone_as_a_linear_picture(tmp_path):
    vae = saved_weights(tmp_path)[0]["vae"]
    model = load_model(Settings("rgbx", str(tmp_path), resolution=64), torch.device("cpu"))
    denoiser, maps = model.condition(torch.rand(3, 48, 64)), torch.rand(5, 48, 64)
    latent = denoiser.encode(model.from_dataset(maps))
    pictures = torch.stack([srgb_to_linear(maps[:3]), maps[3].expand(3, -1, -1), maps[4].expand(3, -1, -1)])
    expected = vae.encode(2 * pictures - 1).latent_dist.mode() * vae.config.scaling_factor
    assert latent.shape == denoiser.latent_shape and torch.allclose(latent[0], expected.flatten(0, 1), atol=1e-5)


@torch.no_grad()
def test_each_channel_is_sampled_as_upstream_does(tmp_path, capsys):
    parts, scheduler = saved_weights(tmp_path)
    predictor = load_model(Settings("rgbx", str(tmp_path), steps=5, resolution=64), torch.device("cpu"))
    assert "non-commercial" in capsys.readouterr().out

    photo, vae, expected = torch.rand(3, 48, 64), parts["vae"], []
    photo_latent = vae.encode(2 * photo[None] ** 2.2 - 1).latent_dist.mode() * vae.config.scaling_factor
    scheduler.set_timesteps(5)
    prompts = "Albedo (diffuse basecolor)", "Roughness", "Metallicness"
    for prompt, x in zip(prompts, sampling.initial_noise((1, 12, 6, 8), 1).chunk(3, 1), strict=True):
        text = parts["text_encoder"](parts["tokenizer"](prompt, padding="max_length", return_tensors="pt").input_ids)[0]
        for t in scheduler.timesteps:
            x = scheduler.step(parts["unet"](torch.cat([x, photo_latent], 1), t, text).sample, t, x).prev_sample
        expected.append((vae.decode(x / vae.config.scaling_factor).sample[0] / 2 + 0.5).clamp(0, 1))
    maps = sampling.sample_maps(predictor, photo, 1)
    assert torch.allclose(srgb_to_linear(maps[:3]), expected[0], atol=1e-4)
    assert torch.allclose(maps[3:], torch.stack([expected[1][0], expected[2][0]]), atol=1e-4)

    guidance = ThroughTheNetwork(Targets(maps, torch.ones(1, 48, 64)))
    plain, guided = (sampling.sample_maps(predictor, photo, 2, g) for g in (None, guidance))
    assert (guided - maps).abs().mean() < 0.95 * (plain - maps).abs().mean()
