"""Train lite: `python -m training.train_lite VIEWS WEIGHTS`. Run it again to go on from its checkpoint."""

import argparse
import math
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from jaxtyping import Float
from safetensors.torch import load_file, save_file
from torch import Tensor

from geoid_core.imaging import Size
from geoid_core.predictors.lite_network import LiteNetwork, state_from_maps
from training.muon import Muon
from training.photos import Views, load_views, photograph

BATCHES = [(9, (160, 128)), (9, (160, 128)), (5, (240, 176)), (10, (128, 144))]
"""How many photos of which size, in turn. Small ones are cheap; large ones teach the attention a whole picture."""
HELD_OUT = 96


def losses(network: LiteNetwork, views: Views, size: Size) -> Float[Tensor, "4"]:
    """The encoder's error on albedo, roughness and metallicity, and the denoiser's."""
    photo, maps, weight = photograph(views, size)
    state, weight = state_from_maps(F.avg_pool2d(maps, 2), F.avg_pool2d(photo, 2)), F.avg_pool2d(weight, 2)
    phase = (torch.arange(len(views)) + torch.rand(())).div(len(views)).view(-1, 1, 1, 1) ** 1.5 * 0.98
    signal, sigma = torch.sin(phase * math.pi / 2), torch.cos(phase * math.pi / 2)
    with torch.autocast("cpu", torch.bfloat16):
        condition = network.condition(photo)
        clean = network.clean(signal * state + sigma * torch.randn_like(state), signal, condition)
    error = condition.estimate - state
    # The scene's overall brightness cannot be told from a photo; counted in full, it drowns what can be learned.
    offset = (error[:, :3] * weight).mean((1, 2, 3), True) / weight.mean((1, 2, 3), True)
    parts = [error[:, :3] - 0.5 * offset, error[:, 3:4], error[:, 4:], (clean - state) * (0.4 + 0.6 / sigma)]
    return torch.stack([(part**2 * weight).mean() for part in parts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("views", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--start-from", type=Path, help="weights to go on from; layers that they lack start afresh")
    args = parser.parse_args()

    views = load_views(args.views)
    held_out, views = views[:HELD_OUT], views[HELD_OUT:]
    torch.manual_seed(0)
    network = LiteNetwork().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    if args.start_from:
        network.load_state_dict(load_file(args.start_from), strict=False)
    hidden = {name for name, p in network.named_parameters() if p.ndim > 1 and name.startswith(("encoder", "denoiser"))}
    muon = Muon([p for name, p in network.named_parameters() if name in hidden], lr=0.01)
    adam = torch.optim.AdamW([p for name, p in network.named_parameters() if name not in hidden], betas=(0.9, 0.98))
    parts = {"network": network, "muon": muon, "adam": adam}

    checkpoint, first = args.weights.with_suffix(".checkpoint"), 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    start = time.monotonic()
    for step in range(first + 1, args.steps + 1):
        rate = min(step / 100, 1, 1.5 * (1.01 - step / args.steps))
        muon.param_groups[0]["lr"], adam.param_groups[0]["lr"] = 0.006 * rate, 0.001 * rate
        torch.manual_seed(step)
        network.zero_grad()
        count, size = BATCHES[step % len(BATCHES)]
        loss = losses(network, views[torch.randint(len(views), (count,))], size)
        (loss @ torch.tensor([2, 0.8, 0.5, 1])).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        muon.step()
        adam.step()
        if step % 250 == 0 or step == args.steps:
            torch.manual_seed(0)
            with torch.no_grad():
                check = torch.stack([losses(network, batch, (256, 192)) for batch in held_out.split(8)]).mean(0)
            print(
                f"step {step}, {time.monotonic() - start:.0f} s, held-out losses {check.numpy().round(4)}", flush=True
            )
            torch.save({"step": step} | {name: part.state_dict() for name, part in parts.items()}, checkpoint)
            save_file({name: p.half().contiguous() for name, p in network.state_dict().items()}, args.weights)


if __name__ == "__main__":
    main()
