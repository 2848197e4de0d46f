"""What `geoid render` and `geoid export` take from the viewer, and what they leave of earlier work."""

import errno
import json
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from geoid_core.editing.lamp import Lamp
from geoid_core.editing.look import Edit, Invert, Look, write_look
from geoid_core.imaging import from_pil, pixel_centres, resize, sample
from geoid_core.io.exr import read_exr
from geoid_core.maths.camera import FLIP_YZ
from geoid_core.maths.colour import linear_to_srgb
from geoid_ns.cli import main
from tests.synthetic import psnr

ALL_GREEN = Look(edits=(Edit(selection=(Invert(),), colour=(0.1, 0.8, 0.1)),))


@pytest.fixture
def render(run, tmp_path):
    def render_with(*options, frames=1):
        folder = ["--output-dir", str(tmp_path / "out")]
        main(["render", "--load-config", str(run), "--frames", str(frames), "--long-side", "64", *folder, *options])
        return sorted((tmp_path / "out").glob("[!.]*"))

    return render_with


def floor_is_green(file):
    red, green, _ = from_pil(Image.open(file))[:, -8:].mean((1, 2))
    return bool(green > 1.5 * red)


@pytest.mark.parametrize("light", [(), ("--env-map", "saved"), ("--env-map", "overcast", "--no-shadows")])
def test_the_runs_edits_apply_unless_turned_off(run, render, capsys, light):
    write_look(ALL_GREEN.lit(env_map="studio", shadows=False), run.with_name("edits.json"))
    assert floor_is_green(*render(*light))
    assert "Applying 1 edit from" in capsys.readouterr().out
    assert not floor_is_green(*render(*light, "--no-edits", "--overwrite"))


def test_exports_take_the_runs_edits(run, tmp_path):
    write_look(ALL_GREEN, run.with_name("edits.json"))
    main(["export", "splat", "--load-config", str(run), "--output", str(tmp_path / "a.ply")])
    splats = trimesh.load(tmp_path / "a.ply").metadata["_ply_raw"]["vertex"]["data"]
    assert (splats["albedo_1"] > splats["albedo_0"]).all()


def test_earlier_renders_go_only_when_asked_and_then_all_of_them(render):
    render(frames=3)
    render("--video", frames=2)
    for options in ((), ("--video",)):
        with pytest.raises(SystemExit, match=r"earlier render.*--overwrite"):
            render(*options, frames=2)
    assert [file.name for file in render("--overwrite", frames=2)] == ["00000.png", "00001.png", "video.mp4"]


def test_a_camera_path_keeps_its_crop(stage, render, tmp_path):
    path = {
        "render_width": 64,
        "render_height": 48,
        "camera_path": [{"camera_to_world": (stage.cameras[0].world_from_camera @ FLIP_YZ).tolist(), "fov": 50}],
        "crop": {"crop_center": [0, 0, 0], "crop_scale": [0.2] * 3, "crop_bg_color": {"r": 0, "g": 255, "b": 0}},
    }
    (tmp_path / "path.json").write_text(json.dumps(path))
    assert floor_is_green(*render("--cameras", str(tmp_path / "path.json")))


def test_a_mesh_takes_its_options_and_is_replaced_only_when_asked(run, tmp_path):
    arguments = ["export", "mesh", "--load-config", str(run), "--output", str(tmp_path / "a.glb"), "--frame", "dataset"]
    arguments += ["--faces", "500", "--texture-size", "64", "--crop", "0", "-1", "-1", "1", "1", "1"]
    main(arguments)
    (mesh,) = trimesh.load(tmp_path / "a.glb", process=False).geometry.values()
    assert 400 < len(mesh.faces) <= 500 and np.allclose(mesh.bounds[:, 0], [0, 1], atol=0.07)
    with pytest.raises(SystemExit, match="Try --overwrite"):
        main(arguments)


def test_a_hero_still_has_alpha_and_an_exr_is_the_same_in_linear_light(render):
    options = "--subject", "--env-map", "none", "--lamps", "three-point", "--backdrop", "transparent", "--ground"
    render(*options)
    exr, png = render(*options, "--format", "exr")
    straight, (linear, alpha, _) = from_pil(Image.open(png)), read_exr(exr, "it")
    solid = alpha[0] == 1
    assert 0.05 < solid.float().mean() < 0.6 and straight[3, 0].max() < 0.02
    assert (linear_to_srgb(linear) - straight[:3])[:, solid].abs().mean() < 0.01
    with pytest.raises(SystemExit, match="neither transparency"):
        render(*options, "--video")


def test_saved_lamps_bring_their_light_unless_turned_off(run, render):
    green = Lamp(position=(0, -2, 2), colour=(0, 1, 0), intensity=20)
    write_look(Look().lit(env_map="none", lamps=[green]), run.with_name("edits.json"))
    assert floor_is_green(*render())
    assert not floor_is_green(*render("--lamps", "none", "--overwrite"))


def test_an_equirectangular_path_has_forward_in_the_middle(stage, render, tmp_path):
    pose = {"camera_to_world": (stage.cameras[0].world_from_camera @ FLIP_YZ).tolist(), "fov": 50}
    path = {"camera_type": "equirectangular", "render_width": 512, "render_height": 256, "camera_path": [pose]}
    (tmp_path / "path.json").write_text(json.dumps(path))
    (file,) = render("--cameras", str(tmp_path / "path.json"), "--long-side", "512")
    camera = stage.cameras[0].resized((40, 30))
    x, y, z = camera.rays(pixel_centres(camera.size)).unbind(-1)
    uv = 0.5 + torch.stack([x.atan2(z) / 2, y.atan2(x.hypot(z))], -1) / np.pi
    assert psnr(sample(from_pil(Image.open(file)), uv), resize(stage.photograph(stage.cameras[0]).cpu(), (40, 30))) > 26


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--edits", "gone.json"), r"Error: gone\.json does not exist\.$"),
        (("--env-map", "estimated"), "no estimated light yet"),
        (("--turn", "light"), "captured light cannot be turned"),
    ],
)
def test_plain_causes(render, options, cause):
    with pytest.raises(SystemExit, match=cause):
        render(*options)


def test_a_checkpoint_with_flipped_bits_is_called_damaged(run, render):
    file = next(run.parent.rglob("*.ckpt"))
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0xFF
    file.write_bytes(content)
    with pytest.raises(SystemExit, match="is damaged"):
        render()


def test_a_full_disk_is_named_with_the_file(render, monkeypatch):
    monkeypatch.setattr("os.fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(SystemExit, match=r"The disk is full, so .*out/00000\.png could not"):
        render()


@pytest.mark.parametrize("words", ["process", "render", "export splat", "export mesh"])
def test_help_never_says_that_a_default_is_none(words, capsys):
    with pytest.raises(SystemExit):
        main([*words.split(), "--help"])
    assert "default: None" not in " ".join(capsys.readouterr().out.replace("│", "").split())
