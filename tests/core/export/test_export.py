from dataclasses import replace

import numpy as np
import open3d
import pytest
import torch
import trimesh
from gsplat.cuda._torch_impl import _spherical_harmonics
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from geoid_core.editing.look import Edit, Look, Region
from geoid_core.errors import WouldOverwrite
from geoid_core.export import splat
from geoid_core.export.mesh import export_mesh
from geoid_core.export.simplifying import simplified
from geoid_core.imaging import from_pil, sample
from geoid_core.maths.rotations import Similarity
from geoid_core.scene.frame import ModelFrame
from geoid_core.splat.rasterise import Ellipsoids, rasterise
from geoid_core.stage import Stage
from tests.synthetic import BALL, RADIUS, look_at, psnr

CAMERA = look_at([1.3, -2.4, 1.7])
BLUE_METAL_BALL = Edit(
    selection=(Region(point=(0.45, -0.4, 0.4), material=(0.65, 0.15, 0.11, 0.3, 0)),),
    colour=(0.1, 0.2, 0.8),
    metallicity=1,
)


def read_ply(path):
    table = trimesh.load(path).metadata["_ply_raw"]["vertex"]["data"]

    def columns(*starts):
        return torch.tensor(np.stack([table[name] for name in table.dtype.names if name.startswith(starts)], 1))

    return columns


def as_plain_splats(columns, camera):
    means = columns("x", "y", "z")
    coefficients = torch.cat([columns("f_dc")[:, None], columns("f_rest").view(-1, 3, 15).mT], 1)
    colours = (_spherical_harmonics(3, means - torch.tensor(camera.position).float(), coefficients) + 0.5).clamp(min=0)
    shapes = Ellipsoids(means, columns("rot_"), columns("scale_").exp(), columns("opacity")[:, 0].sigmoid())
    return rasterise(shapes, colours, camera).image[:3]


@pytest.mark.parametrize(("light", "decibels"), [(None, 30), ("sun", 25)])
def test_a_plain_viewer_shows_the_look(stage, tmp_path, light, decibels):
    look = Look(edits=(BLUE_METAL_BALL,)).lit(env_map=light)
    splat.export_splat(stage, look, tmp_path / "a.ply", "dataset")
    gbuffer, rgb = stage.render(stage.scene.frame.camera(CAMERA), look)
    assert b"comment geoid frame dataset\n" in (tmp_path / "a.ply").read_bytes()[:200]
    solid = gbuffer.coverage[0].cpu() > 0.9
    assert psnr(as_plain_splats(read_ply(tmp_path / "a.ply"), CAMERA)[:, solid], rgb.cpu()[:, solid]) > decibels


def test_an_upright_ply_has_y_down_and_outward_normals(stage, tmp_path):
    splat.export_splat(stage, Look(), tmp_path / "a.ply")
    columns = read_ply(tmp_path / "a.ply")
    floor = (columns("roughness")[:, 0] - 0.8).abs() < 0.05
    assert columns("ny")[floor].median() < -0.99
    assert columns("y")[floor].median() > columns("y")[~floor].median() + 0.1
    assert columns("albedo_")[floor].median() == pytest.approx(0.57, abs=0.08)
    with pytest.raises(WouldOverwrite, match="overwrite=True"):
        splat.export_splat(stage, Look(), tmp_path / "a.ply")


@pytest.fixture(autouse=True)
def coarse(monkeypatch):
    monkeypatch.setattr("geoid_core.export.carving.OPEN_VOXELS", 2_000_000)


def exported_mesh(stage, look, path, **options):
    export_mesh(stage, look, path, faces=4000, texture_size=256, **options)
    (mesh,) = trimesh.load(path, process=False).geometry.values()
    return mesh


def test_the_mesh_is_the_surface_with_its_edited_materials(stage, tmp_path):
    crop = -0.1, -1, -0.1, 1.5, 1, 2
    mesh = exported_mesh(stage, Look(edits=(BLUE_METAL_BALL,)), tmp_path / "a.glb", frame="dataset", crop=crop)
    assert 3500 < len(mesh.faces) <= 4000 and np.allclose(mesh.bounds, [[-0.1, -1, 0], [1.5, 1, 0.8]], atol=0.07)
    ball = mesh.triangles_center[:, 2] > 0.2
    assert np.abs(np.linalg.norm(mesh.triangles_center[ball] - BALL.numpy(), axis=1) - RADIUS).mean() < 0.1 * RADIUS

    material, uv = mesh.visual.material, torch.tensor(mesh.visual.uv[mesh.faces].mean(1) * [1, -1] + [0, 1])
    texels = sample(
        torch.cat([from_pil(material.baseColorTexture), from_pil(material.metallicRoughnessTexture)[1:]]), uv
    )
    floor = KDTree([BALL.numpy()]).query(mesh.triangles_center)[0] > 0.65
    assert texels[:, ball].mean(1).tolist() == pytest.approx([0.1, 0.2, 0.8, 0.3, 1], abs=0.08)
    assert texels[:, floor].mean(1).tolist() == pytest.approx([0.58, 0.58, 0.54, 0.8, 0], abs=0.06)
    assert from_pil(material.baseColorTexture).sum(0).min() > 0.3  # no empty texel for a seam to read


@pytest.mark.slow
def test_an_upright_mesh_has_y_up(stage, tmp_path):
    mesh = exported_mesh(stage, Look(), tmp_path / "a.glb")
    assert (mesh.area_faces @ mesh.face_normals)[1] / mesh.area > 0.75
    assert mesh.extents[1] == pytest.approx(0.8, abs=0.2)


@pytest.mark.slow
def test_a_geo_referenced_scene_keeps_its_detail(stage, tmp_path):
    origin = np.array([4e5, 5e6, 300])
    far = Stage(
        replace(stage.scene, frame=ModelFrame((stage.scene.frame @ Similarity.of(np.eye(3), 1, origin)).matrix))
    )
    for name, each in (("near", stage), ("far", far)):
        splat.export_splat(each, Look(), tmp_path / f"{name}.ply", "dataset")
        export_mesh(each, Look(), tmp_path / f"{name}.glb", "dataset", faces=500, texture_size=64)
    near, moved = (read_ply(tmp_path / f"{name}.ply")("x", "y", "z") for name in ("near", "far"))
    assert near.dtype == torch.float32 and (moved - torch.tensor(origin) - near).abs().max() < 1e-5
    near, moved = (trimesh.load(tmp_path / f"{name}.glb").bounds for name in ("near", "far"))
    assert np.abs(moved - origin - near).max() < 0.02


def test_a_tangle_that_stalls_decimation_still_comes_within_its_faces():
    vertices, triangles, _, _ = marching_cubes(np.random.default_rng(0).normal(size=(16, 16, 16)), 0)
    mesh = open3d.geometry.TriangleMesh()
    mesh.vertices, mesh.triangles = open3d.utility.Vector3dVector(vertices), open3d.utility.Vector3iVector(triangles)
    assert len(mesh.simplify_quadric_decimation(1000).triangles) > 1000
    assert 100 < len(simplified(mesh, 1000, is_closed=False).triangles) <= 1000
