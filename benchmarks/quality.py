"""Scores a run against path-traced test views: `python -m benchmarks.quality RUN CAPTURE`.

CAPTURE comes from `python -m training.render_capture CAPTURE --test-views`. The sky is left out, and relit pictures and
albedo are scored after one gain a colour.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image

import geoid_core as geoid
from geoid_core.export.camera_paths import read_cameras
from geoid_core.imaging import from_pil
from geoid_core.maths.colour import linear_to_srgb, srgb_to_linear


def psnr(guess: torch.Tensor, truth: torch.Tensor) -> float:
    return float(-10 * (guess - truth).square().mean().log10())


def scaled_psnr(guess: torch.Tensor, truth: torch.Tensor) -> float:
    linear = srgb_to_linear(guess)
    return psnr(linear_to_srgb(linear * (srgb_to_linear(truth).mean(1) / linear.mean(1))[:, None]), truth)


def degrees(guess: torch.Tensor, truth: torch.Tensor) -> float:
    cosines = (F.normalize(guess - 0.5, dim=0) * F.normalize(truth - 0.5, dim=0)).sum(0)
    return float(cosines.clamp(-1, 1).acos().rad2deg().mean())


def score(stage: geoid.Stage, test: Path, lights: tuple[str, ...] = ("sun", "studio")) -> dict[str, float]:
    cameras = read_cameras(test / "cameras.json", stage.scene.frame)

    def truth(kind: str, name: str) -> torch.Tensor:
        return from_pil(Image.open(test / kind / f"{name}.png"))

    def pixels(kind: str, look: geoid.Look, channel: str | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        guesses, truths = [], []
        for name, camera in cameras.items():
            solid = truth("coverage", name)[0] > 0.5
            guesses.append(stage.photograph(camera, look, channel).cpu()[:, solid])
            truths.append(truth(kind, name)[:, solid])
        return torch.cat(guesses, 1), torch.cat(truths, 1)

    figures = {
        "captured, dB": psnr(*pixels("captured", geoid.Look())),
        "normals, degrees": degrees(*pixels("normal", geoid.Look(), "normal")),
        "albedo, dB": scaled_psnr(*pixels("albedo", geoid.Look(), "albedo")),
    }
    drawn, true = pixels("roughness", geoid.Look(), "roughness")
    figures["roughness, RMSE"] = float((drawn - true).square().mean().sqrt())
    for light in lights:
        look = geoid.Look().lit(env_map=light, auto_exposure=False, up=(0, 0, 1))
        figures[f"{light}, dB"] = scaled_psnr(*pixels(light, look))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("capture", type=Path)
    args = parser.parse_args()
    for name, figure in score(geoid.Stage.open(args.run), args.capture / "test").items():
        print(f"{name}: {figure:.2f}")


if __name__ == "__main__":
    main()
