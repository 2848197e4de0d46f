import cv2
import numpy as np
import pytest
from scipy import ndimage

from geoid_core.editing.look import read_look
from geoid_core.errors import GeoidError
from geoid_core.stage import Stage
from geoid_ns.viewer.session import Session
from tests.browser import open_viewer

RED, GREEN, BLUE = range(3)


def mostly(picture, channel):
    return picture[..., channel] > 1.3 * np.delete(picture, channel, -1).max(-1) + 0.05


def tinted(picture):
    return np.minimum(picture[..., RED], picture[..., BLUE]) > picture[..., GREEN] + 0.25


def sky(picture):
    return picture[: len(picture) // 16]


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
    assert read_look(run.with_name("edits.json")).light.rotation == 180


def test_an_uploads_name_cannot_choose_its_place(stage, tmp_path):
    session, content = (
        Session(tmp_path / "run", lambda: Stage(stage.scene, tmp_path / "run")),
        cv2.imencode(".hdr", np.ones((8, 16, 3), np.float32))[1].tobytes(),
    )
    with pytest.raises(GeoidError):
        session.upload("bad.hdr", b"bad")
    session.upload("../../sky.hdr", content)
    (stored,) = tmp_path.rglob("*.hdr")
    assert stored.parent == tmp_path / "run/lights"
