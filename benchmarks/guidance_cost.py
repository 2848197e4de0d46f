"""Time and peak memory of one view, unguided and under each guidance: `python -m benchmarks.guidance_cost`.

The networks have Stable Diffusion 2's full size, which is Marigold's, and random weights.
"""

import argparse
import resource
import time

import torch
from diffusers import AutoencoderKL, MarigoldIntrinsicsPipeline, UNet2DConditionModel

from geoid_core.processing.consensus.guidance import InLatentSpace, ThroughTheNetwork
from geoid_core.processing.consensus.targets import Targets
from geoid_core.processing.predictors import sampling
from geoid_core.processing.predictors.marigold import Marigold
from training.tiny_marigold import tiny_pipeline


def full_size_pipeline(dtype: torch.dtype) -> MarigoldIntrinsicsPipeline:
    pipeline = tiny_pipeline()
    wide = {"attention_head_dim": (5, 10, 20, 20), "cross_attention_dim": 1024, "use_linear_projection": True}
    pipeline.unet = UNet2DConditionModel(in_channels=12, out_channels=8, **wide).to(dtype)
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    pipeline.vae = AutoencoderKL(block_out_channels=(128, 256, 512, 512), layers_per_block=2, **blocks).to(dtype)
    return pipeline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resolution", type=int, default=768)
    parser.add_argument("--steps", type=int, default=4)
    args, on_gpu = parser.parse_args(), torch.cuda.is_available()
    device, dtype = (torch.device("cuda"), torch.float16) if on_gpu else (torch.device("cpu"), torch.float32)
    predictor = Marigold(full_size_pipeline(dtype), device, args.steps, args.resolution, 2.2)
    predictor.empty_text = torch.randn(1, 2, 1024)
    photo = torch.rand(3, args.resolution * 2 // 3, args.resolution)
    maps = sampling.sample_maps(predictor, photo, 0)  # also the warm-up
    targets = Targets(maps, torch.rand_like(maps[:1]))

    print("| Pass | Seconds | Peak memory so far, GB |\n|---|---|---|")
    ways = {"unguided": None, "full": InLatentSpace(targets), "paper": ThroughTheNetwork(targets)}
    for name, guidance in ways.items():
        start = time.perf_counter()
        sampling.sample_maps(predictor, photo, 1, guidance)
        peak = (
            torch.cuda.max_memory_allocated() if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        )
        print(f"| {name} | {time.perf_counter() - start:.1f} | {peak / 2**30:.1f} |", flush=True)


if __name__ == "__main__":
    main()
