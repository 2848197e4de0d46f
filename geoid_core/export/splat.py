"""A standard 3D Gaussian PLY with material properties, and optionally a new look baked into its colours."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from geoid_core.editing.look import Crop, Look
from geoid_core.errors import GeoidError
from geoid_core.export.destination import check_destination
from geoid_core.export.frames import Y_DOWN, FrameName, export_from_model, is_far_from_the_origin
from geoid_core.fitting.trainer import view_for_step
from geoid_core.io.ply import write_ply
from geoid_core.maths import harmonics
from geoid_core.maths.rotations import z_axis
from geoid_core.runtime.files import AnyPath
from geoid_core.runtime.progress import track, warn
from geoid_core.scene.extent import spread_cameras
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.rasterise import rasterise
from geoid_core.stage import Stage

FORMAT_VERSION = 1
BAKE_STEPS = 500


def export_splat(
    stage: Stage, look: Look, path: AnyPath, frame: FrameName = "upright", *, overwrite: bool = False
) -> int:
    """Writes a PLY, with the look's light baked into its colours if it has one. Returns the number of Gaussians."""
    path = check_destination(path, ".ply", overwrite=overwrite)
    moved = export_from_model(stage, look, frame, Y_DOWN)
    if not len(stage.editor.subject(look) if look.light.env_map else stage.editor.shown(look)):
        raise GeoidError("There is nothing to export inside the crop.")
    gaussians = bake(stage, look) if look.light.env_map else stage.editor.shown(look)
    facing = _towards_the_cameras(gaussians, stage)
    positions = moved.points(gaussians.means)
    if is_far_from_the_origin(moved):
        warn("The scene is far from its frame's origin, so positions are doubles. Some splat viewers need it upright.")
    else:
        positions = positions.float()
    gaussians = gaussians.moved(moved)
    # Many readers take only files with all of degree 3, and with the usual properties first, in this order.
    rest = F.pad(gaussians.colour_rest, (0, 0, 0, 15 - gaussians.colour_rest.shape[1])).mT.flatten(1)
    groups = [
        (["x", "y", "z"], positions),
        (["nx", "ny", "nz"], z_axis(gaussians.quats) * facing),
        ([f"f_dc_{k}" for k in range(3)], (gaussians.colours - 0.5) / harmonics.CONSTANT),
        ([f"f_rest_{k}" for k in range(45)], rest),
        (["opacity"], gaussians.opacity_logits[:, None]),
        ([f"scale_{k}" for k in range(3)], gaussians.log_scales),
        ([f"rot_{k}" for k in range(4)], F.normalize(gaussians.quats)),
        (["albedo_0", "albedo_1", "albedo_2", "roughness", "metallicity"], gaussians.materials),
    ]
    columns = {name: column for names, table in groups for name, column in zip(names, table.T, strict=True)}
    write_ply(path, columns, [f"geoid format_version {FORMAT_VERSION}", f"geoid frame {frame}"])
    return len(gaussians)


def bake(stage: Stage, look: Look) -> Gaussians:
    """Fit the colour coefficients to relit pictures, which takes in shadows, highlights and the tone curve alike."""
    gaussians, cameras = stage.editor.subject(look), spread_cameras(stage.cameras, 1000)
    on_black = look.lit(backdrop="black").but(crop=look.crop and Crop(box=look.crop.box))
    targets = []
    for camera in track(cameras, "Relighting"):
        gbuffer, rgb = stage.render(camera, on_black)
        targets.append((rgb.half().cpu(), gbuffer.coverage[0].cpu() > 0.02))

    colours = gaussians.material.albedo.clone().requires_grad_()
    rest = torch.zeros_like(gaussians.colour_rest).requires_grad_()
    baked = replace(gaussians, colours=colours, colour_rest=rest)
    optimiser = torch.optim.Adam([{"params": [colours], "lr": 0.03}, {"params": [rest], "lr": 0.004}], eps=1e-12)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.05 ** (1 / BAKE_STEPS))
    for step in track(range(BAKE_STEPS), "Baking"):
        view = view_for_step(step, len(cameras))
        target, solid = (part.to(stage.scene.device) for part in targets[view])
        drawn = rasterise(baked.ellipsoids, baked.colours_from(cameras[view]), cameras[view]).image[:3]
        optimiser.zero_grad()
        ((drawn - target).square() * solid).mean().backward()
        optimiser.step()
        schedule.step()
    return replace(gaussians, colours=colours.detach(), colour_rest=rest.detach())


def _towards_the_cameras(gaussians: Gaussians, stage: Stage) -> torch.Tensor:
    """±1 for each Gaussian: a disc has two sides, and the outer is the one from which it shows most."""
    axes, votes = z_axis(gaussians.quats), torch.zeros(len(gaussians), 1, device=stage.scene.device)
    for camera in spread_cameras(stage.cameras, 320):
        # The gradient of a picture's sum with respect to a feature is that Gaussian's total blending weight.
        probe = torch.zeros_like(votes, requires_grad=True)
        (weight,) = torch.autograd.grad(rasterise(gaussians.ellipsoids, probe, camera).image[0].sum(), probe)
        sight = gaussians.means.new_tensor(np.array(camera.position)) - gaussians.means
        votes += (weight + 1e-6) * (axes * sight).sum(1, keepdim=True).sign()
    return torch.where(votes < 0, -1.0, 1.0)
