"""Whether the installed torch can use this machine's NVIDIA card, and the command that mends it if not."""

import shutil
import subprocess
from typing import NamedTuple

import torch


class Card(NamedTuple):
    name: str
    driver: int
    """Its major version."""
    capability: int | None
    """86 for compute capability 8.6. Old drivers do not tell."""


class TorchBuild(NamedTuple):
    tag: str
    oldest_driver: int
    capabilities: range

    @property
    def install(self) -> str:
        packages = f"torch==2.14.1+{self.tag} torchvision==0.29.1+{self.tag}"
        return f"pip install {packages} --index-url https://download.pytorch.org/whl/{self.tag}"


BUILDS = TorchBuild("cu130", 580, range(75, 130)), TorchBuild("cu126", 525, range(50, 100))
"""Of the newest torch that Geo-ID takes, the preferred first. Torch lists the cards in `torch/cuda/__init__.py`."""
OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}
"""For each major version of CUDA."""


def unsupported_card(device: torch.device) -> str | None:
    """Torch calls a card available even if it has no kernels for it, and fails at the first sum."""
    major, minor = torch.cuda.get_device_capability(device)
    capability = 10 * major + minor
    kernels = [arch.rstrip("af").split("_") for arch in torch.cuda.get_arch_list()]
    # Machine code runs on later cards of its generation, and PTX on all later ones.
    runs = (int(code) <= capability and (kind == "compute" or int(code) // 10 == major) for kind, code in kernels)
    if not torch.version.cuda or any(runs):
        return None
    name = torch.cuda.get_device_name(device)
    card = find_card() or Card(name, OLDEST_DRIVER.get(_cuda_major(), 0), capability)
    fix = _fix(card._replace(capability=capability))
    return f"torch {torch.__version__} was not built for the {name} (compute capability {major}.{minor}). {fix}"


def unavailable_card() -> str | None:
    """Why torch sees no GPU although the machine has one. None if it has none."""
    if (card := find_card()) is None:
        return None
    if not torch.version.cuda:
        return f"There is an {card.name}, but this build of torch has no CUDA. {_fix(card)}"
    if card.driver < (needed := OLDEST_DRIVER.get(_cuda_major(), 0)):
        return (
            f"The driver of the {card.name} is version {card.driver}, too old for torch {torch.__version__}, "
            f"which needs {needed}. {_fix(card)}"
        )
    return f"There is an {card.name}, but CUDA does not see it. Check CUDA_VISIBLE_DEVICES, or restart the machine."


def find_card() -> Card | None:
    """The first one, as its driver tells. The driver answers even where it is too old for torch."""
    if not (listed := _ask_driver("name,driver_version")):
        return None
    name, _, driver = listed.rpartition(", ")
    capability = (_ask_driver("compute_cap") or "").replace(".", "")
    return Card(name, int(driver.split(".")[0]), int(capability) if capability.isdigit() else None)


def _ask_driver(fields: str) -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if answer.returncode else answer.stdout.partition("\n")[0].strip()


def _fix(card: Card) -> str:
    fitting = [build for build in BUILDS if card.capability is None or card.capability in build.capabilities]
    if not fitting:
        return "No build of torch that Geo-ID takes supports it. Set CUDA_VISIBLE_DEVICES= to use the CPU."
    if usable := [build for build in fitting if card.driver >= build.oldest_driver]:
        return f"Run: {usable[0].install}"
    return f"Update NVIDIA's driver to {fitting[-1].oldest_driver} or later, then run: {fitting[-1].install}"


def _cuda_major() -> int:
    return int(str(torch.version.cuda).split(".")[0])
