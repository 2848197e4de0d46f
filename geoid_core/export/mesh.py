"""A GLB with one mesh and its glTF metallic-roughness textures."""

from typing import Any

import numpy as np
import torch

from geoid_core.editing.look import Look
from geoid_core.errors import GeoidError
from geoid_core.export.destination import check_destination
from geoid_core.export.frames import Y_UP, FrameName, export_from_model, is_far_from_the_origin
from geoid_core.export.texture import bake_texture
from geoid_core.imaging import scaled_to, to_pil
from geoid_core.maths.materials import Materials
from geoid_core.runtime.files import AnyPath, atomic
from geoid_core.runtime.progress import say
from geoid_core.scene.extent import spread_cameras
from geoid_core.scene.surface import drop_small_components, fuse_surface
from geoid_core.stage import Stage

VOXEL, REACH = 1 / 220, 3.5
"""In units of the subject's distance."""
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

    `crop` is the lowest and then the highest corner of a box, in the file's frame.
    """
    import trimesh
    import xatlas

    path = check_destination(path, ".glb", overwrite=overwrite)
    if not (100 <= faces <= 2_000_000 and 64 <= texture_size <= 4096):
        raise GeoidError("A mesh may have 100 to 2,000,000 faces, and textures of 64 to 4,096 pixels a side.")
    gaussians, moved = stage.editor.subject(look), export_from_model(stage, look, frame, Y_UP)
    cameras = [c.resized(scaled_to(c.size, min(max(*c.size, 800), 1600))) for c in spread_cameras(stage.cameras, 1600)]
    say("Fusing and simplifying the surface.")
    mesh = fuse_surface(
        gaussians,
        spread_cameras(cameras, 800),
        VOXEL * stage.editor.subject_distance,
        REACH * stage.editor.subject_distance,
    )
    if crop is not None:
        placed = moved.points(torch.tensor(np.asarray(mesh.vertices))).numpy()
        mesh.remove_vertices_by_mask(((placed < crop[:3]) | (placed > crop[3:])).any(1))
    mesh = _simplified(drop_small_components(mesh, 300), faces)
    if not mesh.has_triangles():
        raise GeoidError("There is no surface to export" + (" inside the crop." if crop or look.crop else "."))

    say("Unwrapping.")
    atlas, packing = xatlas.Atlas(), xatlas.PackOptions()
    packing.resolution, packing.padding = texture_size, 2
    atlas.add_mesh(np.asarray(mesh.vertices), np.asarray(mesh.triangles))
    atlas.generate(pack_options=packing)
    source, triangles, uv = atlas[0]
    vertices = torch.tensor(np.hstack([mesh.vertices, mesh.vertex_normals])[source]).float()
    maps = bake_texture(
        gaussians, cameras, vertices, torch.tensor(triangles.astype(int)), torch.tensor(uv), texture_size
    )

    albedo, roughness, metallicity = Materials.unpack(maps)
    material = trimesh.visual.material.PBRMaterial(
        name="geoid",
        baseColorTexture=to_pil(albedo),
        metallicRoughnessTexture=to_pil(torch.cat([torch.ones_like(roughness), roughness, metallicity])),
        metallicFactor=1.0,
        roughnessFactor=1.0,
        doubleSided=True,
    )
    # trimesh counts v from the bottom.
    visual = trimesh.visual.TextureVisuals(uv * [1, -1] + [0, 1], material)
    normals = vertices[:, 3:].numpy() @ moved.rotation.T
    # glTF's vertices are single precision, but a node's translation is not.
    origin = moved.matrix[:3, 3] if is_far_from_the_origin(moved) else np.zeros(3)
    positions = moved.points(vertices[:, :3]).numpy() - origin
    model = trimesh.Scene()
    model.add_geometry(
        trimesh.Trimesh(positions, triangles, vertex_normals=normals, visual=visual, process=False),
        transform=trimesh.transformations.translation_matrix(origin),
    )
    with atomic(path) as partial:
        partial.write_bytes(trimesh.exchange.gltf.export_glb(model, include_normals=True))
    return len(triangles)


def _simplified(mesh: Any, faces: int) -> Any:
    if not mesh.has_triangles():
        return mesh
    mesh = mesh.filter_smooth_taubin(5).simplify_quadric_decimation(faces)
    mesh = mesh.remove_degenerate_triangles().remove_duplicated_triangles().remove_non_manifold_edges()
    mesh = mesh.remove_unreferenced_vertices().compute_vertex_normals()
    mesh.vertex_colors.clear()
    return mesh
