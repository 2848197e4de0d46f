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
from geoid_core.processing.predictors.lite_network import LiteNetwork, state_from_maps
from training.muon import Muon
from training.photos import Views, load_views, photograph
from training.precision import autocast

BATCHES = [(9, (160, 128)), (9, (160, 128)), (5, (240, 176)), (10, (128, 144))]
"""How many photos of which size, in turn. Small ones are cheap; large ones teach the attention a whole picture."""
HELD_OUT = 96
ROUGHNESS_CLASSES = 12
WEIGHTS = {
    "albedo": 1,
    "slopes": 2,
    "roughness": 0.5,
    "metal": 0.4,
    "roughness class": 0.6,
    "metal class": 1,
    "noise": 1,
}


class Student(torch.nn.Module):
    """The network, with a head that only training uses.

    Most of a squared error in roughness is what no photo shows. Sorting it into classes gives the encoder a far
    cleaner signal, and the same goes for metal, which is rare.
    """

    def __init__(self) -> None:
        super().__init__()
        self.network = LiteNetwork()
        self.classes = torch.nn.Conv2d(self.network.narrow[1], ROUGHNESS_CLASSES + 1, 1)

    def forward(self, views: Views, size: Size) -> Float[Tensor, "losses"]:
        """In the order of WEIGHTS."""
        photo, maps, weight = photograph(views, size)
        state, weight = state_from_maps(F.avg_pool2d(maps, 2), F.avg_pool2d(photo, 2)), F.avg_pool2d(weight, 2)
        phase = (torch.arange(len(views)) + torch.rand(())).div(len(views)).view(-1, 1, 1, 1) ** 1.5 * 0.98
        signal, sigma = torch.sin(phase * math.pi / 2), torch.cos(phase * math.pi / 2)
        with autocast():
            condition = self.network.condition(photo)
            clean = self.network.clean(signal * state + sigma * torch.randn_like(state), signal, condition)
            logits = self.classes(condition.features[1]).float()

        error = condition.estimate - state
        # The scene's overall brightness cannot be told from a photo; counted in full, it drowns what can be learned.
        offset = (error[:, :3] * weight).mean((1, 2, 3), True) / weight.mean((1, 2, 3), True)
        coarse_error, coarse_weight = F.avg_pool2d(error[:, :3] * weight, 2), F.avg_pool2d(weight, 2)
        # Shading left on a surface shows as a slope in the error, which does not depend on the surface's level.
        slopes = [F.avg_pool2d(coarse_error, block).diff(dim=axis).abs().mean() for block in (1, 4) for axis in (2, 3)]
        roughness, metallicity = F.avg_pool2d(maps[:, 3:], 4).clamp(0, 1).split(1, 1)
        centres = torch.linspace(0, 1, ROUGHNESS_CLASSES)[:, None, None]
        classes = torch.softmax(-(((roughness - centres) * ROUGHNESS_CLASSES) ** 2), 1)
        return torch.stack(
            [
                ((error[:, :3] - 0.5 * offset).abs() * weight).mean(),
                torch.stack(slopes).mean(),
                *(error[:, 3:] ** 2 * weight).mean((0, 2, 3)),
                -(logits[:, 1:].log_softmax(1) * classes * coarse_weight).sum(1).mean(),
                F.binary_cross_entropy_with_logits(logits[:, :1], metallicity, coarse_weight),
                (((clean - state) * (0.4 + 0.6 / sigma)) ** 2 * weight).mean(),
            ]
        )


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
    student = Student().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    network = student.network
    if args.start_from:
        network.load_state_dict(load_file(args.start_from), strict=False)
    hidden = [p for p in (*network.encoder.parameters(), *network.denoiser.parameters()) if p.ndim > 1]
    muon = Muon(hidden, lr=0)
    adam = torch.optim.AdamW([p for p in student.parameters() if p not in set(hidden)], betas=(0.9, 0.98))
    parts = {"student": student, "muon": muon, "adam": adam}

    checkpoint, first = args.weights.with_suffix(".checkpoint"), 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    start = time.monotonic()
    for step in range(first + 1, args.steps + 1):
        rate = min(step / 100, 1, 1.3 * (1.01 - step / args.steps))
        muon.param_groups[0]["lr"], adam.param_groups[0]["lr"] = 0.005 * rate, 0.001 * rate
        torch.manual_seed(step)
        student.zero_grad()
        count, size = BATCHES[step % len(BATCHES)]
        loss = student(views[torch.randint(len(views), (count,))], size)
        (loss @ torch.tensor([*WEIGHTS.values()])).backward()
        torch.nn.utils.clip_grad_norm_(student.parameters(), 1.0)
        muon.step()
        adam.step()
        if step % 250 == 0 or step == args.steps:
            torch.manual_seed(0)
            with torch.no_grad():
                check = torch.stack([student(batch, (256, 192)) for batch in held_out.split(8)]).mean(0)
            print(
                f"step {step}, {time.monotonic() - start:.0f} s, held-out losses {check.numpy().round(4)}", flush=True
            )
            torch.save({"step": step} | {name: part.state_dict() for name, part in parts.items()}, checkpoint)
            save_file({name: p.half().contiguous() for name, p in network.state_dict().items()}, args.weights)


if __name__ == "__main__":
    main()
