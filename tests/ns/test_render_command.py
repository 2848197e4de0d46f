"""What `geoid render` and `geoid export` take from the viewer, and what they leave of earlier work."""

import json

import numpy as np
import pytest
import trimesh
from PIL import Image

from geoid_core.editing.look import Edit, Invert, Look, write_look
from geoid_core.imaging import from_pil
from geoid_core.maths.camera import FLIP_YZ
from geoid_ns.cli import main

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
