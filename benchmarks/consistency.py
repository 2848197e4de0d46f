"""Prints the table of docs/results.md: consistency beside accuracy, by method, view count and ablation.

    python -m benchmarks.consistency examples/scene --reference examples/scene/reference --predictor lite

It takes any capture that `geoid process` takes. Geometry comes from all views; a row with fewer pools only that many
consecutive ones. Accuracy needs true maps, and counts the pixels that have depth.
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from geoid_core.fitting.ssim import ssim
from geoid_core.imaging import resize, size_of
from geoid_core.maths.colour import linear_to_srgb, srgb_to_linear
from geoid_core.maths.materials import CHANNELS, Maps
from geoid_core.processing.capture.sources import read_capture
from geoid_core.processing.consensus import passes
from geoid_core.processing.consensus.metrics import measure
from geoid_core.processing.geometry.linked_views import LinkedViews, link_views, load_network
from geoid_core.processing.predictors.given_maps import GivenMaps
from geoid_core.processing.predictors.loading import load_predictor
from geoid_core.runtime.cache import Cache
from geoid_core.runtime.devices import own_device
from geoid_core.runtime.per_view import PerView
from geoid_core.runtime.progress import console
from geoid_core.runtime.team import Team
from geoid_core.settings import Settings

METHODS = {name: {"consistency": name} for name in ("none", "paper", "full")}
ABLATIONS = {
    "paper, mean for median": {"consistency": "paper", "voxel_statistic": "mean"},
    "paper, no outlier rejection": {"consistency": "paper", "reject_outliers": False},
    "paper, guided on all steps": {"consistency": "paper", "guidance_window": 1.0},
    "paper, guided on the last 20%": {"consistency": "paper", "guidance_window": 0.2},
}


def first_views(linked: LinkedViews, count: int) -> LinkedViews:
    views = sorted(range(len(linked.photos)), key=lambda view: linked.photos[view].name)[:count]

    def part(whole: PerView) -> PerView:
        return PerView(count, lambda view: whole[views[view]], (whole.key, views), remembered=0)

    return LinkedViews(
        [linked.photos[view] for view in views],
        [linked.cameras[view] for view in views],
        part(linked.thumbnails),
        part(linked.geometry),
        [[views.index(other) for other in linked.neighbours[view] if other in views] for view in views],
        linked.tracks.of_views(views),
        linked.held_out.of_views(views),
        linked.left_out,
    )


def accuracy(maps: Sequence[Maps], truth: Sequence[Maps], linked: LinkedViews) -> list[float]:
    """Albedo's PSNR and SSIM after one gain a colour for the whole scene, then roughness and metallicity RMSE."""
    truth = [resize(true, size_of(guess)) for true, guess in zip(truth, maps, strict=True)]
    solid = [view.depth > 0 for view in linked.geometry]
    guess, true = (torch.cat([m[:, s] for m, s in zip(side, solid, strict=True)], 1) for side in (maps, truth))
    gain = (srgb_to_linear(true[:3]).mean(1) / srgb_to_linear(guess[:3]).mean(1))[:, None]
    psnr = -10 * (linear_to_srgb(srgb_to_linear(guess[:3]) * gain) - true[:3]).square().mean().log10()
    scaled = [linear_to_srgb(srgb_to_linear(m[:3]) * gain[..., None]) for m in maps]
    likeness = [ssim(torch.where(s, m, t[:3]), t[:3]) for m, t, s in zip(scaled, truth, solid, strict=True)]
    # Pixels without depth were made equal, so their perfect score is taken out again.
    share = torch.stack([s.float().mean() for s in solid]).mean()
    structure = 1 - (1 - torch.stack(likeness).mean()) / share
    return [float(psnr), float(structure), *(guess - true)[3:].square().mean(1).sqrt().tolist()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--reference", type=Path, help="true maps, laid out as for --maps")
    parser.add_argument("--views", type=int, nargs="+", default=[4, 8, 16, 32])
    parser.add_argument("--no-ablations", action="store_true")
    for name in ("predictor", "weights", "maps", "geometry"):
        parser.add_argument(f"--{name}")
    args, device = parser.parse_args(), own_device()
    chosen = {name: value for name, value in vars(args).items() if isinstance(value, str)}
    settings = Settings().updated(chosen, "the command")
    console.stderr = True

    with tempfile.TemporaryDirectory() as folder:
        cache = Cache(Path(folder))
        capture = read_capture(args.capture, cache, settings.video_frames)
        predictor = load_predictor(settings, device, Team())
        model = predictor.guidable
        reference = args.reference and GivenMaps(args.reference)
        whole = link_views(capture, load_network(settings, device), settings, cache, device)
        counts = sorted({min(count, len(whole.photos)) for count in args.views})

        rows = ["| Views | Method | MAD: albedo | rough. | metal. | Albedo PSNR | SSIM | RMSE: rough. | metal. |"]
        rows.append("|---" * 9 + "|")
        for count in counts:
            linked = first_views(whole, count)
            base = passes.Prediction(linked, predictor.predict(linked.photos, cache))
            results = {}
            for name, changes in (
                METHODS | (ABLATIONS if count == counts[-1] and not args.no_ablations else {})
            ).items():
                if model or not name.startswith("paper"):
                    result, _ = passes.make_consistent(model, base, replace(settings, **changes), cache)
                    results[name] = result.thumbnails()
            if model and count == counts[-1]:
                guided = passes.guide_by_fusion(model, base, settings.guidance_window, cache)
                results["full, guidance alone"] = guided.thumbnails()
            if settings.predictor == "marigold" and count == counts[-1]:
                exponents = torch.tensor([1, 1, 1, *[1 / settings.material_gamma] * 2])[:, None, None]
                results["none, materials read as linear"] = [maps**exponents for maps in results["none"]]
            for name, maps in results.items():
                figures = measure(maps, linked.held_out, list(CHANNELS))
                cells = [f"{figures[channel].mad:.4f}" if figures else "–" for channel in CHANNELS]
                scores = accuracy(maps, reference.predict(linked.photos), linked) if reference else []
                cells += [f"{score:.{3 if index else 1}f}" for index, score in enumerate(scores)] or ["–"] * 4
                rows.append(f"| {count} | {name} | {' | '.join(cells)} |")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
