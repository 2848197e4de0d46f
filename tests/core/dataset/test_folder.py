import json
import os

import pytest

from geoid_core.dataset import folder
from geoid_core.dataset.reader import find_dataset
from geoid_core.errors import GeoidError, WouldOverwrite


def publish(output, *names, text="ours", overwrite=False):
    with folder.claim(output) as cache:
        for name in (*names, "transforms.json"):
            (cache / "staged" / name).parent.mkdir(parents=True, exist_ok=True)
            (cache / "staged" / name).write_text(text)
        return folder.publish(cache / "staged", output, overwrite=overwrite)


def test_a_folder_that_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(GeoidError, match="not made by Geo-ID"):
        publish(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_only_our_own_files_are_replaced_or_removed(tmp_path):
    publish(tmp_path, "albedo/a.png", "roughness/a.png")
    (tmp_path / "albedo/mine.png").write_text("mine")
    publish(tmp_path, "albedo/b.png")
    assert sorted(path.name for path in tmp_path.glob("[!.]*/*")) == ["b.png", "mine.png"]
    with pytest.raises(GeoidError, match=r"mine\.png"):
        publish(tmp_path, "albedo/mine.png")
    assert (tmp_path / "albedo/mine.png").read_text() == "mine"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with folder.claim(tmp_path), pytest.raises(GeoidError, match="Another run"):
        publish(tmp_path)


def test_a_strangers_folder_cannot_lead_outside(tmp_path):
    output, victim = tmp_path / "out", tmp_path / "victim.txt"
    victim.touch()
    publish(output)
    (output / "albedo").symlink_to(tmp_path)
    with pytest.raises(GeoidError, match="outside"):
        publish(output, "albedo/victim.txt")
    (output / ".geoid/files.json").write_text(json.dumps(["../victim.txt"]))
    with pytest.raises(GeoidError, match="outside"):
        publish(output)
    assert victim.read_text() == ""


def test_a_second_video_does_not_replace_the_first_ones_dataset(tmp_path):
    output, (failed, first, second) = tmp_path / "geoid", (tmp_path / f"{name}.mp4" for name in "xab")
    for video in (failed, first, second):
        video.touch()
    folder.refuse_another_source(output, failed)
    for _ in range(2):
        folder.refuse_another_source(output, first)
        publish(output)
    with pytest.raises(GeoidError, match=r"dataset of a\.mp4"):
        folder.refuse_another_source(output, second)
    assert find_dataset(first) == output / "transforms.json"
    with pytest.raises(GeoidError, match="no material maps"):
        find_dataset(second)


def test_a_retouched_map_is_kept_from_run_to_run_until_its_photo_changes(tmp_path):
    publish(tmp_path, "albedo/a.png", "albedo/b.png")
    (tmp_path / "albedo/a.png").write_text("retouched")
    for text in ("second", "third"):
        folder.refuse_hand_edits(tmp_path)
        assert publish(tmp_path, "albedo/a.png", "albedo/b.png", text=text) == ["albedo/a.png"]
        assert [(tmp_path / f"albedo/{name}.png").read_text() for name in "ab"] == ["retouched", text]
    with pytest.raises(WouldOverwrite, match=r"albedo/a\.png"):
        publish(tmp_path, "albedo/a.png", "images/a.jpg")
    publish(tmp_path, "albedo/a.png", overwrite=True)
    assert (tmp_path / "albedo/a.png").read_text() == "ours"


def test_a_hand_edited_index_stops_processing(tmp_path):
    publish(tmp_path)
    (tmp_path / "transforms.json").write_text("mine")
    for attempt in (folder.refuse_hand_edits, publish):
        with pytest.raises(WouldOverwrite, match=r"transforms\.json"):
            attempt(tmp_path)
    assert (tmp_path / "transforms.json").read_text() == "mine"


def test_changes_are_told_by_date_in_a_dataset_of_the_first_release(tmp_path):
    publish(tmp_path, "albedo/a.png")
    manifest = tmp_path / ".geoid/files.json"
    manifest.write_text(json.dumps(["albedo/a.png", "transforms.json"]))
    folder.refuse_hand_edits(tmp_path)
    os.utime(tmp_path / "albedo/a.png", (0, manifest.stat().st_mtime + 1))
    with pytest.raises(WouldOverwrite, match=r"to: albedo/a\.png\. Write"):
        folder.refuse_hand_edits(tmp_path)


def test_a_retouch_that_no_date_gives_away_is_kept_as_a_copy(tmp_path):
    publish(tmp_path, "albedo/a.png")
    (tmp_path / "albedo/a.png").write_text("retouched")
    (tmp_path / ".geoid/files.json").write_text(json.dumps(["albedo/a.png", "transforms.json"]))
    publish(tmp_path, "albedo/a.png")
    assert (tmp_path / "replaced/albedo/a.png").read_text() == "retouched"
