"""Builds gsplat's CUDA kernels before they are needed.

Left to itself, gsplat builds in the middle of its first call, with ten jobs whatever the memory, and needs nvcc and
ninja on the PATH.
"""

import importlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch
from filelock import FileLock

from geoid_core.errors import GeoidError
from geoid_core.runtime.progress import say

BACK_END = "gsplat.cuda._backend"
"""Importing this builds the kernels, or loads them."""
BYTES_A_JOB = 3.5 * 2**30
JOB_MINUTES = 25
"""What the whole build takes with one job, roughly."""
OR_THE_CPU = "Or set CUDA_VISIBLE_DEVICES= to use the CPU."


def prepare_back_end(device: torch.device) -> None:
    """Call it before any slow work. It does nothing for the CPU."""
    if device.type != "cuda" or BACK_END in sys.modules or is_prebuilt():
        return
    if problem := toolchain_problem(device):
        raise GeoidError(f"{problem} {OR_THE_CPU}")
    folder, jobs = build_folder(), os.environ.get("MAX_JOBS") or str(jobs_that_fit())
    # gsplat deletes torch's own lock, and then the folder, so two builds at once would break each other.
    with FileLock(folder.with_suffix(".lock")), _environment(PATH=_search_path(), MAX_JOBS=jobs):
        if not is_built():
            minutes = max(round(JOB_MINUTES / int(jobs)), 3)
            say(f"Building gsplat's CUDA kernels, once, with {jobs} jobs. That takes about {minutes} minutes.")
        try:
            importlib.import_module(BACK_END)
        except (RuntimeError, ImportError, OSError, ValueError) as error:
            log = folder.with_suffix(".log")
            log.write_text(str(error), encoding="utf-8")
            raise GeoidError(f"gsplat's kernels did not build: {_cause(str(error))} The whole log is {log}.") from error


def toolchain_problem(device: torch.device) -> str | None:
    """What would stop the build, with the fix. These are the programs that torch's builder will call."""
    wanted = str(torch.version.cuda)
    install = (
        f"Install CUDA toolkit {wanted} (from NVIDIA's apt repository: sudo apt-get install "
        f"cuda-toolkit-{wanted.replace('.', '-')}) and set CUDA_HOME=/usr/local/cuda-{wanted}."
    )
    if (nvcc := find_nvcc()) is None:
        return f"gsplat needs nvcc to build its kernels, and there is none in CUDA_HOME or on the PATH. {install}"
    release = re.search(r"release (\d+\.\d+)", _output_of(nvcc, "--version"))
    found = release[1] if release else "of no known version"
    if found.split(".")[0] != wanted.split(".")[0]:
        return f"{nvcc} is CUDA {found}, but torch was built with {wanted}. {install}"
    major, minor = torch.cuda.get_device_capability(device)
    known = [int(code) for code in re.findall(r"compute_(\d+)", _output_of(nvcc, "--list-gpu-arch"))]
    if known and max(known) // 10 < major:
        return f"{nvcc} is CUDA {found}, which is older than this card (compute capability {major}.{minor}). {install}"
    if not shutil.which(os.environ.get("CXX", "cl" if os.name == "nt" else "c++")):
        return "gsplat needs a C++ compiler to build its kernels. Run: sudo apt-get install g++."
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        package = f"python{sysconfig.get_python_version()}-dev"
        return f"gsplat needs Python's headers to build its kernels. Run: sudo apt-get install {package}."
    if not shutil.which("ninja", path=_search_path()):
        return "gsplat needs ninja to build its kernels. Run: pip install ninja."
    return None


def find_nvcc() -> str | None:
    """Where torch will look, in its order."""
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        return shutil.which("nvcc", path=Path(home, "bin"))
    return shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")


def jobs_that_fit() -> int:
    free = psutil.virtual_memory().available
    limit = Path("/sys/fs/cgroup/memory.max")  # a container is shown its host's memory
    if limit.exists() and limit.read_text().strip().isdigit():
        free = min(free, int(limit.read_text()) - psutil.Process().memory_info().rss)
    return max(min(int(free / BYTES_A_JOB), os.cpu_count() or 1), 1)


def is_prebuilt() -> bool:
    spec = importlib.util.find_spec("gsplat.csrc")
    return spec is not None and spec.origin is not None


def is_built() -> bool:
    return any((build_folder() / f"gsplat_cuda{suffix}").exists() for suffix in (".so", ".lib"))


def build_folder() -> Path:
    from torch.utils.cpp_extension import _get_build_directory  # as gsplat finds it

    return Path(_get_build_directory("gsplat_cuda", verbose=False))


def _search_path() -> str:
    """ninja lies beside our own commands, which is on the PATH only in an activated environment."""
    toolkit = [str(Path(nvcc).parent)] if (nvcc := find_nvcc()) else []
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", ""), *toolkit])


def _cause(log: str) -> str:
    if re.search(r"\bKilled\b|out of memory|Cannot allocate memory", log):
        return "the compiler ran out of memory. Close other programs, or set MAX_JOBS=1."
    errors = re.findall(r"^.*(?:error\s*:|#error|fatal\s*:).*$", log, re.MULTILINE) or log.strip().splitlines() or ["?"]
    return f"{errors[0].strip()[-300:].rstrip('.')}."


def _output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
