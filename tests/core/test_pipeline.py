import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from geoid_core.dataset.reader import read_dataset
from geoid_core.errors import GeoidError
from geoid_core.fitting.training_set import TrainingSet
from geoid_core.pipeline import process
from geoid_core.processing.consensus.metrics import Agreement
from geoid_core.processing.summary import Summary
from geoid_core.settings import Settings
from tests.synthetic import arc, cut_out, edit_json, shoot, write_capture

LITE = Settings(predictor="lite", geometry="colmap", resolution=96, depth_resolution=160)


def contents(folder, pattern="[!.]*/*"):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


def frames(output):
    return json.loads((output / "transforms.json").read_text())["frames"]


@pytest.mark.parametrize(("consistency", "share"), [("paper", 0.8), ("full", 0.5)])
@pytest.mark.slow
def test_views_come_to_agree_whatever_their_names_and_order(capture, tmp_path, consistency, share):
    other = shutil.copytree(capture, tmp_path / "other")

    def rename(transforms):
        transforms["frames"].reverse()
        for index, frame in enumerate(transforms["frames"]):
            (other / frame["file_path"]).rename(other / f"images/x{index}.png")
            frame["file_path"] = f"images/x{index}.png"

    edit_json(other / "transforms.json", rename)
    first, second = (process(scene, settings=replace(LITE, consistency=consistency)) for scene in (capture, other))
    assert sorted(contents(first.output).values()) == sorted(contents(second.output).values())
    assert first.after["albedo"].mad < share * first.before["albedo"].mad
    assert first.after["albedo"].contrast > 0.8 * first.before["albedo"].contrast


@pytest.mark.slow
def test_bare_photos_of_mixed_shapes_with_awkward_names(tmp_path):
    cameras = arc(9, 72, size=(400, 300))
    cameras[4] = replace(cameras[4], width=300, height=400, cx=150, cy=200)
    scene = write_capture(tmp_path / "café's 写真", [shoot(camera) for camera in cameras], cameras=False) / "images"
    (scene / "00.png").rename(scene / "<img src=x> &.png")
    Image.open(scene / "02.png").save(scene / "01.JPG", quality=98)
    (scene / "02.png").unlink()
    before = contents(scene, "*")
    for _ in range(2):  # the second run must not take the first's output for input
        output = process(scene, settings=replace(LITE, consistency="none")).output
        assert sorted(frame["source_name"] for frame in frames(output)) == sorted(before)
    assert contents(scene, "*") == before
    assert len(contents(output, "albedo/*")) == 9
    for frame in frames(output):
        assert Image.open(output / frame["albedo_file_path"]).size == (frame["w"], frame["h"])
        assert frame["fl_x"] == pytest.approx(360, rel=0.1)
    report = (output / "report.html").read_text()
    assert "<img src=x>" not in report and "http" not in report.replace("base64", "").split("data:")[0]
    assert report.count("<img") == report.count('src="data:image') > 40


def test_given_cameras_masks_and_splits_are_kept(capture, shots):
    mask = Image.new("L", (240, 180), 255)
    mask.paste(0, (0, 120, 80, 180))
    mask.save(capture / "mask.png")
    edit_json(capture / "transforms.json", lambda t: t["frames"][1].update(mask_path="mask.png"))
    edit_json(capture / "transforms.json", lambda t: t.update(test_filenames=["./images/06.png"]))
    shutil.rmtree(capture / "maps/roughness")
    output = process(capture, settings=Settings("maps", maps=str(capture / "maps"), geometry="colmap")).output

    dataset = read_dataset(capture)
    assert dataset.channels == ["albedo", "metallicity"]
    assert dataset.held_out_frames([]) == [6] and 6 not in dataset.training_frames()
    assert dataset.up[2] > 0.999
    for frame, shot in zip(dataset.frames, shots, strict=True):
        assert np.allclose(frame.camera.to_vector(), shot.camera.to_vector())
    assert np.array_equal(Image.open(output / "masks/01.png"), mask)
    assert not np.load(dataset.frames[1].geometry)["depth"][120:, :80].any()


def test_a_photos_transparency_reaches_training(capture, shots):
    cut_out(capture, shots, lambda shot: shot.depth > 0)
    process(capture, settings=Settings("maps", maps=str(capture / "maps"), consistency="none"))
    view = TrainingSet.new(read_dataset(capture), 240, 0).view(2)
    assert torch.equal(view.alpha > 0.5, shots[2].depth > 0)
    assert view.mask.all() and not view.surface.confidence[view.surface.solidity < 0].any()


def test_unused_photos_are_named_and_a_retouch_outlives_new_settings(capture, tmp_path):
    (capture / "images/02.png").write_bytes(b"")
    edit_json(capture / "transforms.json", lambda t: t.update(test_filenames=["images/06.png"]))
    given = Settings("maps", maps=capture / "maps", geometry="colmap", depth_resolution=120, consistency="none")
    summary = process(capture, settings=given)
    report = (summary.output / "report.html").read_text()
    assert summary.headline.startswith("7 of 8") and summary.held_out == ["06.png"]
    assert "cannot be read): 02.png. Copy" in report and "measure on: 06.png" in report

    Image.new("RGB", (240, 180), "teal").save(retouched := summary.output / "albedo/01.png")
    process(capture, settings=replace(given, consistency="full"))
    assert Image.open(retouched).getpixel((9, 9)) == (0, 128, 128)


def test_agreement_that_came_from_going_flat_is_said_to():
    before, after = ({"roughness": Agreement(mad, contrast, 0)} for mad, contrast in ((0.04, 0.08), (0.0004, 0.02)))
    assert "roughness map is now nearly flat" in Summary(Path(), "", before, after, [], [], 1).notes()[0]
    assert not Summary(Path(), "", before, before, [], [], 1).notes()


def test_photos_that_do_not_overlap_stop_the_run_with_advice(tmp_path):
    for index in range(4):
        Image.fromarray(np.random.default_rng(index).integers(0, 255, (90, 120, 3), np.uint8)).save(
            tmp_path / f"{index}.png"
        )
    with pytest.raises(GeoidError, match=r"Only 0 of 4 photos .* smaller steps"):
        process(tmp_path, settings=LITE)


def test_output_cannot_hold_the_input(capture):
    with pytest.raises(GeoidError, match="inside the output folder"):
        process(capture, capture, LITE)
