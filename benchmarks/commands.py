"""Each command's time on a run, and on ten times its Gaussians: `python -m benchmarks.commands RUN`."""

import argparse
import math
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.memory import measure
from geoid_core.maths.rotations import matrix_from_quat
from geoid_core.scene.checkpoint import newest_checkpoint, read_checkpoint, run_folder, write_checkpoint
from geoid_core.scene.scene import Scene

PIECES = 10
SHRINK = 2
COMMANDS = {
    "A captured frame": "render --frames 1 --output-dir {}/frame",
    "A relit frame": "render --frames 1 --env-map sun --output-dir {}/relit",
    "A relit video of 30 frames": "render --frames 30 --env-map sun --video --output-dir {}/video",
    "Splats as SPZ": "export splat --output {}/splats.spz",
    "Splats with a light baked in": "export splat --env-map sun --output {}/baked.ply",
    "The subject's mesh": "export mesh --subject --output {}/subject.glb",
    "The whole mesh": "export mesh --output {}/whole.glb",
}


def shattered(scene: Scene) -> Scene:
    """Each disc becomes several smaller ones, scattered over it."""
    gaussians = scene.unrefined().gaussians.map(lambda tensor: tensor.repeat_interleave(PIECES, 0))
    steps = torch.randn(len(gaussians), 2, generator=torch.Generator().manual_seed(0)) * gaussians.log_radii.exp()
    offsets = (matrix_from_quat(gaussians.quats)[..., :2] @ steps[..., None])[..., 0] * math.sqrt(1 - SHRINK**-2)
    gaussians = replace(gaussians, means=gaussians.means + offsets, log_radii=gaussians.log_radii - math.log(SHRINK))
    return replace(scene.unrefined(), gaussians=gaussians)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    checkpoint = read_checkpoint(newest_checkpoint(run_folder(parser.parse_args().run)))
    print("| Command | Gaussians | Seconds | Peak memory, GB |\n|---|---|---|---|")
    for scene in (checkpoint.scene, shattered(checkpoint.scene)):
        with tempfile.TemporaryDirectory() as work:
            write_checkpoint(replace(checkpoint, scene=scene, optimisers={}), Path(work))
            for name, command in COMMANDS.items():
                arguments = (word.format(work) for word in command.split())
                measure(f"{name} | {len(scene.gaussians):,}", "geoid", *arguments, "--load-config", work)


if __name__ == "__main__":
    main()
