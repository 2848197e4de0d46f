"""The Gaussians for other viewers, optionally with a new look baked into their colours."""

from dataclasses import replace

import torch
import torch.nn.functional as F

from geoid_core.editing.look import Crop, Look
from geoid_core.errors import GeoidError
from geoid_core.export.destination import check_destination
from geoid_core.export.frames import Y_DOWN, Y_UP, FrameName, export_from_model, split_far_origin
from geoid_core.export.splat_files import Splats, write_splat_glb, write_splat_ply, write_spz
from geoid_core.fitting.trainer import view_for_step
from geoid_core.runtime.files import AnyPath
from geoid_core.runtime.progress import track
from geoid_core.scene.extent import spread_cameras
from geoid_core.scene.sightings import sightings_of
from geoid_core.splat.gaussians import Gaussians
from geoid_core.splat.rasterise import rasterise
from geoid_core.stage import Stage

FORMATS = {".ply": (write_splat_ply, Y_DOWN), ".spz": (write_spz, Y_UP), ".glb": (write_splat_glb, Y_UP)}
BAKE_STEPS = 250


def export_splat(
    stage: Stage, look: Look, path: AnyPath, frame: FrameName = "upright", *, overwrite: bool = False
) -> int:
    """Writes a PLY, an SPZ or a GLB, with the look's light baked in if it has one. Returns the number of Gaussians."""
    path = check_destination(path, *FORMATS, overwrite=overwrite)
    write, convention = FORMATS[path.suffix.lower()]
    gaussians = stage.editor.subject(look) if look.light.env_map else stage.editor.shown(look)
    if not len(gaussians):
        raise GeoidError("There is nothing to export" + (" inside the crop." if look.crop else "."))
    moved, origin = split_far_origin(export_from_model(stage, look, frame, convention, gaussians.means))
    if look.light.is_new or stage.renderer.reshades(look):
        gaussians = bake(stage, look, gaussians)
    normals = sightings_of(gaussians, stage.cameras).facing
    if gaussians.tilts is not None:
        normals = F.normalize(normals + gaussians.tilts)
    normals = normals.cpu() @ torch.tensor(moved.rotation).float().T
    write(path, Splats(gaussians.moved(moved).map(torch.Tensor.cpu), normals, origin, frame))
    return len(gaussians)


def bake(stage: Stage, look: Look, gaussians: Gaussians) -> Gaussians:
    """Fits the colour coefficients to the look's pictures, which takes in shadows, highlights and the tone curve."""
    cameras = spread_cameras(stage.cameras, 1000)
    lighting = stage.renderer.lights.pinned(look.light).but(backdrop="transparent", ground=False)
    alone = look.but(light=lighting, crop=look.crop and Crop(box=look.crop.box))
    targets = []
    for camera in track(cameras, "Relighting"):
        gbuffer, rgba = stage.render(camera, alone)
        targets.append((rgba[:3].half().cpu(), gbuffer.coverage[0].cpu() > 0.02))

    start = gaussians.colours, gaussians.colour_rest
    if look.light.env_map:
        start = gaussians.material.albedo, torch.zeros_like(gaussians.colour_rest)
    colours, rest = (tensor.clone().requires_grad_() for tensor in start)
    is_free = torch.ones_like(colours[:, :1]) if look.light.is_new else stage.editor.edited(look).is_repainted[:, None]
    colours.register_hook(lambda gradient: gradient * is_free)
    rest.register_hook(lambda gradient: gradient * is_free[..., None])
    baked = replace(gaussians, colours=colours, colour_rest=rest)
    groups = [{"params": [colours], "lr": 0.06}, {"params": [rest], "lr": 0.015}]
    optimiser = torch.optim.Adam(groups, betas=(0.8, 0.99), eps=1e-12)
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
