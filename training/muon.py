"""The optimiser of the hidden layers."""

import torch

from training.precision import DTYPE


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised by Newton-Schulz steps (Jordan et al. 2024). Torch's own takes no convolutions."""

    def __init__(self, parameters: list[torch.nn.Parameter], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.07)
                x = weight.grad.lerp(momentum, 0.93).flatten(1)
                x = (x / (x.norm() + 1e-9)).to(DTYPE)
                for _ in range(4):
                    gram = x @ x.T
                    x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
                weight.mul_(1 - 0.03 * group["lr"]).sub_(x.view(weight.shape), alpha=group["lr"])
