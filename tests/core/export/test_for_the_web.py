"""Isolated objects, and the formats of the web, read back from their specifications."""

import gzip
import json
import struct
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

import geoid_core as geoid
from geoid_core.imaging import from_pil, sample
from geoid_core.maths.harmonics import CONSTANT
from tests import discs

CENTRE, RADIUS = np.array([0.1, 0, 0.15]), 0.15


@pytest.fixture(scope="module")
def ball():
    return discs.stage_of(discs.FLOOR, discs.ball(CENTRE.tolist(), RADIUS))


@pytest.fixture(autouse=True)
def coarse(monkeypatch):
    monkeypatch.setattr("geoid_core.export.carving.SOLID_VOXELS", 300_000)


def read_glb(path):
    """Its primitive, and the values of each attribute."""
    content = path.read_bytes()
    (length,) = struct.unpack_from("<I", content, 12)
    document, binary = json.loads(content[20 : 20 + length]), content[28 + length :]
    (primitive,) = document["meshes"][0]["primitives"]

    def values(accessor):
        view = document["bufferViews"][accessor["bufferView"]]
        return np.frombuffer(binary, "<f4", view["byteLength"] // 4, view["byteOffset"]).reshape(accessor["count"], -1)

    return primitive, {name: values(document["accessors"][index]) for name, index in primitive["attributes"].items()}


def test_the_subject_comes_out_closed_round_and_standing_at_its_real_size(ball, tmp_path):
    look = geoid.Look(placement=geoid.Placement(height=2)).subject_only()
    geoid.export_mesh(ball, look, tmp_path / "a.glb", faces=3000, texture_size=128)
    split = trimesh.load(tmp_path / "a.glb", force="mesh", process=False)
    mesh = trimesh.Trimesh(split.vertices, split.faces)
    assert mesh.is_watertight and mesh.volume > 0 and split.body_count < 80
    assert np.allclose(mesh.bounds, [[-1, 0, -1], [1, 2, 1]], atol=0.04)
    seen = mesh.vertices[mesh.vertices[:, 1] > 0.5]
    assert np.abs(np.linalg.norm(seen - [0, 1, 0], axis=1) - 1).max() < 0.04


def test_the_normal_map_holds_the_relief_in_gltfs_tangent_frame(ball, tmp_path):
    gaussians, lean = ball.scene.gaussians, np.array([0.3, 0.2, 0])
    leaning = geoid.Stage(
        replace(ball.scene, gaussians=replace(gaussians, tilts=torch.tensor(lean).float().expand_as(gaussians.means)))
    )
    geoid.export_mesh(leaning, geoid.Look().subject_only(), tmp_path / "a.glb", "dataset", 2000, 256)
    _, attributes = read_glb(tmp_path / "a.glb")
    (mesh,) = trimesh.load(tmp_path / "a.glb", process=False).geometry.values()
    normal, (tangent, sign) = attributes["NORMAL"], np.split(attributes["TANGENT"], [3], 1)
    x, y, z = (
        2
        * sample(from_pil(mesh.visual.material.normalTexture), torch.tensor(attributes["TEXCOORD_0"]))[
            ..., None
        ].numpy()
        - 1
    )
    mapped, wanted = x * tangent + y * np.cross(normal, tangent) * sign + z * normal, normal + lean
    cosines = (mapped * wanted).sum(1) / np.linalg.norm(wanted, axis=1)
    assert np.median(cosines[normal[:, 2] > 0]) > 0.995


def test_heading_turns_an_export_anticlockwise(ball, tmp_path):
    for name, heading in (("a", 0), ("b", 90)):
        look = geoid.Look(placement=geoid.Placement(heading=heading, origin="middle")).subject_only()
        geoid.export_splat(ball, look, tmp_path / f"{name}.glb")
    ahead, turned = (read_glb(tmp_path / f"{name}.glb")[1]["POSITION"].mean(0) for name in "ab")
    assert np.allclose([ahead, turned], [[0.1, 0.15, 0], [0, 0.15, -0.1]], atol=0.01)


def test_gltf_splats_have_the_extensions_attributes(stage, tmp_path):
    geoid.export_splat(stage, geoid.Look(), tmp_path / "a.glb", "dataset")
    primitive, attributes = read_glb(tmp_path / "a.glb")
    ours = stage.scene.gaussians.moved(stage.scene.frame.inverse()).map(torch.Tensor.cpu)
    expected = {
        "ROTATION": torch.nn.functional.normalize(ours.quats)[:, [1, 2, 3, 0]],
        "SCALE": ours.log_scales.exp(),
        "OPACITY": ours.opacity_logits.sigmoid()[:, None],
        "SH_DEGREE_0_COEF_0": (ours.colours - 0.5) / CONSTANT,
        "SH_DEGREE_2_COEF_4": ours.colour_rest[:, 7],
    }
    assert primitive["mode"] == 0 and primitive["extensions"]["KHR_gaussian_splatting"]["kernel"] == "ellipse"
    assert all(
        np.allclose(attributes[f"KHR_gaussian_splatting:{name}"], values, atol=1e-5)
        for name, values in expected.items()
    )


def test_an_spz_decodes_to_the_same_splats(stage, tmp_path):
    for suffix in ("spz", "glb"):
        geoid.export_splat(stage, geoid.Look(), tmp_path / f"a.{suffix}")
    exact = {name.split(":")[-1]: values for name, values in read_glb(tmp_path / "a.glb")[1].items()}
    content = gzip.decompress((tmp_path / "a.spz").read_bytes())
    magic, version, count, degree, bits = struct.unpack_from("<4sIIBB", content)
    assert (magic, version, count, degree) == (b"NGSP", 3, len(stage.scene.gaussians), 2)
    streams = np.split(np.frombuffer(content, np.uint8, offset=16).astype(int), count * np.cumsum([9, 1, 3, 3, 4]))
    positions, alphas, colours, scales, rotations, rest = (stream.reshape(count, -1) for stream in streams)

    fixed = positions.reshape(count, 3, 3) @ [1, 1 << 8, 1 << 16]
    assert np.allclose(np.where(fixed >> 23, fixed - (1 << 24), fixed) / 2**bits, exact["POSITION"], atol=1e-5)
    assert np.allclose(alphas / 255, exact["OPACITY"], atol=0.003)
    assert np.allclose((colours / 255 - 0.5) / 0.15, exact["SH_DEGREE_0_COEF_0"].clip(-3.33, 3.33), atol=0.02)
    assert np.allclose(np.exp(scales[:, :2] / 16 - 10), exact["SCALE"][:, :2], rtol=0.04)
    assert np.allclose(rest[:, 3:6] / 128 - 1, exact["SH_DEGREE_1_COEF_1"], atol=0.02)
    packed = rotations @ [1, 1 << 8, 1 << 16, 1 << 24]
    fields = packed[:, None] >> [20, 10, 0]
    small = (fields & 511) / 511 / 2**0.5 * np.where(fields & 512, -1, 1)
    quats = [
        np.insert(three, index, (1 - three @ three) ** 0.5) for three, index in zip(small, packed >> 30, strict=True)
    ]
    assert np.abs((quats * exact["ROTATION"]).sum(1)).min() > 0.9999


def test_an_object_lowered_through_the_floor_is_exported_whole_and_a_crop_keeps_its_size(ball, tmp_path):
    look = geoid.Look(placement=geoid.Placement(height=2)).subject_only()
    lowered = look.edited(geoid.Subject(), move=geoid.Move(by=(0, 0, -0.1)))
    geoid.export_mesh(ball, lowered, tmp_path / "a.glb", faces=1000, texture_size=64, crop=(-9, -9, -9, 9, 9, 9))
    low, high = trimesh.load(tmp_path / "a.glb", force="mesh").bounds
    assert (low[1], high[1]) == pytest.approx((0, 2), abs=1e-3) and high[0] == pytest.approx(1, abs=0.1)


def test_an_isolated_object_never_shows_the_captured_sky_and_its_channels_have_alpha(ball):
    camera, look = ball.viewpoints[0], geoid.Look().subject_only()
    assert ball.photograph(camera, look.lit(env_map="studio", backdrop="captured"))[:, 0].min() == 1
    clear = look.lit(backdrop="transparent")
    albedo, alpha = ball.photograph(camera, clear, "albedo").cpu().split(3)
    assert torch.allclose(alpha[0], ball.photograph(camera, clear)[3].cpu(), atol=0.01)
    assert albedo[:, alpha[0] > 0].numpy() == pytest.approx(discs.MATERIAL[0], abs=0.01)
