"""Builds gsplat, compares the two back ends, then processes and trains the bundled scene. Needs no Nerfstudio.

From the repository's root: `python -m benchmarks.gpu_check`. With no GPU it skips the comparison and uses the CPU.
"""

import argparse
import tempfile
import time
from pathlib import Path

import torch

from geoid_core.dataset.reader import read_dataset
from geoid_core.editing.look import Look
from geoid_core.fitting.plan import Plan
from geoid_core.fitting.trainer import Trainer
from geoid_core.fitting.training_set import TrainingSet
from geoid_core.maths.camera import Camera
from geoid_core.pipeline import process
from geoid_core.runtime.devices import own_device
from geoid_core.runtime.progress import track
from geoid_core.settings import Settings
from geoid_core.splat.gsplat_build import prepare_back_end
from geoid_core.splat.rasterise import Ellipsoids, rasterise
from geoid_core.stage import Stage


def compare_back_ends() -> None:
    count, camera = 5000, Camera(400, 300, 360, 360, 200, 150)
    inputs = [torch.randn(count, 3) + torch.tensor([0, 0, 5]), torch.randn(count, 4), 0.1 * torch.rand(count, 3)]
    inputs += [torch.rand(count), torch.rand(count, 13)]
    upstream, results = torch.randn(14, 300, 400), []
    for device in ("cpu", "cuda"):
        start, leaves = time.perf_counter(), [value.detach().to(device).requires_grad_() for value in inputs]
        drawn = rasterise(Ellipsoids(*leaves[:4]), leaves[4], camera)
        gradients = torch.autograd.grad(drawn.image, leaves, upstream.to(device))
        results.append([value.detach().cpu() for value in (drawn.image, *gradients, drawn.absgrad())])
        print(f"first call on {device}, compiling included: {time.perf_counter() - start:.0f} s")
    for name, ours, theirs in zip(("image", *Ellipsoids._fields, "features", "absgrad"), *results, strict=True):
        print(f"{name}: relative difference {(difference := (ours - theirs).norm() / ours.norm()):.1e}")
        if not difference < 0.02:
            raise SystemExit("The back ends disagree.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--gaussians", type=int, default=100_000)
    args = parser.parse_args()
    torch.manual_seed(0)
    device = own_device()
    prepare_back_end(device)
    if device.type == "cuda":
        compare_back_ends()

    with tempfile.TemporaryDirectory() as folder:
        process(Path(__file__).parents[1] / "examples/scene", Path(folder), Settings("lite", geometry="colmap"))
        source = TrainingSet.new(read_dataset(Path(folder)), 1600, 0.1)
        held_out = [source.view(frame) for frame in source.held_out()]
        trainer = Trainer.start(source, Plan(args.steps, 1600, args.gaussians, 3), device)
    start = time.perf_counter()
    for _ in track(range(args.steps), "Training"):
        trainer.step()
    stage = Stage(trainer.scene.copy_to(device))
    print(
        f"{args.steps} steps on {device}: {time.perf_counter() - start:.0f} s, {len(stage.scene.gaussians):,} Gaussians"
    )

    errors = [(stage.render(view.camera).rgb.cpu() - view.pixels[:3] / 255).square().mean() for view in held_out]
    print(f"held-out PSNR: {-10 * torch.stack(errors).mean().log10():.1f} dB")
    print(f"mean of a relit frame: {stage.render(stage.cameras[0], Look().lit(env_map='sun')).rgb.mean():.2f}")
    if device.type == "cuda":
        print(f"peak GPU memory: {torch.cuda.max_memory_allocated() / 2**30:.2f} GB")


if __name__ == "__main__":
    main()
