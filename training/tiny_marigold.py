"""Marigold's classes and settings, tiny and with random weights."""

import torch
from diffusers import AutoencoderKL, DDIMScheduler, MarigoldIntrinsicsPipeline, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

TARGETS = {
    "target_names": ["albedo", "material"],
    "albedo": {"prediction_space": "srgb"},
    "material": {"prediction_space": "stack", "sub_target_names": ["roughness", "metallicity", None]},
}


def tiny_pipeline(targets: dict = TARGETS, channels: tuple[int, int] = (12, 8)) -> MarigoldIntrinsicsPipeline:
    torch.manual_seed(0)
    small = {"layers_per_block": 1, "norm_num_groups": 4}
    unet = UNet2DConditionModel(
        in_channels=channels[0], out_channels=channels[1], block_out_channels=(16, 32), cross_attention_dim=16, **small,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"), up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
    )  # fmt: skip
    vae = AutoencoderKL(
        block_out_channels=(8,) * 4, down_block_types=("DownEncoderBlock2D",) * 4, **small,
        up_block_types=("UpDecoderBlock2D",) * 4,
    )  # fmt: skip
    scheduler = DDIMScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", prediction_type="v_prediction",
        clip_sample=False, set_alpha_to_one=False, timestep_spacing="trailing", rescale_betas_zero_snr=True,
    )  # fmt: skip
    text = CLIPTextConfig(
        vocab_size=2, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2,
        bos_token_id=0, eos_token_id=1, pad_token_id=1,
    )  # fmt: skip
    tokenizer = CLIPTokenizer(vocab={"<|startoftext|>": 0, "<|endoftext|>": 1}, merges=[], model_max_length=77)
    return MarigoldIntrinsicsPipeline(
        unet, vae, scheduler, CLIPTextModel(text).eval(), tokenizer, "intrinsics", targets,
        default_denoising_steps=4, default_processing_resolution=64,
    )  # fmt: skip
