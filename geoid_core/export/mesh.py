"""A GLB with one mesh, its glTF metallic-roughness textures and a normal map."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from geoid_core.editing.look import Look
from geoid_core.errors import GeoidError
from geoid_core.export.carving import carve_solid, fuse_open
from geoid_core.export.destination import check_destination
from geoid_core.export.frames import Y_UP, FrameName, export_from_model, split_far_origin
from geoid_core.export.simplifying import simplified
from geoid_core.export.texture import Textures, bake_textures
from geoid_core.export.unwrapping import Unwrapped, unwrap
from geoid_core.imaging import scaled_to, to_pil
from geoid_core.io.glb import Glb
from geoid_core.maths.framing import framing
from geoid_core.maths.materials import Materials
from geoid_core.maths.rotations import Similarity
from geoid_core.runtime.files import AnyPath
from geoid_core.runtime.progress import say
from geoid_core.scene.sightings import covering_cameras
from geoid_core.scene.surface import drop_small_components
from geoid_core.stage import Stage

REACH = 3.5
"""Of a whole scene's mesh from its middle, in units of the subject's distance."""
SMALLEST_PIECE = 0.005
"""A share of an isolated object's triangles."""
Bounds = tuple[float, float, float, float, float, float]


def export_mesh(
    stage: Stage,
    look: Look,
    path: AnyPath,
    frame: FrameName = "upright",
    faces: int = 60_000,
    texture_size: int = 2048,
    crop: Bounds | None = None,
    *,
    overwrite: bool = False,
) -> int:
    """Writes a GLB with the look's materials, and returns the number of faces.

    `crop` is the lowest and then the highest corner of a box, in the frame that the file would have without it.
    """
    path = check_destination(path, ".glb", overwrite=overwrite)
    if not (100 <= faces <= 2_000_000 and 64 <= texture_size <= 4096):
        raise GeoidError("A mesh may have 100 to 2,000,000 faces, and textures of 64 to 4,096 pixels a side.")
    nothing = GeoidError("There is no surface to export" + (" inside the crop." if crop or look.crop else "."))
    gaussians = stage.editor.subject(look)
    if not len(gaussians):
        raise nothing
    moved = export_from_model(stage, look, frame, Y_UP, gaussians.means)
    is_wanted = gaussians.means.norm(dim=1) < REACH * stage.editor.survey.subject_distance
    wanted = gaussians.where(is_wanted if crop is None else _inside(crop, moved.points(gaussians.means)))
    if not len(wanted):
        raise nothing

    cameras = covering_cameras(gaussians, stage.cameras)
    if look.isolates:
        mesh = carve_solid(stage.scene, wanted, cameras, stage.editor.ground(look))
        mesh = drop_small_components(mesh, int(SMALLEST_PIECE * len(mesh.triangles)))
        cameras = [framing(camera, wanted.means, texture_size // 2) for camera in cameras]
    else:
        cameras = [each.resized(scaled_to(each.size, min(max(*each.size, 800), 1600))) for each in cameras]
        mesh = fuse_open(stage.scene, gaussians, wanted, cameras)
        if crop is not None:
            mesh.remove_vertices_by_mask(~_inside(crop, moved.points(_vertices_of(mesh))).numpy())
        mesh = drop_small_components(mesh, 300)
    if not mesh.has_triangles():
        raise nothing

    say("Simplifying and unwrapping.")
    unwrapped = unwrap(simplified(mesh, faces, is_closed=look.isolates), texture_size)
    moved = export_from_model(stage, look, frame, Y_UP, unwrapped.positions)  # so that its size and origin are exact
    _write(path, unwrapped, bake_textures(stage, look, unwrapped, cameras, texture_size), moved)
    return len(unwrapped.triangles)


def _inside(bounds: Bounds, points: torch.Tensor) -> torch.Tensor:
    return ((points >= points.new_tensor(bounds[:3])) & (points <= points.new_tensor(bounds[3:]))).all(1)


def _vertices_of(mesh: Any) -> torch.Tensor:
    return torch.tensor(np.asarray(mesh.vertices))


def _write(path: Path, mesh: Unwrapped, textures: Textures, export_from_model: Similarity) -> None:
    # glTF's vertices are single precision, but a node's translation is not.
    moved, origin = split_far_origin(export_from_model)
    tangents = np.column_stack([mesh.tangents[:, :3].numpy() @ moved.rotation.T, mesh.tangents[:, 3]])
    albedo, roughness, metallicity = Materials.unpack(textures.maps)
    glb = Glb()
    material = {
        "name": "geoid",
        "pbrMetallicRoughness": {
            "baseColorTexture": glb.texture(to_pil(albedo)),
            "metallicRoughnessTexture": glb.texture(
                to_pil(torch.cat([torch.ones_like(roughness), roughness, metallicity]))
            ),
        },
        "normalTexture": glb.texture(to_pil(textures.normals)),
        "doubleSided": True,
    }
    attributes = {
        "POSITION": moved.points(mesh.positions).numpy(),
        "NORMAL": mesh.normals.numpy() @ moved.rotation.T,
        "TANGENT": tangents,
        "TEXCOORD_0": mesh.uv.numpy(),
    }
    primitive = {
        "attributes": {name: glb.attribute(values) for name, values in attributes.items()},
        "indices": glb.indices(mesh.triangles.numpy()),
        "material": glb.add("materials", material),
    }
    glb.write(path, primitive, origin)
