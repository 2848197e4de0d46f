import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import trimesh
from scipy import ndimage

import geoid_core as geoid
from geoid_core.editing.edits import middle_of
from geoid_core.editing.look import read_look
from geoid_core.errors import GeoidError
from geoid_core.stage import Stage
from geoid_ns.viewer.access import may_write
from geoid_ns.viewer.session import Session
from tests.browser import open_viewer
from tests.commands import call
from tests.synthetic import reaches, shoot

RED, GREEN, BLUE = range(3)
PANORAMA = cv2.imencode(".hdr", np.ones((8, 16, 3), np.float32))[1].tobytes()


def mostly(picture, channel):
    return picture[..., channel] > 1.3 * np.delete(picture, channel, -1).max(-1) + 0.05


def tinted(picture):
    return np.minimum(picture[..., RED], picture[..., BLUE]) > picture[..., GREEN] + 0.25


def sky(picture):
    return picture[: len(picture) // 16]


@pytest.mark.browser
@pytest.mark.slow
def test_a_session_in_the_browser(run, tmp_path):
    # White from above. Round the horizon, green where the first camera looks and blue behind it.
    panorama = np.full((64, 128, 3), 1.5, np.float32)
    panorama[26:, :64], panorama[26:, 64:] = (0.02, 0.5, 0.02), (0.02, 0.02, 0.5)
    cv2.imwrite(str(tmp_path / "two tone.hdr"), panorama[..., ::-1])
    (tmp_path / "<b>{1+1}.hdr").write_text("no panorama")
    checkpoint = next(run.parent.rglob("*.ckpt"))
    untouched = checkpoint.read_bytes()

    with open_viewer(run) as viewer:
        captured = viewer.until(lambda picture: mostly(picture, RED).mean() > 0.05)
        things, count = ndimage.label(ndimage.binary_opening(mostly(captured, RED), iterations=5))
        assert count == 2
        block, ball = sorted((things == 1, things == 2), key=lambda mask: np.nonzero(mask)[1].mean())
        v, u = np.array(ndimage.center_of_mass(ball)) / ball.shape

        viewer.tab("Relight")
        viewer.upload(tmp_path / "<b>{1+1}.hdr")
        viewer.says("<b>{1+1}.hdr is not an .hdr")
        viewer.upload(tmp_path / "two tone.hdr")
        viewer.until(lambda picture: mostly(sky(picture), GREEN).mean() > 0.8)
        viewer.enter("Rotation", 180)
        turned = viewer.until(lambda picture: mostly(sky(picture), BLUE).mean() > 0.8)

        viewer.tab("Edit")
        viewer.press("Drag a rectangle")
        viewer.says("Drag in the scene")
        viewer.drag((0.02, 0.2), (0.47, 0.9))
        viewer.until(lambda picture: tinted(picture)[block].mean() > 0.7 and tinted(picture)[ball].mean() < 0.1)
        viewer.press("Click a surface")
        viewer.says("Click in the scene")
        viewer.click_at(u, v)
        viewer.until(lambda picture: tinted(picture)[ball].mean() > 0.9 and tinted(picture)[block].mean() < 0.02)

        viewer.press("Recolour")
        blue = viewer.until(lambda picture: mostly(picture, BLUE)[ball].mean() > 0.8)
        assert np.abs(blue - turned)[block].mean() < 0.03
        viewer.says("Colour #285ac8")
        viewer.press("Undo")
        viewer.until(lambda picture: np.abs(picture - turned)[ball].mean() < 0.02)
        viewer.press("Redo")
        viewer.until(lambda picture: np.abs(picture - blue)[ball].mean() < 0.02)

    with open_viewer(run) as viewer:
        viewer.until(lambda picture: np.abs(picture - blue).mean() < 0.01 and mostly(picture, BLUE)[ball].mean() > 0.8)
        viewer.tab("Relight")
        viewer.choose("Show", "captured")
        viewer.until(
            lambda picture: np.abs(picture - captured)[~ball].mean() < 0.02 and mostly(picture, RED)[ball].mean() < 0.05
        )
        viewer.choose("Show", "metallicity")
        viewer.until(lambda picture: picture[ball].mean() < 0.05)
    assert checkpoint.read_bytes() == untouched
    light = read_look(run.with_name("edits.json")).light
    assert light.rotation == 180 and "lights/two_tone" in light.env_map


@pytest.mark.browser
@pytest.mark.slow
def test_the_tabs_commands_keep_what_is_on_the_screen(run, tmp_path):
    with open_viewer(run) as viewer:
        viewer.until(lambda picture: mostly(picture, RED).mean() > 0.05)
        viewer.tab("Edit")
        viewer.press("Invert")
        viewer.press("Recolour")
        viewer.says("Colour #285ac8")
        viewer.tab("Relight")
        viewer.choose("Show", "relit")
        viewer.choose("Backdrop", "white")
        viewer.until(lambda picture: sky(picture).mean() > 0.9)

        viewer.tab("Render")
        viewer.press("Generate Command")
        viewer.says("at least two keyframes")
        viewer.enter("Render name", "../my {1+1} film")
        for side in viewer.inputs("Resolution").all():
            side.fill("64")
        viewer.press("Add Keyframe")
        viewer.choose("Viewpoint", "03.png")
        viewer.until(lambda picture: True)
        viewer.press("Add Keyframe")
        commands = [viewer.command("Generate Command")]
        viewer.tab("Export")
        viewer.enter("File name", "it's {1+1}")
        commands += [viewer.command("Command for splats"), viewer.command("Command for a mesh")]
        viewer.tab("Edit")
        viewer.press("Undo")
        viewer.says("None yet")

    for words in commands:
        call(*words, *(["--faces", 2000, "--texture-size", 128] if "mesh" in words else []), cwd=tmp_path)
    with av.open(str(next(tmp_path.glob("renders/*/video.mp4")))) as video:
        frame = np.array(next(video.decode()).to_image()) / 255
    assert mostly(frame, BLUE).mean() > 0.3 and sky(frame).mean() > 0.9
    splats = trimesh.load(tmp_path / "it's {1+1}.ply").metadata["_ply_raw"]["vertex"]["data"]
    assert (splats["albedo_2"] > splats["albedo_0"]).all() and np.median(splats["f_dc_2"] - splats["f_dc_0"]) > 0.5
    (mesh,) = trimesh.load(tmp_path / "it's {1+1}.glb").geometry.values()
    assert mostly(np.array(mesh.visual.material.baseColorTexture) / 255, BLUE).mean() > 0.9


@pytest.mark.browser
@pytest.mark.slow
def test_no_frame_freezes_the_viewer(run):
    def shows_the_scene(picture):
        return mostly(picture, RED).mean() > 0.03

    with open_viewer(run) as viewer:
        viewer.until(shows_the_scene)
        assert not viewer.page.get_by_text("Train Speed").is_visible()
        viewer.tab("Render")
        viewer.choose("Camera type", "Equirectangular")
        for name in ("03.png", "04.png"):
            viewer.press("Add Keyframe")
            viewer.choose("Viewpoint", name)
            viewer.until(shows_the_scene)
        viewer.press("Preview Render")
        viewer.says("perspective cameras only")
        viewer.press("Exit Render Preview")

        viewer.tab("Control")
        viewer.tick("Enable")
        viewer.enter("Max res", 800)
        viewer.says(re.compile(r"Resolution: (800x\d+|\d+x800)px"))
        viewer.enter("Max res", 512)
        viewer.tick("Enable")
        viewer.until(shows_the_scene)


@pytest.fixture(scope="module")
def still_life(tmp_path_factory):
    scene, folder = Path(__file__).parents[2] / "examples/scene", tmp_path_factory.mktemp("still_life")
    settings = geoid.Settings("maps", maps=scene / "reference", consistency="none", depth_resolution=240)
    geoid.process(scene, folder / "dataset", settings)
    return geoid.train(folder / "dataset", folder / "run", 700, most_gaussians=12_000, refine=False)


def place_on_screen(stage, picture, point):
    """Of a point in the dataset's frame, from the first viewpoint."""
    camera = stage.viewpoints[0]
    u, v = camera.project(torch.tensor(point).float())[0].tolist()
    return 0.5 + (u - 0.5) * camera.width / camera.height * picture.shape[0] / picture.shape[1], v


def around(picture, place, reach=6):
    row, column = int(place[1] * picture.shape[0]), int(place[0] * picture.shape[1])
    return picture[row - reach : row + reach, column - reach : column + reach].reshape(-1, 3)


@pytest.mark.browser
@pytest.mark.slow
def test_the_vase_becomes_plain_gold_and_the_cube_goes(still_life, sam_weights):
    def is_done(picture):
        vase, cube = (np.median(around(picture, place, 45), 0) for place in places)
        return vase[RED] > 1.5 * vase[BLUE] and cube[RED] > cube[GREEN] > 0.4

    def select(place):
        count = viewer.page.get_by_text("Selecting").count
        viewer.press("Click an object")
        viewer.says("Click in the scene")
        viewer.click_at(*place)
        viewer.until(lambda picture: tinted(around(picture, place)).all() and not count())

    with open_viewer(still_life.folder) as viewer:
        first = viewer.until(lambda picture: mostly(picture, RED).mean() > 0.01)
        places = [place_on_screen(still_life, first, point) for point in ((-0.45, 0.75, 0.55), (0.65, 0.9, 0.2))]
        viewer.tab("Relight")
        viewer.choose("Show", "relit")
        viewer.tab("Edit")
        select(places[0])
        with viewer.second_tab() as other:
            other.until(lambda picture: not tinted(picture).any())
        viewer.enter("Colour", "#ffc85a")
        viewer.enter("Keep texture", 0)
        viewer.press("Recolour")
        viewer.says("Flat colour #ffc85a")
        viewer.press("Set metallicity")
        viewer.says("Metallicity 1.00")
        select(places[1])
        viewer.press("Remove")
        viewer.until(is_done)
        viewer.enter("Name", "<b>{1+1}")
        viewer.press("Rename")
        viewer.says("3. <b>{1+1}")

    with open_viewer(still_life.folder) as viewer:
        viewer.until(is_done)
        viewer.tab("Edit")
        viewer.tick("Applied")
        viewer.until(lambda picture: not is_done(picture))
    far_side = still_life.pick_ray((-2, 0.75, 0.55), (1, 0, 0))
    assert still_life.select(still_life.saved_look().edits[0].selection)[nearest_to(still_life, far_side.point)]


def nearest_to(stage, point):
    return (stage.scene.frame.inverse().points(stage.scene.gaussians.means) - torch.tensor(point)).norm(dim=1).argmin()


@pytest.mark.browser
@pytest.mark.slow
def test_a_lamp_is_added_and_dragged_and_its_shadow_moves(run, stage):
    def shadow_of(lamp, picture):
        """Where the ball or the block hides the floor from it."""
        height, width = picture.shape[:2]
        first = stage.viewpoints[0]
        camera = replace(first.resized((width, height)), fx=first.fy * height / first.height)
        truth = shoot(camera)
        points = camera.world_points(truth.depth).float()
        hidden = ~reaches(points, F.normalize(torch.tensor(lamp.position) - points, dim=-1))
        return ndimage.binary_erosion((hidden & (truth.depth > 0) & (truth.maps[3] > 0.7)).numpy(), iterations=6)

    def saved_lamp():
        return read_look(run.with_name("edits.json")).light.lamps[0]

    with open_viewer(run) as viewer:
        viewer.until(lambda picture: mostly(picture, RED).mean() > 0.05)
        viewer.tab("Relight")
        viewer.choose("Light", "none")
        viewer.tab("Lamps")
        viewer.press("Add a lamp")
        before = viewer.until(lambda picture: mostly(picture, RED).mean() > 0.03 and np.median(sky(picture)) < 0.02)
        lamp = saved_lamp()
        on_its_arrow = np.add(lamp.position, (0.06 / stage.scene.frame.scale, 0, 0))
        start, end = (
            place_on_screen(stage, before, point) for point in (on_its_arrow, np.add(on_its_arrow, (1.1, 0, 0)))
        )
        viewer.drag(start, end)
        after = viewer.until(lambda picture: np.abs(picture - before).mean() > 0.03)
    moved = saved_lamp()
    old, new = (shadow_of(each, before) for each in (lamp, moved))
    assert np.median(after[old & ~new]) > 2 * np.median(before[old & ~new])
    assert np.median(before[new & ~old]) > 2 * np.median(after[new & ~old])
    assert np.subtract(moved.position, lamp.position) == pytest.approx((1.1, 0, 0), abs=0.2)


@pytest.mark.browser
@pytest.mark.slow
def test_a_box_is_shaped_and_what_it_holds_is_moved(run, stage):
    with open_viewer(run) as viewer:
        first = viewer.until(lambda picture: mostly(picture, RED).mean() > 0.05)
        viewer.tab("Edit")
        viewer.press("Find the subject")
        viewer.press("Shape a box")
        viewer.until(lambda picture: tinted(picture).mean() > 0.1)
        viewer.press("Move and turn")
        viewer.says("Put it there")
        chosen = stage.scene.gaussians.where(stage.select((geoid.Subject(),)))
        middle = stage.scene.frame.inverse().points(middle_of(chosen)).cpu().numpy()
        on_its_arrow = np.add(middle, (0, 0, 0.1 / stage.scene.frame.scale))
        viewer.until(lambda picture: True)
        viewer.drag(
            *(place_on_screen(stage, first, point) for point in (on_its_arrow, np.add(on_its_arrow, (0, 0, 0.4))))
        )
        viewer.press("Put it there")
        viewer.says("1. Move")
    (edit,) = read_look(run.with_name("edits.json")).edits
    assert edit.selection[0].kind == "box" and edit.move.by == pytest.approx((0, 0, 0.4), abs=0.1)


@pytest.mark.parametrize(
    ("host", "tunnel", "allowed", "writes"),
    [
        ("127.0.0.1", None, "", True),
        ("::1", None, "", True),
        ("0.0.0.0", None, "", False),
        ("127.0.0.1", "open", "", False),
        ("0.0.0.0", None, "1", True),
    ],
)
def test_off_loopback_nothing_is_written_unless_asked(stage, tmp_path, monkeypatch, host, tunnel, allowed, writes):
    monkeypatch.setenv("GEOID_ALLOW_REMOTE_EDITS", allowed)
    server = SimpleNamespace(get_host=lambda: host, _share_tunnel=tunnel)
    session = Session(tmp_path, lambda: Stage(stage.scene, tmp_path), lambda: may_write(server))
    session.light_with("overcast")
    for write in (session.snapshot, lambda: session.upload("sky.hdr", PANORAMA)):
        with nullcontext() if writes else pytest.raises(GeoidError, match="saves nothing"):
            write()
    assert session.shows == "relit" and any(tmp_path.iterdir()) == writes


def test_an_uploads_name_cannot_choose_its_place(stage, tmp_path):
    session = Session(tmp_path / "run", lambda: Stage(stage.scene, tmp_path / "run"))
    with pytest.raises(GeoidError):
        session.upload("bad.hdr", b"bad")
    session.upload("../../sky.hdr", PANORAMA)
    (stored,) = tmp_path.rglob("*.hdr")
    assert stored.parent == tmp_path / "run/lights"
