"""`geoid doctor`."""

import importlib
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from geoid_core.runtime.progress import say
from geoid_ns import hook
from geoid_ns.failures import one_line_failures

SWAP = (
    "pip uninstall -y pycolmap && "
    "pip install --no-deps 'pycolmap-cuda12>=4.2.1,<5' nvidia-cuda-runtime-cu12 nvidia-curand-cu12"
)
"""With its dependencies, that wheel would replace the cuda-toolkit package that torch pins."""


class Finding(NamedTuple):
    subject: str
    ready: bool
    text: str
    """What there is or, if it is not ready, what happens instead and how to get it."""


@dataclass
class Doctor:
    """Say what will run on this machine, and how to get the rest. Uses no network."""

    def main(self) -> None:
        with one_line_failures():
            say(", ".join(f"{name} {version(name)}" for name in ("geoid-nerfstudio", "nerfstudio", "torch")))
            for subject, ready, text in chain(_hardware(), _models(), _programs()):
                say(f"{'yes' if ready else 'no':<4}{subject:<18}{text}", None if ready else "yellow")


def _hardware() -> Iterator[Finding]:
    import torch

    from geoid_core.io.lenses import load_pycolmap
    from geoid_core.runtime.gpu_support import unavailable_card, unsupported_card
    from geoid_core.splat import gsplat_build

    if not torch.cuda.is_available():
        none = "No NVIDIA GPU or driver was found. Everything runs on the CPU, with lighter defaults."
        yield Finding("GPU", False, unavailable_card() or none)
        return
    device = torch.device("cuda", 0)
    if problem := unsupported_card(device):
        yield Finding("GPU", False, problem)
        return
    gpu = torch.cuda.get_device_properties(device)
    yield Finding("GPU", True, f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GB; {torch.cuda.device_count()} in all")

    if gsplat_build.is_prebuilt():
        yield Finding("CUDA toolkit", True, "Not needed: gsplat is prebuilt.")
    elif problem := gsplat_build.toolchain_problem(device):
        yield Finding("CUDA toolkit", False, problem)
    else:
        state = "is built" if gsplat_build.is_built() else "will be built at its first use"
        yield Finding("CUDA toolkit", True, f"{gsplat_build.find_nvcc()}. gsplat {state}.")
    has_cuda = load_pycolmap().has_cuda
    yield Finding("COLMAP on the GPU", has_cuda, "" if has_cuda else f"Features are matched on the CPU. Run: {SWAP}")


def _models() -> Iterator[Finding]:
    from geoid_core.processing.geometry import vggt
    from geoid_core.processing.predictors import lite, marigold, rgbx
    from geoid_core.settings import Settings

    yield Finding("lite", lite.BUNDLED.is_file(), "Bundled. Use --predictor lite.")
    parts = [f"{part}/*.safetensors" for part in ("unet", "vae", "text_encoder")]
    yield _weights("Marigold", marigold.HUB_ID, parts)
    yield _weights("RGB↔X", rgbx.HUB_ID, parts, " Non-commercial.")
    if vggt.is_installed():
        yield _weights("VGGT", Settings.vggt_weights, ["model.safetensors"], " Non-commercial.")
    else:
        yield Finding(
            "VGGT",
            False,
            f"Geometry comes from COLMAP and stereo. With a GPU, for non-commercial use, run: {vggt.INSTALL}",
        )


def _weights(model: str, hub_id: str, files: list[str], terms: str = "") -> Finding:
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshots = Path(HF_HUB_CACHE, f"models--{hub_id.replace('/', '--')}", "snapshots")
    if all(any(snapshots.glob(f"*/{file}")) for file in files):
        return Finding(model, True, f"{hub_id} is downloaded.{terms}")
    return Finding(model, False, f"Not here yet.{terms} Its first use fetches it, or run: hf download {hub_id}")


def _programs() -> Iterator[Finding]:
    hooked = any(isinstance(finder, hook.Finder) for finder in sys.meta_path)
    yield Finding(
        "ns-process-data", hooked, "Has `geoid`." if hooked else "Its hook is not loaded. Use `geoid process`."
    )
    try:
        yield Finding("Open3D", True, importlib.import_module("open3d").__version__)
    except (ImportError, OSError) as error:
        fix = "On Debian or Ubuntu, run: sudo apt-get install libgl1 libegl1 libusb-1.0-0 libgomp1"
        yield Finding("Open3D", False, f"Training, relighting and export need it ({error}). {fix}")
    ffmpeg = shutil.which("ffmpeg")
    yield Finding("ffmpeg", bool(ffmpeg), ffmpeg or "Only ns-render's videos need it: sudo apt-get install ffmpeg")
